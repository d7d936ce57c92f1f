"""Proximal Policy Optimization (Schulman et al., 2017, https://arxiv.org/abs/1707.06347)."""
