"""What a study was started with. It is stored in the study, so that every later command and worker agrees on it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import optuna

from rl_zoo.compute.randomness import derived_seed
from rl_zoo.config.spec import VecBackend
from rl_zoo.runs.files import check_format
from rl_zoo.workflows.tuning.migration import first_trials_backends, upgrade_header

FORMAT = 1

_ATTRIBUTE = "rl_zoo"

# Each use of the study's seed has a number, so that no two uses derive the same seed.
_FOR_DRAWS = 0
_FOR_TRIALS = 1
_FOR_CONFIRMATIONS = 2


class Scale(NamedTuple):
    """Makes one env's scores comparable with another's: a score counts as `(score - zero) / unit`."""

    zero: float
    unit: float


@dataclass(frozen=True, kw_only=True)
class StudyHeader:
    """The part of a study that never changes.

    - `identity`: the settings that trials must share for their scores to be comparable, as JSON data.
    - `cores`: for each env, the core that its entry ran on, `fast` or `sb3`.
    - `backends`: for each env, the `--vec-env` that its entry began with.
    - `space`: the search space, as `export_space` writes it.
    - `seed`: the seed from which those of all draws and runs are derived.
    - `scales`: for each env, the scale of its scores. It is empty if there is only one env.
    - `source`: the hash of each of the user's own files. Release 0.1 recorded none.
    """

    identity: Mapping[str, object]
    cores: Mapping[str, str]
    backends: Mapping[str, VecBackend]
    space: Mapping[str, Any]
    seed: int
    scales: Mapping[str, Scale]
    source: Mapping[str, str] | None = None

    @classmethod
    def read(cls, study: optuna.Study) -> "StudyHeader | None":
        """Return None for a study that is still empty, or that another tool made."""
        stored = study.user_attrs.get(_ATTRIBUTE)
        if not stored:
            return None
        check_format(f"study {study.study_name}", stored["format"], FORMAT)
        stored = upgrade_header(stored, study)
        return cls(
            identity=stored["identity"],
            cores=stored["cores"],
            backends=stored.get("backends") or first_trials_backends(study, stored["identity"]["env"]),
            space=stored["space"],
            seed=stored["seed"],
            scales={env: Scale(*scale) for env, scale in stored["scales"].items()},
            source=stored.get("source"),
        )

    def write(self, study: optuna.Study) -> None:
        """Store the header in `study`."""
        study.set_user_attr(_ATTRIBUTE, {"format": FORMAT, **asdict(self)})

    def scaled_score(self, env: str, score: float) -> float:
        """Return what a run's score in `env` counts as in this study."""
        if env not in self.scales:
            return score
        scale = self.scales[env]
        return (score - scale.zero) / scale.unit

    def sampler_seed(self, trial_number: int) -> int:
        """Return the seed with which a trial's values are drawn."""
        return derived_seed(self.seed, _FOR_DRAWS, trial_number)

    def trial_seed(self, trial_number: int, index: int) -> int:
        """Return the `index`-th seed that a trial trains on."""
        return derived_seed(self.seed, _FOR_TRIALS, trial_number, index)

    def confirmation_seed(self, index: int) -> int:
        """Return the `index`-th fresh seed, which all finalists share."""
        return derived_seed(self.seed, _FOR_CONFIRMATIONS, index)
