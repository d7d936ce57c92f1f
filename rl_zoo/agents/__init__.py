"""Algorithms: building, saving and loading models."""
