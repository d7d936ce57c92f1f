"""The on-policy core, which PPO and A2C share: collect a rollout, learn from it, and repeat.

To read it in the order in which it runs: `model.py`, `core.py`, `loops.py`, `collector.py` and `learner.py`.
"""
