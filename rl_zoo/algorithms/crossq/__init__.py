"""CrossQ (Bhatt et al., 2024, https://arxiv.org/abs/1902.05605): SAC with batch norms in place of target networks."""
