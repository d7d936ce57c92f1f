"""Optuna studies. The command's own process draws and records; a pool trains."""
