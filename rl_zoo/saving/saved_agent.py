"""A saved agent, ours or RL Zoo's, read as data."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.agents.old_policies import GoalFeatures
from rl_zoo.config.resolve import ATARI_WRAPPER
from rl_zoo.config.yaml_files import read_dumped_yaml
from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.envs.normalization import Statistics
from rl_zoo.envs.retired import stand_in_wrappers, successor
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.files import check_format
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.safe_zip import open_archive
from rl_zoo.saving import model_file as archive
from rl_zoo.saving.importers.zoo3_normalizer import unpickle_normalizer
from rl_zoo.saving.importers.zoo3_settings import mapping, renamed, upgrade_entry
from rl_zoo.saving.sb3_zip import Sb3Zip
from rl_zoo.saving.trust import Trust


@dataclass(frozen=True)
class SavedAgent:
    """`settings` has the form of an exported spec. `trained_as` is the algorithm and env id, as they were called."""

    file: Sb3Zip
    folder: RunFolder
    timesteps: int
    settings: Mapping[str, Any]
    statistics: Statistics
    trained_as: tuple[str, str]
    is_ours: bool
    mean_reward: float | None = None

    @property
    def path(self) -> Path:
        return self.file.path

    @classmethod
    def read(cls, path: Path, trust_code: bool = False) -> "SavedAgent":
        folder = RunFolder.holding(path)
        file = Sb3Zip(path, Trust(path.absolute().parent, folder.is_download, trust_code))
        with blame(str(path)), open_archive(path) as zipped:
            if archive.SETTINGS not in zipped.namelist():
                return _read_rl_zoos(file, folder)
            header = json.loads(zipped.read(archive.SETTINGS))
            check_format("it", header["format"], archive.FORMAT)
            statistics = {}
            if archive.STATISTICS in zipped.namelist():
                open_archive(content := io.BytesIO(zipped.read(archive.STATISTICS))).close()
                content.seek(0)
                statistics = dict(np.load(content, allow_pickle=False))
            settings = header["settings"]
            names = str(settings["algo"]), str(settings["env"])
            return cls(file, folder, int(header["timesteps"]), settings, statistics, names, True, header["mean_reward"])


def best_score(folder: RunFolder) -> float | None:
    return SavedAgent.read(folder.best_model).mean_reward if folder.best_model.is_file() else None


def _read_rl_zoos(file: Sb3Zip, folder: RunFolder) -> SavedAgent:
    """RL Zoo keeps an agent's settings and statistics beside its model."""
    trust, timesteps = file.trust, int(file.data.get("num_timesteps", 0))
    if not folder.config.is_file():
        raise InputError(f"holds no settings, and there is no {folder.config}, so its wrappers are unknown")
    config = read_dumped_yaml(folder.config, trust.in_code)
    flags = read_dumped_yaml(folder.flags, trust.in_code) if folder.flags.is_file() else {}
    algo, old_id = str(flags.get("algo") or folder.algo), str(flags.get("env") or folder.env_name)
    packages = [renamed(str(name)) for name in flags.get("gym_packages") or ()]
    with trust.fenced():
        for module in filter(None, [*packages, old_id.rpartition(":")[0]]):
            trust.check_name(module)
        env_id = successor(old_id, packages)

    hp = upgrade_entry(config, is_her=algo == "her")
    hp["env_wrapper"][:0] = stand_in_wrappers(old_id)
    hp["env_kwargs"] = mapping(flags.get("env_kwargs") or hp.get("env_kwargs"))
    hp["env_kwargs"].pop("render_mode", None)
    if flags.get("n_timesteps", -1) != -1:
        hp["n_timesteps"] = flags["n_timesteps"]
    # The file knows them better: it also holds the defaults of its day.
    hp["policy_kwargs"] = {key: value for key, value in file.policy[0].items() if key != "use_sde"}
    if algo == "her" and "Dict" not in str(file.data["observation_space"].get(":type:")):
        hp["policy_kwargs"]["features_extractor_class"] = GoalFeatures
    statistics: Statistics = {}
    if hp.get("normalize"):
        hp["normalize"], statistics = unpickle_normalizer(folder.normalizer)
    with trust.fenced():
        _keep_both_frame_skips(hp, env_id, packages)

    settings: dict[str, Any] = {
        "algo": str(config.get("model_class", algo)),
        "env": env_id,
        "gym_packages": packages,
        "hp": hp,
    }
    settings |= {"seed": flags.get("seed"), "eval_env_kwargs": {}, "conf_file": None, "live": []}
    return SavedAgent(file, folder, timesteps, settings, statistics, (algo, old_id), is_ours=False)


def _keep_both_frame_skips(hp: dict[str, Any], env_id: str, packages: list[str]) -> None:
    """RL Zoo puts `AtariWrapper`'s skip on top of the id's own, and a run that goes on from there has to as well."""
    spec = find_env(env_id, packages)
    for wrapper in hp["env_wrapper"] if atari_form(spec) and spec.kwargs["frameskip"] != 1 else ():
        if ATARI_WRAPPER.name in wrapper:
            wrapper[ATARI_WRAPPER.name].setdefault("frame_skip", 4)
            hp["env_kwargs"].setdefault("frameskip", spec.kwargs["frameskip"])
