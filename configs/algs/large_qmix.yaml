# Large-QMIX: a GRU four times as wide.
extends: rnn_qmix
rnn_hidden_dim: 256
