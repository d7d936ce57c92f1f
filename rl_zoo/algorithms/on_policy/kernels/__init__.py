"""Acting and learning through the CPU kernels. Only `coverage` can be imported without numba."""
