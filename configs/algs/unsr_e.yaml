# UNSR-E: the mixer attends to the entities, encoded without the memory.
mixer_query: entities
