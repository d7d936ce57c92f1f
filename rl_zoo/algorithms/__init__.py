"""The algorithms by name, how a model is built, and our own cores for training it."""
