"""What the commands and the Python API do, from checked settings to results."""
