"""The on-policy core, which PPO and A2C share: collect a rollout, learn from it, and repeat."""
