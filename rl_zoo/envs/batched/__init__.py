"""Envs that step all their instances in one call, as Gymnasium's `VectorEnv` does.

`adapter.py` shows one as an SB3 `VecEnv` whose infos stay arrays, and `wrappers.py` has the vector wrappers for that.
Nothing in them runs once for each env, and tensors stay on their device.
"""
