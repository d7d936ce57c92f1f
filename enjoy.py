"""The same as `python -m rl_zoo.enjoy`."""

from rl_zoo.enjoy import enjoy

if __name__ == "__main__":
    enjoy()
