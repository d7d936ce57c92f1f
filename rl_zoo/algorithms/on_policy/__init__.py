"""The on-policy core, which PPO and A2C share: collect a rollout, learn from it, and repeat.

To read it in the order in which it runs: `model.py`, `core.py`, `loops.py`, `collector.py` and `learner.py`. The
gradients and the optimiser's steps are then computed by `torch_backend.py`, `graph_backend.py` or `kernels/backend.py`,
and `backends.py` chooses among those. docs/architecture.md lists what a new algorithm needs.
"""
