# UNSR-QMIX: the UNSR agent under QMIX.
mixer: qmix
