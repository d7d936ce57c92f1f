"""The command line: tables of flags, Hydra's overrides and launchers, and how a command reports an error.

Flags and overrides become `Setting`s here. Their values are checked later, in `rl_zoo.config`, with all others.
"""

import sys

try:
    import rl_zoo.errors  # noqa: F401
except ImportError as unsupported_platform:
    sys.exit(f"error: {unsupported_platform}")
