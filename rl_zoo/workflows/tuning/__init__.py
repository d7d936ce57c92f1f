"""Searches for hyperparameters with Optuna. `study.tune` is the way in.

A study runs the env's present entry as its first trial, then trials with drawn values, and at last the best few of them
again on fresh seeds. The command's own process draws and records; the training is done by `launching.pool`.
"""
