"""Building blocks for hand-written gradients on a CPU: numba functions around BLAS. Each module imports numba."""
