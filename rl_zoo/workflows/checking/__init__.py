"""`check_env` plays an env at random, and says what would go wrong in training."""
