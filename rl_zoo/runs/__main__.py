"""`python -m rl_zoo.runs`. The command shares its name with this package."""

from rl_zoo.list_runs import runs

if __name__ == "__main__":
    runs()
