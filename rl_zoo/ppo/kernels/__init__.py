"""Faster ways to the same gradients on a CPU: numba functions around BLAS. Importing a module here imports numba."""
