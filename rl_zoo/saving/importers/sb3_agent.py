"""This importer describes the plain zip that `model.save` writes, with no settings in it or beside it.

The file has the network and most hyperparameters. It says nothing of the env, which the user has to name, nor of the
wrappers around that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.arguments import Signature
from rl_zoo.config.resolve import ATARI_WRAPPER
from rl_zoo.config.spec import EnvSpec, RunSpec
from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.envs.normalization import Statistics
from rl_zoo.runs.folder import RunFolder
from rl_zoo.saving.agent_description import AgentDescription, TrainedAs
from rl_zoo.saving.importers.sb3_algorithm import identify_algorithm
from rl_zoo.saving.importers.zoo3_agent import spell_out_both_frame_skips
from rl_zoo.saving.importers.zoo3_normalizer import read_normalizer
from rl_zoo.saving.sb3_zip import Sb3Zip

KEYS_OF_THE_WEIGHTS = ("policy", "policy_kwargs", "use_sde", "normalize")
"""The hyperparameters that the weights make no sense without, so that no table may replace them."""

# The first four belong to a run and not to its agent. The last works only with certain `replay_buffer_kwargs`.
_ARGUMENTS_NOT_TAKEN = ("seed", "device", "verbose", "tensorboard_log", "optimize_memory_usage")

_ATARI_SCREEN = (84, 84)  # What `AtariWrapper` shrinks a frame to.


@dataclass(frozen=True)
class UserHints:
    """What the user says of an agent. It counts only for a file that does not say so itself, such as a plain zip."""

    algo: str | None = None
    stated_env: str | None = None
    packages: Sequence[str] = ()  # The modules that register the env.

    @property
    def env_id(self) -> str:
        return self.stated_env or RunSpec.env


def describe_sb3_agent(file: Sb3Zip, hints: UserHints) -> AgentDescription:
    """Describe the model `file` as an agent for the env that `hints` name."""
    timesteps = int(file.data.get("num_timesteps", 0))
    algo = identify_algorithm(file, hints.algo)
    hp = _plain_arguments(file, algo) | _network(file, algo) | _her_buffer(file)
    hp |= {"n_timesteps": max(timesteps, 1), "env_wrapper": [], "env_kwargs": {}}
    hp |= _atari_preprocessing(file, hints)
    spell_out_both_frame_skips(hp, hints.env_id, hints.packages)

    statistics: Statistics = {}
    normalizer_path = RunFolder.of(file.path.parent, hints.env_id).normalizer  # This is where RL Zoo looks.
    if normalizer_path.is_file():
        normalizer = read_normalizer(normalizer_path)
        hp["normalize"] = normalizer.kwargs
        statistics = normalizer.statistics

    settings = {
        "algo": algo,
        "env": hints.env_id,
        "gym_packages": list(hints.packages),
        "hp": hp,
        "seed": file.data.get("seed"),
        "eval_env_kwargs": {},
        "conf_file": None,
        "live": [],
    }
    trained_as = TrainedAs(algo, hints.env_id)
    return AgentDescription(settings=settings, statistics=statistics, timesteps=timesteps, trained_as=trained_as)


def playing_notice(path: Path, env_spec: EnvSpec) -> str:
    """Say which env the model at `path` gets, since it plays badly in any but the one that it was trained in."""
    layers = [str(wrapper.target).rpartition(".")[2] for wrapper in (*env_spec.wrappers, *env_spec.vec_wrappers)]
    if env_spec.normalize is not None:
        layers.append("VecNormalize")
    if env_spec.frame_stack:
        layers.append(f"{env_spec.frame_stack} stacked frames")
    return (
        f"{path} holds no settings, so its env and wrappers are not known; "
        f"it plays in --env {env_spec.id} with {', '.join(layers) or 'no wrappers and no normalisation'}"
    )


def warm_start_notice(path: Path, spec: RunSpec, statistics: Statistics) -> str:
    """Say where the settings come from of a run that starts from the model at `path`."""
    notice = f"{path} holds no settings, so wrappers and hyperparameters come from the table and the flags"
    if spec.hp.normalize is not None and not statistics:
        notice += "; normalize starts with no statistics, and -params normalize:false turns it off"
    return notice


def _plain_arguments(file: Sb3Zip, algo: str) -> dict[str, object]:
    """Return the constructor's arguments that were saved as a number or a word. Schedules are pickled functions."""
    names = Signature.of(algorithm_class(algo), without=_ARGUMENTS_NOT_TAKEN).parameters
    return {name: file.data[name] for name in names if isinstance(file.data.get(name), int | float | str)}


def _network(file: Sb3Zip, algo: str) -> dict[str, object]:
    """Return the policy, by its alias if it has one, and its arguments."""
    aliases = {policy_class: alias for alias, policy_class in algorithm_class(algo).policy_aliases.items()}
    kwargs = dict(file.policy.kwargs)
    kwargs.pop("use_sde", None)  # The algorithm puts this there itself.
    return {"policy": aliases.get(file.policy_class, file.policy_class), "policy_kwargs": kwargs}


def _her_buffer(file: Sb3Zip) -> dict[str, object]:
    """Return HER's settings if the model had it, from the module and the items that SB3 writes beside a pickle."""
    buffer_class = file.data.get("replay_buffer_class") or {}
    if buffer_class.get("__module__") != "stable_baselines3.her.her_replay_buffer":
        return {}
    kwargs = {name: value for name, value in file.data["replay_buffer_kwargs"].items() if not name.startswith(":")}
    if "goal_selection_strategy" in kwargs:  # As a member of SB3's enum, it reads "GoalSelectionStrategy.FUTURE".
        kwargs["goal_selection_strategy"] = kwargs["goal_selection_strategy"].rpartition(".")[2].lower()
    return {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": kwargs}


def _atari_preprocessing(file: Sb3Zip, hints: UserHints) -> dict[str, object]:
    """Return the wrappers of SB3's `make_atari_env` and `VecFrameStack`, if the model saw frames like theirs."""
    shape = file.observation_space.shape or ()  # Images are (channels, height, width).
    if atari_form(find_env(hints.env_id, hints.packages)) is None or shape[1:] != _ATARI_SCREEN:
        return {}
    return {"env_wrapper": [{ATARI_WRAPPER.name: {}}], "frame_stack": shape[0]}
