"""Truncated quantile critics (Kuznetsov et al., 2020, https://arxiv.org/abs/2005.04269), a variant of SAC."""
