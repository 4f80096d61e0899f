# UNSR with our additions off: a plain one-step target, no V(s) and no masking.
td_lambda: 0.0
double_q: False
mixer_state_value: False
mask_unseen: False
