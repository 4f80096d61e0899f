# RNN-QMIX: PyMARL2's GRU agent under QMIX.
encoder: gru
mixer: qmix
