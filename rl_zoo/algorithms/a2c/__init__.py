"""Advantage actor-critic, the synchronous form of A3C (Mnih et al., 2016, https://arxiv.org/abs/1602.01783)."""
