"""The names in a Hub repo, as RL Zoo lays it out. The model is `ALGO-ENV.zip`."""

import re

CARD, CONFIG, FLAGS, ENV_KWARGS = "README.md", "config.yml", "args.yml", "env_kwargs.yml"
NORMALIZER, METRICS, RESULTS, VIDEO = "vec_normalize.pkl", "train_eval_metrics.zip", "results.json", "replay.mp4"
HYPERPARAMS = "hyperparams.yml"
DOWNLOADED = (CONFIG, FLAGS, NORMALIZER, METRICS)


def is_score_file(name: str) -> bool:
    return re.fullmatch(r"evaluations\.npz|(\d+\.)?monitor\.csv", name) is not None
