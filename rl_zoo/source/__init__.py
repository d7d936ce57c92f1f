"""Finds the Python code that is the user's own, and tells whether it has changed. Nothing here runs that code."""
