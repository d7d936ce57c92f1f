"""The off-policy core: play a few steps into a replay buffer, take a few gradient steps on batches from it, and repeat.

To read it in the order in which it runs: `model.py`, `core.py`, `collector.py` and `backends.py`. An algorithm's
gradient step is an `Update`, which `torch_backend.py` runs as it is written. `kernels/backend.py` computes the same
step faster on a CPU, and `graph_backend.py` on a GPU. docs/architecture.md lists what a new algorithm needs.
"""
