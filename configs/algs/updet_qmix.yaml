# UPDeT-QMIX: the same encoder with UPDeT's head, under QMIX.
head: updet
mixer: qmix
