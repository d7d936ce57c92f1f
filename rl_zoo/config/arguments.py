"""Checks keyword arguments against the signature that will receive them: names, types and ranges."""

import inspect
import math
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from rl_zoo.config.coerce import coerce, inside
from rl_zoo.config.settings import SettingError
from rl_zoo.config.values import Decay, FrozenMap
from rl_zoo.errors import InputError, hint

REQUIRED = inspect.Parameter.empty

# Only these libraries' annotations are relied on. Elsewhere a wrong annotation must not refuse a good value.
_TRUSTED_ANNOTATIONS = ("stable_baselines3", "sb3_contrib", "rl_zoo")


@dataclass(frozen=True)
class _Range:
    low: float
    high: float = math.inf
    open_low: bool = False

    def check(self, number: float) -> None:
        if number < self.low or number > self.high or (self.open_low and number == self.low):
            lower = f"above {self.low}" if self.open_low else f"at least {self.low}"
            upper = f" and at most {self.high}" if self.high < math.inf else ""
            raise SettingError(f"must be {lower}{upper}, got {number}")


_RANGES = {
    name: allowed
    for allowed, names in {
        _Range(0, 1): """gamma gae_lambda tau exploration_initial_eps exploration_final_eps
            action_repeat_probability smoothing_coef""",
        _Range(0, 1, open_low=True): "exploration_fraction line_search_shrinking_factor",
        _Range(0): """learning_rate clip_range vf_coef learning_starts noise_std target_policy_noise
            target_noise_clip cg_damping top_quantiles_to_drop_per_net n_sampled_goal noop_max verbose
            n_critic_updates n_trials n_startup_trials confirm_seeds""",
        _Range(0, open_low=True): """clip_range_vf max_grad_norm target_kl delta_std rms_prop_eps clip_obs
            epsilon timeout""",
        _Range(1): """n_timesteps n_envs frame_stack n_steps batch_size n_epochs buffer_size train_freq
            target_update_interval policy_delay stats_window_size n_delta n_top n_eval_episodes cg_max_steps
            line_search_max_iter sub_sampling_factor n_quantiles n_critics lstm_hidden_size n_lstm_layers
            keep_checkpoints eval_episodes n_eval_envs env_groups episodes
            frame_skip screen_size skip horizon delay n_successes
            n_jobs max_total_trials n_evaluations micro_batch_size seeds_per_trial
            max_timesteps episode_window fontsize""",
        _Range(-1): "gradient_steps sde_sample_freq num_threads exp_id",
        _Range(-1, 2**32 - 1): "seed",
    }.items()
    for name in names.split()
}
_MAY_BE_INFINITE = ("max_grad_norm", "target_kl", "clip_range", "clip_range_vf", "clip_obs", "clip_reward")


@dataclass(frozen=True)
class Parameter:
    annotation: Any = Any
    default: Any = None
    strict: bool = True


@dataclass(frozen=True)
class Signature:
    parameters: Mapping[str, Parameter]
    takes_any_name: bool = False

    @classmethod
    def of(cls, target: Any, *, skip_first: int = 0, without: Collection[str] = ()) -> "Signature":
        """What `target` takes, less what its caller supplies. `**kwargs` is followed to the base class."""
        if not inspect.isclass(target):
            functions = [target]
        else:
            functions = [vars(base)["__init__"] for base in target.__mro__[:-1] if "__init__" in vars(base)]
            skip_first += 1
        parameters: dict[str, Parameter] = {}
        takes_any_name = False
        for position, function in enumerate(functions):
            try:
                found = list(inspect.signature(function).parameters.values())
            except (TypeError, ValueError):
                return cls(parameters, takes_any_name=True)
            for item in found[skip_first:]:
                is_named = item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)
                if is_named and item.name not in without and not item.name.startswith("_"):
                    parameters.setdefault(item.name, _parameter(function, item, inherited=position > 0))
            if not any(item.kind is item.VAR_KEYWORD for item in found):
                break
            # Ours hand all of them to the base class. Others may use some themselves.
            takes_any_name = takes_any_name or not getattr(function, "__module__", "").startswith("rl_zoo.")
        return cls(parameters, takes_any_name)

    def check(self, arguments: Mapping[Any, Any]) -> FrozenMap:
        """The arguments as the values meant."""
        checked = {}
        for name, value in arguments.items():
            with inside(name):
                if name in self.parameters:
                    checked[name] = _check_value(name, value, self.parameters[name])
                elif self.takes_any_name and isinstance(name, str):
                    checked[name] = value
                else:
                    raise SettingError(f"unknown setting{hint(name, self.parameters)}")
        return FrozenMap(checked)

    def check_complete(self, arguments: Mapping[Any, Any]) -> FrozenMap:
        checked = self.check(arguments)
        for name, parameter in self.parameters.items():
            if parameter.default is REQUIRED and name not in checked:
                raise SettingError("is required", (name,))
        return checked


def _parameter(function: Any, item: inspect.Parameter, inherited: bool) -> Parameter:
    annotation: Any = type if inspect.isclass(item.default) and item.default is not REQUIRED else Any
    # One at a time, since any of them may name something that was imported only for a type checker.
    with suppress(Exception):
        alone = SimpleNamespace(__annotations__={"hint": function.__annotations__[item.name]})
        annotation = typing.get_type_hints(alone, inspect.unwrap(function).__globals__)["hint"]
    if item.name == "learning_rate" and Callable in typing.get_args(annotation):
        annotation = float | Callable[[float], float]  # TQC does not say what kind of function it takes.
    default = None if inherited and item.default is REQUIRED else item.default
    package = str(getattr(function, "__module__", "")).split(".")[0]
    return Parameter(annotation, default, strict=package in _TRUSTED_ANNOTATIONS)


def _check_value(name: str, value: Any, parameter: Parameter) -> Any:
    if not parameter.strict:
        # Only text is reinterpreted: "false" for a bool, a dotted name for a class.
        with suppress(InputError):
            return coerce(value, parameter.annotation) if isinstance(value, str) else value
        return value
    value = coerce(value, parameter.annotation)
    number = value.start if isinstance(value, Decay) else value
    if type(number) in (int, float):
        if number in (math.inf, -math.inf) and name not in _MAY_BE_INFINITE:
            raise SettingError(f"must be finite, got {number}")
        if name in _RANGES:
            _RANGES[name].check(number)
    return value
