"""PPO with invalid action masking (Huang and Ontañón, 2022, https://arxiv.org/abs/2006.14171)."""
