"""The same as `python -m rl_zoo.train`."""

from rl_zoo.train import train

if __name__ == "__main__":
    train()
