"""Checks that an env returns what training needs, by a reset and a few steps.

It refuses only what would fail or mislead. Gymnasium's and SB3's `check_env` also refuse much that trains well, such as
float64 for a float32 space, or a value outside a Box's bounds.
"""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.action_masks import MASK_METHOD, MaskError
from rl_zoo.envs.backends.groups import groups_of
from rl_zoo.envs.backends.reporting import ReportingBackend
from rl_zoo.envs.batched.adapter import BatchedVecEnv
from rl_zoo.envs.batched.building import check_batched_env
from rl_zoo.envs.isolation import in_isolation
from rl_zoo.envs.random_play import RandomActions
from rl_zoo.errors import InputError, describe

Result = TypeVar("Result")
_Method = Literal["reset", "step"]

_N_STEPS = 3
_RESULT_NAMES = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


class Verdict(NamedTuple):
    """What a check has found. The problem travels as text, since an exception would end a worker process."""

    problem: str | None = None
    has_masks: bool = False


def check_env(env: gym.Env, seed: int, needs_masks: bool = False) -> Verdict:
    """Reset `env`, take a few random steps, and raise an `InputError` if it returns what cannot be trained on.

    An exception that the env raises for another reason is passed on.
    """
    actions = RandomActions(env, seed, required=needs_masks)
    _, info = checked_call(env, "reset", partial(env.reset, seed=seed))
    for _ in range(_N_STEPS):
        try:
            action = actions.draw(info)
        except MaskError as error:
            raise _UnfitEnvError(f"{_id_of(env)}: {error}") from error
        _, _, terminated, truncated, info = checked_call(env, "step", partial(env.step, action))
        if terminated or truncated:
            _, info = checked_call(env, "reset", env.reset)
    return Verdict(has_masks=actions.has_seen_mask)


def check_vector_env(env: VecEnv, seed: int) -> Verdict:
    """Run `check_env` on a copy of the first env of `env`, so that the env itself stays exactly as it was."""
    backend = groups_of(env)[0].unwrapped
    if isinstance(backend, BatchedVecEnv):
        return Verdict(has_masks=check_batched_env(backend, seed))
    needs_masks = isinstance(backend, ReportingBackend) and backend.mask_layout is not None
    verdict = _on_first_env(env, partial(_find_problem, seed=seed, needs_masks=needs_masks))
    if verdict is None:
        return Verdict(has_masks=env.has_attr(MASK_METHOD))
    if verdict.problem:
        raise InputError(verdict.problem)
    return verdict


def shortest_first_episode(env: VecEnv, seed: int, short_enough: int, max_steps: int) -> int | None:
    """Return the number of random steps after which an env of `env` first ends an episode, and leave `env` as it was.

    The seeds and actions are those of an off-policy algorithm's warm-up. The search ends at an episode that is
    `short_enough`. The answer is at most `max_steps`, or None if the env cannot be played in isolation.
    """
    search = partial(
        _shortest_first_episode, seed=seed, n_envs=env.num_envs, short_enough=short_enough, max_steps=max_steps
    )
    return _on_first_env(env, search)


def _on_first_env(env: VecEnv, function: Callable[[gym.Env], Result]) -> Result | None:
    """Call `function` with the first env, in the process that holds it. The native Atari backend has no such env."""
    backend = groups_of(env)[0].unwrapped
    if not backend.has_attr("call_with_env"):
        return None
    (result,) = backend.env_method("call_with_env", function, indices=0)
    return result


def _find_problem(env: gym.Env, seed: int, needs_masks: bool) -> Verdict:
    def check() -> Verdict:
        try:
            return check_env(env, seed, needs_masks)
        except _UnfitEnvError as error:
            return Verdict(problem=str(error))

    of_copy = in_isolation(check)
    if of_copy is None:
        # The env depends on the outside, where no step can be taken back. So the run's own first calls are checked.
        _check_next_call(env, "reset")
        _check_next_call(env, "step")
    elif not of_copy.problem:
        return of_copy
    else:
        # The copy may only have missed a thread or a connection of the env, so the env itself has the last word.
        with suppress(Exception):  # The run will meet the env's own error again, and report it.
            return check()
    return Verdict(has_masks=env.has_wrapper_attr(MASK_METHOD))


