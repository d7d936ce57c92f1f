"""A *metric* is a number from an env's `info`, reduced over an episode to one value. This reads `--metrics`."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, cast, get_args

from rl_zoo.config.settings import SettingError
from rl_zoo.errors import hint

Reduction = Literal["sum", "last", "mean", "max", "min"]

SUCCESS_KEY = "is_success"
"""The key of the info that says whether an episode has succeeded. It is always recorded, and is no metric."""

# A metric goes by its key in files, logs and flags, where these already stand for something else.
_TAKEN_NAMES = {
    *("r", "l", "t", "timesteps", "episode"),  # In Monitor files and infos.
    *("ep_rew_mean", "ep_len_mean", "mean_reward", "mean_ep_length", "success_rate"),  # In logs.
    *("reward", "length", "results", "successes", "training"),  # For `plot_train -y`, `report -k` and `--objective`.
    SUCCESS_KEY,
}


class Metric(NamedTuple):
    key: str
    reduction: Reduction = "sum"

    def __str__(self) -> str:
        return self.key if self.reduction == "sum" else f"{self.key}:{self.reduction}"


def parse_metrics(texts: Iterable[str]) -> tuple[Metric, ...]:
    """Read each `KEY` or `KEY:REDUCTION`. Several may also be joined by commas."""
    metrics: dict[str, Metric] = {}
    for text in (piece.strip() for joined in texts for piece in joined.split(",")):
        if text in ("", SUCCESS_KEY, f"{SUCCESS_KEY}:last"):
            continue
        metric = _parse_metric(text)
        if metrics.setdefault(metric.key, metric) != metric:
            raise SettingError(f"{metric.key} is given twice; to have both, put it in the info under a second key")
    return tuple(metrics.values())


def _parse_metric(text: str) -> Metric:
    key, colon, reduction = text.rpartition(":")
    if not colon:
        key = text
        reduction = "sum"
    if reduction not in get_args(Reduction):
        raise SettingError(f"{text}: no reduction is called {reduction!r}{hint(reduction, get_args(Reduction))}")
    if not key or not key.isprintable():
        raise SettingError(f"{text!r} has no usable key")
    if key in _TAKEN_NAMES:
        raise SettingError(f"{key} means something else in logs and reports; put it in the info under another key")
    return Metric(key, cast(Reduction, reduction))
