"""The warnings of `check_env`. Each is about something that trains without an error, but badly or misleadingly."""

import random
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import env_checker
from stable_baselines3.common import env_checker as sb3_env_checker
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.action_masks import MaskLayout, present_mask
from rl_zoo.envs.gym_types import Info, ResetOptions, ResetResult, StepResult
from rl_zoo.errors import describe
from rl_zoo.workflows.checking.playthrough import Playthrough, Step, first_steps

# A new network has inputs and outputs of about 1 in mind. These are the sizes from which it learns clearly worse.
_LARGE_OBSERVATION = 20
_LARGE_REWARD = 200
_GOOD_ACTION_BOUNDS = (0.3, 3)
_COMPARED_STEPS = 200


def in_one_line(space: spaces.Space) -> str:
    """A space as text, with only the ends of a long list of bounds."""
    with np.printoptions(threshold=8, precision=3):
        return " ".join(str(space).split())


def about_values(record: Playthrough) -> Iterator[str]:
    """Observations that their own space does not describe."""
    for name, seen in record.boxes.items():
        if seen.has_fractions:
            yield f"the {name} has fractions, which its space's {seen.space.dtype} would cut off; declare np.float32"
        if seen.outside_bounds is not None:
            yield f"the {name} had the value {seen.outside_bounds:g}, outside its space, {in_one_line(seen.space)}"


def about_scales(record: Playthrough, action_space: spaces.Space, spec: EnvSpec) -> Iterator[str]:
    """Observations, rewards and actions that are far from the size of 1, unless the run's settings see to it."""
    if not _normalizes(spec, "norm_obs"):
        for name, seen in record.boxes.items():
            if max(-seen.lowest, seen.highest) > _LARGE_OBSERVATION and not is_image_space(seen.space):
                remedy = "divide it in the env, or set normalize: true"
                if len(seen.space.shape) == 3:
                    remedy = "if it is an image, declare Box(0, 255, shape, np.uint8), and it is scaled for you"
                yield f"the {name} is unscaled, from {seen.lowest:g} to {seen.highest:g}; {remedy}"

    largest_reward = max(record.rewards, key=abs)
    if abs(largest_reward) > _LARGE_REWARD and not _normalizes(spec, "norm_reward"):
        yield f"the reward is unscaled, as far as {largest_reward:g}; divide it in the env, or set normalize: true"

    if isinstance(action_space, spaces.Box) and not _is_centred_and_about_1(action_space):
        yield (
            f"the actions are unscaled, in {in_one_line(action_space)}, "
            "and a new on-policy agent explores around 0 by about 1; "
            "add the env_wrapper gymnasium.wrappers.RescaleAction, with min_action: -1 and max_action: 1"
        )


def _normalizes(spec: EnvSpec, argument: str) -> bool:
    return spec.normalize is not None and bool(spec.normalize.get(argument, True))


def _is_centred_and_about_1(space: spaces.Box) -> bool:
    smallest, largest = _GOOD_ACTION_BOUNDS
    return bool(np.allclose(space.low, -space.high) and np.all((smallest <= space.high) & (space.high <= largest)))


def about_episodes(record: Playthrough, time_limit: int | None) -> Iterator[str]:
    """Episodes that never end, and rewards that give nothing to learn from."""
    if not record.episode_lengths and time_limit is None:
        yield (
            f"no episode ended in {record.n_steps:,} steps, so there would be no scores; return truncated=True after "
            "some number of steps, or set max_episode_steps in env_kwargs"
        )
    if not any(record.rewards):
        yield f"every reward of {record.n_steps:,} random steps was 0, so an agent may never find one to learn from"


def about_seeding(env: gym.Env, seed: int) -> Iterator[str]:
    """Play twice from one seed, with the same actions. Resuming and fair evaluations need the same results."""
    generators_before = _global_generator_states()
    first_time = first_steps(env, seed, _COMPARED_STEPS)
    used = [name for name, state in _global_generator_states().items() if state != generators_before[name]]
    second_time = first_steps(env, seed, _COMPARED_STEPS)

    for index, (first, second) in enumerate(zip(first_time, second_time, strict=True)):
        if not _are_alike(first, second):
            place = "first observations" if index == 0 else f"results at step {index}"
            cause = "it may have a generator of its own, or keep state over a reset"
            if used:
                cause = f"it draws from {' and '.join(used)}"
            yield (
                f"the env has unseeded randomness: the same seed and actions gave two different {place}, and {cause}; "
                "call super().reset(seed=seed), and draw from self.np_random"
            )
            return


def _global_generator_states() -> dict[str, object]:
    return {"np.random": repr(np.random.get_state()), "Python's random": random.getstate()}


def _are_alike(first: Step, second: Step) -> bool:
    return env_checker.data_equivalence(tuple(first), tuple(second))


def from_other_checkers(env: gym.Env) -> Iterator[str]:
    """The first objection of SB3's checker or else Gymnasium's, which are stricter about types than training is."""
    env = _KeepToMask(env)
    # SB3's comes first since it names the key and the cause, where Gymnasium's says only "not within the space".
    checkers = {
        "SB3": lambda: sb3_env_checker.check_env(env, warn=False),
        "Gymnasium": lambda: env_checker.check_env(env, skip_render_check=True, skip_close_check=True),
    }
    for library, check in checkers.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # Their advice on scales goes by the bounds alone.
                check()
        except Exception as error:
            yield f"{library}'s own checker objects: {describe(error).removeprefix('AssertionError: ')}"
            return


class _KeepToMask(gym.Wrapper):
    """Takes an allowed action in place of the given one, since those checkers know no masks."""

    _info: Info

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        observation, self._info = self.env.reset(seed=seed, options=options)
        return observation, self._info

    def step(self, action: Any) -> StepResult:
        mask = present_mask(self.env, self._info)
        if mask is not None:
            action = MaskLayout(self.action_space).sample(mask, np.random.default_rng(0))
        observation, reward, terminated, truncated, self._info = self.env.step(action)
        # The Monitor's entry has the time of day, which would look like unseeded randomness.
        own_info = {key: value for key, value in self._info.items() if key != "episode"}
        return observation, reward, terminated, truncated, own_info
