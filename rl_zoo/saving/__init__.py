"""Model files and resume state: writing them, and reading them back as data."""
