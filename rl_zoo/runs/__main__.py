"""Makes `python -m rl_zoo.runs` work. That command shares its name with this package, so it lives in `list_runs`."""

from rl_zoo.list_runs import runs

if __name__ == "__main__":
    runs()