def _check_next_call(env: gym.Env, method: _Method) -> None:
    def call_once(*args: object, **kwargs: object) -> object:
        delattr(env, method)  # This uncovers the method of the class again.
        return checked_call(env, method, partial(getattr(env, method), *args, **kwargs))

    setattr(env, method, call_once)


def _shortest_first_episode(env: gym.Env, seed: int, n_envs: int, short_enough: int, max_steps: int) -> int | None:
    def play() -> int:
        shortest = max_steps
        for index in range(n_envs):
            action_space = _seeded_copy(env.action_space, seed)
            env.reset(seed=seed + index)
            for length in range(1, shortest):
                actions = [action_space.sample() for _ in range(n_envs)]
                _, _, terminated, truncated, _ = env.step(actions[index])
                if terminated or truncated:
                    shortest = length
                    break
            if shortest <= short_enough:
                break
        return shortest

    return in_isolation(play)


def _seeded_copy(space: spaces.Space, seed: int) -> spaces.Space:
    space = copy.deepcopy(space)
    space.seed(seed)
    return space


def _id_of(env: gym.Env) -> str:
    spec = env.unwrapped.spec
    return spec.id if spec else "the env"


class _UnfitEnvError(InputError):
    """The check itself has found the fault, as opposed to the env raising an error of its own."""


class _WrongResultError(_UnfitEnvError):
    """An env or a wrapper does not keep to Gymnasium's interface."""

    def __init__(self, layer: gym.Env, method: _Method, problem: str) -> None:
        super().__init__(f"{_id_of(layer)}: {type(layer).__name__}.{method} {problem}")


class _Outcome(NamedTuple):
    """What a call of one layer, which is the env or a wrapper, returned or raised."""

    layer: gym.Env
    result: Any = None
    error: Exception | None = None


def checked_call(env: gym.Env, method: _Method, call: Callable[[], Any]) -> Any:
    """Make a call of `env`'s `method`. If the result is wrong, name the layer at which it went wrong.

    An inner layer may return anything so long as a wrapper puts it right, so those are looked at only after a failure.
    """
    with _recording_outcomes(env, method) as outcomes:
        try:
            result = call()
        except Exception as error:
            _explain_error(method, outcomes, error)
            raise
    problem = _problem_with(env, method, result)
    if problem:
        _blame_innermost(method, outcomes)
        raise _WrongResultError(env, method, problem)
    return result


@contextmanager
def _recording_outcomes(env: gym.Env, method: _Method) -> Iterator[list[_Outcome]]:
    """Within the block, list the outcome of each call of `method` in the layers inside `env`, the innermost first."""
    outcomes: list[_Outcome] = []

    def record(layer: gym.Env, original: Callable[..., object], *args: object, **kwargs: object) -> object:
        try:
            result = original(*args, **kwargs)
        except Exception as error:
            outcomes.append(_Outcome(layer, error=error))
            raise
        outcomes.append(_Outcome(layer, result))
        return result

    with ExitStack() as stack:
        layer = env
        while isinstance(layer, gym.Wrapper):
            layer = layer.env
            original = getattr(layer, method)
            if method in vars(layer):
                stack.callback(setattr, layer, method, original)
            else:
                stack.callback(delattr, layer, method)
            setattr(layer, method, partial(record, layer, original))
        yield outcomes


