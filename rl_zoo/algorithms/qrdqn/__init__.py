"""Quantile regression DQN (Dabney et al., 2018, https://arxiv.org/abs/1710.10044), a variant of DQN."""
