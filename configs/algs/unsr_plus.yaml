# Our agent: each targeted action is scored from its target's token. No weight depends on the
# number of units, which is why the last action and the agent's id stay out of the input.
head: pooled
obs_last_action: False
obs_agent_id: False

# As tuned on SMAX: see docs/results.md.
minibatches: 8
target_update_interval: 32
average_weights: True
advantage_learning: 0.5
