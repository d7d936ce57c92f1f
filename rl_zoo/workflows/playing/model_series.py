"""Chooses the models that `record_training` shows of a run, and the title of each."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rl_zoo.config.coerce import coerce
from rl_zoo.config.spec import PlaySpec
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import RunFolder, checkpoint_step
from rl_zoo.runs.model_choice import find_model
from rl_zoo.runs.record import RunRecord
from rl_zoo.saving.saved_agent import SavedAgent
from rl_zoo.workflows.playing.loading import read_agent


def titled_models(run: RunFolder, spec: PlaySpec) -> dict[Path, str]:
    """The models in the order in which to play them. Of several files with one agent, only the first is played."""
    agents: dict[object, list[SavedAgent]] = {}
    for path in _chosen_files(run, spec):
        saved = read_agent(replace(spec, path=str(path)))
        agents.setdefault(_fingerprint(saved), []).append(saved)
    return {same[0].path: _title(run, same) for same in agents.values()}


def _chosen_files(run: RunFolder, spec: PlaySpec) -> list[Path]:
    """By default the checkpoints in order, then the final and the best model."""
    if not spec.checkpoints:
        checkpoints = [run.checkpoint(steps) for steps in run.checkpoint_steps()]
        paths = [path for path in [*checkpoints, run.final_model, run.best_model] if path.is_file()]
        if not paths:
            raise InputError(f"{run.path} is not a run folder")
        return paths
    with blame("--checkpoints"):
        return [_file_called(word, run) for word in spec.checkpoints]


def _file_called(word: str, run: RunFolder) -> Path:
    if word == "final":
        return find_model(PlaySpec(path=str(run.path)))
    if word == "best":
        return find_model(PlaySpec(path=str(run.path), load_best=True))
    return find_model(PlaySpec(path=str(run.path), load_checkpoint=coerce(word, int)))


def _fingerprint(saved: SavedAgent) -> object:
    """A hash of all that decides how an agent plays."""
    if saved.file.is_policy_pickled:
        return saved.path
    digest = hashlib.sha256()
    with blame(str(saved.path)):
        for weight in saved.file.policy.weights.values():
            digest.update(weight.float().numpy().tobytes())
    for statistic in saved.statistics.values():
        digest.update(statistic.tobytes())
    return digest.digest()


def _title(run: RunFolder, same: list[SavedAgent]) -> str:
    """Such as "Step 5,000", or "Final and best, step 10,000"."""
    paths = [saved.path for saved in same]
    kinds = []
    if run.final_model in paths:
        kinds.append("final" if _has_finished(run) else "latest")
    if run.best_model in paths:
        kinds.append("best")
    steps = checkpoint_step(paths[0]) or same[0].timesteps
    return f"{' and '.join(kinds).capitalize()}, step {steps:,}" if kinds else f"Step {steps:,}"


def _has_finished(run: RunFolder) -> bool:
    """A run that was stopped has saved its model under the final one's name too. RL Zoo's do not say."""
    with suppress(InputError):
        return RunRecord.read(run.record).status == "finished"
    return True
