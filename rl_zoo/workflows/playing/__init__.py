"""Loads a saved agent, and scores it, shows it in a window or records it."""
