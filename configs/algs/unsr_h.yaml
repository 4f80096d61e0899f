# UNSR-H: the mixer attends to the memories h(t).
mixer_query: memory
