"""What the CPU kernels of the off-policy algorithms have in common. Each algorithm has its own `kernels.py`."""
