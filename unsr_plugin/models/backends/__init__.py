"""Two arrangements of the same tokens: packed for a CPU, dense for a GPU."""
