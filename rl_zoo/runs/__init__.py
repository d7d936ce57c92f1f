"""Run folders: the only code that knows file names."""
