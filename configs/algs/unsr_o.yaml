# UNSR-O: the mixer attends to the raw observations.
mixer_query: obs
