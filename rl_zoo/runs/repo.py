"""The names of the files in a Hub repo, as RL Zoo lays one out. The model itself is `ALGO-ENV.zip`."""

import re

CARD = "README.md"
CONFIG = "config.yml"  # The hyperparameters, as RL Zoo saves them.
FLAGS = "args.yml"
ENV_KWARGS = "env_kwargs.yml"
HYPERPARAMS = "hyperparams.yml"  # The hyperparameters as a table, for `train -conf`.
NORMALIZER = "vec_normalize.pkl"
METRICS = "train_eval_metrics.zip"  # An archive of the run's score files.
RESULTS = "results.json"
VIDEO = "replay.mp4"

# What not every agent has.
OPTIONAL = (NORMALIZER, VIDEO)
# What a download fetches besides the model.
DOWNLOADED = (CONFIG, FLAGS, NORMALIZER, METRICS)

_SCORE_FILE = re.compile(r"evaluations\.npz|(\d+\.)?monitor\.csv")


def is_score_file(name: str) -> bool:
    """Tell whether a run's file of this name belongs in the `METRICS` archive."""
    return _SCORE_FILE.fullmatch(name) is not None
