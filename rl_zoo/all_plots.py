"""The command `python -m rl_zoo.all_plots`, which is RL Zoo's name for `report`."""

from rl_zoo.report import report as all_plots

if __name__ == "__main__":
    all_plots()
