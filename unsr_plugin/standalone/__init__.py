"""The small loop behind `unsr train` and `unsr evaluate`, which needs no host."""
