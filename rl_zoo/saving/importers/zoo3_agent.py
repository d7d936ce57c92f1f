"""This importer describes an agent that RL Baselines3 Zoo trained, as if it were one of ours.

RL Zoo's model file is SB3's plain zip. The rest of the agent lies in a folder beside it: the hyperparameters in
`config.yml`, the command line's flags in `args.yml`, and the statistics in `vecnormalize.pkl`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from rl_zoo.agents.old_policies import GoalFeatures
from rl_zoo.config.resolve import ATARI_WRAPPER
from rl_zoo.config.yaml_files import read_dumped_yaml
from rl_zoo.envs.atari_protocol import STANDARD_FRAME_SKIP
from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.envs.normalization import Statistics
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import RunFolder, has_env_version
from rl_zoo.runs.run_names import parse_run_name
from rl_zoo.saving.agent_description import AgentDescription, TrainedAs
from rl_zoo.saving.importers.zoo3_env_ids import stand_in_wrappers, successor
from rl_zoo.saving.importers.zoo3_normalizer import read_normalizer
from rl_zoo.saving.importers.zoo3_settings import as_dict, current_name, upgrade_entry
from rl_zoo.saving.sb3_zip import Sb3Zip

# Up to SB3 1.0, HER was an algorithm that wrapped another one, which `model_class` in `config.yml` names.
OLD_HER = "her"


def is_zoo3_run(folder: RunFolder) -> bool:
    """Whether RL Zoo has written `folder`."""
    name = parse_run_name(folder.path.absolute().name)
    if name is not None and (folder.path / name.env_name).is_dir():  # `ENV_N/ENV`, even if it has lost its config.
        return True
    # With no other sign of a run, a `config.yml` may be any project's.
    is_named_after_an_env = has_env_version(folder.env_name)
    return folder.config.is_file() and (is_named_after_an_env or folder.flags.is_file() or folder.final_model.is_file())


def describe_zoo3_agent(file: Sb3Zip, folder: RunFolder) -> AgentDescription:
    """Read the files that RL Zoo keeps in `folder` for the model `file`."""
    trust = file.trust
    timesteps = int(file.data.get("num_timesteps", 0))
    if not folder.config.is_file():
        raise InputError(f"holds no settings, and there is no {folder.config}, so its wrappers are unknown")
    config = read_dumped_yaml(folder.config, trust.trust_code)
    flags = read_dumped_yaml(folder.flags, trust.trust_code) if folder.flags.is_file() else {}

    trained_as = TrainedAs(algo=str(flags.get("algo") or folder.algo), env_id=str(flags.get("env") or folder.env_name))
    packages = [current_name(str(package)) for package in flags.get("gym_packages") or ()]
    with trust.fenced():  # Looking an env up imports the packages that the agent names.
        trust.check_env_packages(trained_as.env_id, packages)
        env_id = successor(trained_as.env_id, packages)

    hp = _hyperparams(config, flags, trained_as)
    hp["policy_kwargs"] = _policy_kwargs(file, trained_as)
    statistics: Statistics = {}
    if hp.get("normalize"):
        normalizer = read_normalizer(folder.normalizer)
        hp["normalize"] = normalizer.kwargs
        statistics = normalizer.statistics
    with trust.fenced():
        spell_out_both_frame_skips(hp, env_id, packages)

    settings = {
        "algo": str(config.get("model_class", trained_as.algo)),
        "env": env_id,
        "gym_packages": packages,
        "hp": hp,
        "seed": flags.get("seed"),
        "eval_env_kwargs": {},
        "conf_file": None,
        "live": [],
    }
    return AgentDescription(settings=settings, statistics=statistics, timesteps=timesteps, trained_as=trained_as)


def _hyperparams(config: Mapping[str, Any], flags: Mapping[str, Any], trained_as: TrainedAs) -> dict[str, Any]:
    """Return today's form of `config.yml`, with the flags that overrode it in training."""
    hp = upgrade_entry(config, is_her=trained_as.algo == OLD_HER)
    hp["env_wrapper"] = stand_in_wrappers(trained_as.env_id) + hp["env_wrapper"]
    hp["env_kwargs"] = as_dict(flags.get("env_kwargs") or hp.get("env_kwargs"))
    hp["env_kwargs"].pop("render_mode", None)  # Whoever plays the agent chooses that.
    if flags.get("n_timesteps", -1) != -1:
        hp["n_timesteps"] = flags["n_timesteps"]
    return hp


def _policy_kwargs(file: Sb3Zip, trained_as: TrainedAs) -> dict[str, object]:
    """Take the `policy_kwargs` from the model file, which unlike `config.yml` also has the defaults of its day."""
    kwargs = dict(file.policy.kwargs)
    kwargs.pop("use_sde", None)  # The algorithm puts this there itself.
    if trained_as.algo == OLD_HER and not _has_dict_observations(file):
        kwargs["features_extractor_class"] = GoalFeatures
    return kwargs


def _has_dict_observations(file: Sb3Zip) -> bool:
    """Tell by the name of the type that SB3 writes beside each pickle."""
    return "Dict" in str(file.data["observation_space"].get(":type:"))


def spell_out_both_frame_skips(hp: dict[str, Any], env_id: str, packages: Sequence[str]) -> None:
    """Make `hp` ask for the frame skips of both the emulator and `AtariWrapper`.

    RL Zoo applies one on top of the other, and we do that only when asked to. A run that goes on from its agent has to.
    """
    gym_spec = find_env(env_id, packages)
    if atari_form(gym_spec) is None or gym_spec.kwargs["frameskip"] == 1:
        return
    for wrapper in hp["env_wrapper"]:
        if ATARI_WRAPPER.name in wrapper:
            wrapper[ATARI_WRAPPER.name].setdefault("frame_skip", STANDARD_FRAME_SKIP)
            hp["env_kwargs"].setdefault("frameskip", gym_spec.kwargs["frameskip"])
