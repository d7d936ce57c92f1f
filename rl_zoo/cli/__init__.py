"""Flags, Hydra overrides and the display of errors."""