def _explain_error(method: _Method, outcomes: list[_Outcome], error: Exception) -> None:
    """Raise if `error` came of a layer that does not keep to the interface. Return if it is the env's own."""
    source = next((outcome.layer for outcome in outcomes if outcome.error), None)
    if source is not None and method == "reset" and not _takes_seed_and_options(source):
        problem = (
            "has gym's old signature; write reset(self, *, seed=None, options=None), returning (observation, info)"
        )
        raise _WrongResultError(source, method, problem) from error

    returned = [outcome for outcome in outcomes if not outcome.error]
    if not returned:
        return
    # The layer that raised had been handed the last of these.
    if _problem_with(returned[-1].layer, method, returned[-1].result):
        _blame_innermost(method, returned)
    if isinstance(source, gym.wrappers.PassiveEnvChecker):
        raise _WrongResultError(source.env, method, f"fails Gymnasium's own check: {describe(error)}") from error


def _takes_seed_and_options(layer: gym.Env) -> bool:
    try:
        inspect.signature(type(layer).reset).bind(layer, seed=0, options=None)
    except TypeError:
        return False
    return True


def _blame_innermost(method: _Method, outcomes: list[_Outcome]) -> None:
    """Raise for the first layer whose result is wrong. Those around it have only passed that on."""
    for outcome in outcomes:
        problem = None if outcome.error else _problem_with(outcome.layer, method, outcome.result)
        if problem:
            raise _WrongResultError(outcome.layer, method, problem)


def _problem_with(layer: gym.Env, method: _Method, result: Any) -> str | None:
    """Say what is wrong with the result of a layer's `method`, in words that follow the method's name."""
    names = _RESULT_NAMES[method]
    if not isinstance(result, tuple | list) or len(result) != len(names):
        return f"returned {_summary(result)}, but Gymnasium, unlike the old gym, expects ({', '.join(names)})"
    if method == "reset":
        return _observation_problem(result[0], layer.observation_space)

    observation, reward, terminated, truncated, info = result
    if not _fits(reward, shape=()) or reward is None:
        return f"returned {_summary(reward)} as the reward, but one number is expected"
    for name, flag in {"terminated": terminated, "truncated": truncated}.items():
        if np.size(flag) != 1:
            return f"returned {_summary(flag)} as {name}, but one bool is expected"
    if not isinstance(info, Mapping):
        return f"returned {_summary(info)} as the info, but a dict is expected"
    if terminated:  # Nothing follows a terminal state, so an env need not give its observation.
        return None
    return _observation_problem(observation, layer.observation_space)


def _observation_problem(observation: Any, space: spaces.Space, name: str = "observation") -> str | None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        subspaces = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, subspace in subspaces:
            try:
                part = observation[key]
            except (LookupError, TypeError):
                return f"returned {_summary(observation)} as the {name}, but observation_space has the key {key!r}"
            problem = _observation_problem(part, subspace, f"{name}[{key!r}]")
            if problem:
                return problem
    elif space.shape is not None and not _fits(observation, space.shape):
        return f"returned {_summary(observation)} as the {name}, but observation_space has the shape {space.shape}"
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and not _is_a_category(observation, space):
        return f"returned {observation} as the {name}, which is not in {space}"
    return None


def _fits(value: Any, shape: tuple[int, ...]) -> bool:
    """Whether a vector env can put `value` in a row of that shape, without repeating any of its numbers."""
    batch = np.empty((1, *shape))
    try:
        batch[0] = value
    except (TypeError, ValueError):
        return False
    return np.asarray(value).size == batch.size


def _is_a_category(value: Any, space: spaces.Discrete | spaces.MultiDiscrete) -> bool:
    """Unlike a Box's bounds, these have to hold, since the value picks an entry of a one-hot vector."""
    n_categories = space.n if isinstance(space, spaces.Discrete) else space.nvec
    index = np.asarray(value).reshape(np.shape(n_categories)) - space.start
    return bool(np.all((index >= 0) & (index < n_categories)))


def _summary(value: object) -> str:
    if hasattr(value, "shape") and value.shape:
        return f"an array of shape {tuple(value.shape)}"
    if isinstance(value, Mapping):
        return f"a dict with the keys {list(value)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of length {len(value)}"
    return "None" if value is None else f"a single {type(value).__name__}"
