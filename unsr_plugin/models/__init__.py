"""The networks, as plain torch modules. `backends` and `kernels` make them fast."""
