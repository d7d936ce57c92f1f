"""The command line: tables of flags, Hydra's overrides and launchers, and how a command reports an error.

Flags and overrides become `Setting`s here. Their values are checked later, in `rl_zoo.config`, with all others.
"""
