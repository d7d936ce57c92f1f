"""Building blocks for hand-written gradients on a CPU, as numba functions. Each module imports numba."""
