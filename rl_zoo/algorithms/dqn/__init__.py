"""Deep Q-networks (Mnih et al., 2015, https://www.nature.com/articles/nature14236)."""
