"""The folders that runs and studies are saved in. No other package knows the names of their files."""
