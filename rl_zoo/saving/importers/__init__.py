"""Readers for what other tools, and their old versions, have saved."""
