"""Tells which of CleanRL's scripts has saved a file, and writes its agent as one of our model files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import freeze, thaw
from rl_zoo.console import warn_once
from rl_zoo.errors import InputError
from rl_zoo.saving.importers.cleanrl import reading
from rl_zoo.saving.importers.cleanrl.flax_ppo import translate_flax_ppo
from rl_zoo.saving.importers.cleanrl.torch_scripts import translate_torch_script
from rl_zoo.saving.importers.cleanrl.translation import Translation
from rl_zoo.saving.model_file import write_agent

_SUPPORTED = "we play its PPOs in flax for Atari, and dqn, dqn_atari, td3_continuous_action and ddpg_continuous_action"
_NO_C51 = "SB3 has no C51"
_NO_STATISTICS = "it did not save the statistics with which it normalised observations, so no import would be right"
# For the start of a script's name, why its agents cannot be played.
_REFUSED_SCRIPTS = {
    r"c51": _NO_C51,
    r"(ppo|rpo)_continuous_action": _NO_STATISTICS,
    r"(cleanba|sebulba)_impala": "it trains by V-trace, which we do not have",
    r"(dqn|dqn_atari|td3_continuous_action|ddpg_continuous_action)_jax": "we read only that script's torch version",
    r"qdagger": "its network is not one that we read",
}
# A local run is `ENV__EXP_NAME__SEED__TIME`, and a repo `ENV-EXP_NAME-seedN`, in the Hub's cache after `models--ORG--`.
_ENV_IN_FOLDER_NAME = re.compile(r"(?:models--.+--)?(?P<env>[\w-]+?-v\d+)(?:__.+__\d+__\d+|-.+-seed\d+)")


def convert(source: Path, destination: Path, env_id: str | None) -> None:
    """Write the agent in `source` to `destination`. `env_id` is the user's `--env`, which a file in flax has itself."""
    check_script(source.stem)
    is_torch = reading.is_from_torch(source)
    content = reading.read_torch_file(source) if is_torch else reading.read_flax_file(source)
    if not all(tensor.isfinite().all() for tensor in reading.tensors_in(content)):
        raise InputError("has weights that are NaN or infinite")
    try:
        translation = _from_torch(content, _env_of(source, env_id)) if is_torch else _from_flax(content)
        model = _build_model(translation)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"is not laid out as any CleanRL script that we know; {_SUPPORTED}") from error

    settings: dict[str, Any] = {
        "algo": translation.algo,
        "env": translation.env_id,
        "gym_packages": [],
        "hp": {"env_wrapper": [], "env_kwargs": {}} | translation.hp,
        "seed": translation.seed,
        "eval_env_kwargs": {},
        "conf_file": None,
        "live": [],
    }
    with destination.open("w+b") as file:
        write_agent(file, model, settings, statistics={})


def check_script(exp_name: str) -> None:
    """Refuse the scripts that we know we cannot play."""
    for pattern, reason in _REFUSED_SCRIPTS.items():
        if re.match(pattern, exp_name):
            raise _refusal(exp_name, reason)


def env_in_name(folder_name: str) -> str | None:
    """The env in the name of one of CleanRL's run folders or repos."""
    match = _ENV_IN_FOLDER_NAME.fullmatch(folder_name)
    return match["env"] if match else None


def _refusal(exp_name: str, reason: str) -> InputError:
    return InputError(f"CleanRL's {exp_name[:80]} cannot be played: {reason}")


def _env_of(source: Path, given: str | None) -> str:
    if given:
        return given
    for folder in source.absolute().parents:
        env_id = env_in_name(folder.name)
        if env_id:
            return env_id
    warn_once(f"neither {source} nor its folder names an env, so it plays in {RunSpec.env}; --env names another")
    return RunSpec.env


def _from_torch(content: Any, env_id: str) -> Translation:
    """A file may have been renamed, so those that we cannot play are known by their keys too."""
    if isinstance(content, Mapping) and "model_weights" in content:
        raise _refusal("c51", _NO_C51)
    if isinstance(content, Mapping) and "actor_logstd" in content:
        raise _refusal("ppo_continuous_action", _NO_STATISTICS)
    return translate_torch_script(content, env_id)


def _from_flax(content: Any) -> Translation:
    arguments = content["0"]
    check_script(str(arguments["exp_name"]))
    translation = translate_flax_ppo(arguments, content["1"])
    # A layer that was passed over would leave an agent that runs, and plays badly.
    names = [name for name in translation.weights if not name.startswith(("pi_", "vf_"))]
    if len(names) != len(list(reading.tensors_in(content["1"]))):
        raise ValueError("it has further layers")
    return translation


def _build_model(translation: Translation) -> Any:
    """Build it as SB3's `load` does, with no env, and without drawing from the caller's random numbers."""
    hp = translation.hp
    options = {"buffer_size": 1} if translation.algo != "ppo" else {}
    algorithm: Any = algorithm_class(translation.algo)
    with torch.random.fork_rng(devices=[]):
        model = algorithm(
            hp["policy"],
            env=None,
            policy_kwargs=thaw(freeze(hp["policy_kwargs"])),
            device="cpu",
            _init_setup_model=False,
            **options,
        )
        model.observation_space = translation.observation_space
        model.action_space = translation.action_space
        model.n_envs = 1
        model._setup_model()
    model.policy.load_state_dict(translation.weights)
    model.num_timesteps = translation.timesteps
    if "exploration_final_eps" in hp:
        model.exploration_rate = hp["exploration_final_eps"]  # Sampled actions are then those of CleanRL's scores.
    return model
