"""The Atari protocol says how a game is played: frame skip, sticky actions, lives, reward clipping and the frame cap.

A user can set these in three places, which overlap: the form of the env id, the arguments of SB3's `AtariWrapper`, and
`env_kwargs`. This module settles them once, so that both Atari backends play the same game.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeAlias

from gymnasium.envs.registration import EnvSpec as GymSpec
from stable_baselines3.common.atari_wrappers import AtariWrapper

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.catalog import atari_form, find_env

STANDARD_FRAME_SKIP = 4
NO_FRAME_CAP = 2**31 - 1  # ALE counts frames in a C int.

# The `env_kwargs` that the native backend can honour.
_NATIVE_KWARGS = {
    "frameskip",
    "full_action_space",
    "max_episode_steps",
    "max_num_frames_per_episode",
    "repeat_action_probability",
}

# A number of frames, or a range [low, high) from which the emulator draws one at every step.
EmulatorSkip: TypeAlias = int | tuple[int, int]


@dataclass(frozen=True)
class AtariProtocol:
    """These are the rules under which one game is played. Most fields are named after `AtariWrapper`'s arguments."""

    game: str
    emulator_skip: EmulatorSkip  # Frames in one step of the emulator.
    wrapper_skip: int  # Steps of the emulator in one step of the agent.
    sticky_actions: float  # The probability that the previous action is repeated.
    full_action_space: bool
    max_frames: int  # A game is truncated before it gets longer than this.
    noop_max: int
    screen_size: int
    terminal_on_life_loss: bool
    clip_reward: bool
    per_env_because: str | None  # The setting that rules out the native backend, if there is one.

    @property
    def is_native(self) -> bool:
        """Whether ale-py's threaded vector env can play by these rules."""
        return self.per_env_because is None

    @property
    def frame_skip(self) -> int:
        """The frames in one step of the agent, or the most there can be if the emulator's skip is random."""
        if isinstance(self.emulator_skip, int):
            return self.emulator_skip * self.wrapper_skip
        longest_skip = self.emulator_skip[1] - 1
        return longest_skip * self.wrapper_skip

    @property
    def last_frame_to_step_from(self) -> int:
        """A game that is past this frame is truncated, since one more step could take it past `max_frames`.

        ALE's own cap is not used, because it cuts a step short and leaves a stale frame.
        """
        return self.max_frames - self.frame_skip

    def summary(self) -> dict[str, object]:
        """Return the protocol as it is recorded in `run.json`."""
        summary = asdict(self)
        del summary["emulator_skip"], summary["wrapper_skip"]
        summary["frame_skip"] = self.frame_skip
        summary["native"] = self.is_native
        return summary

    def __str__(self) -> str:
        frames = str(self.frame_skip) if isinstance(self.emulator_skip, int) else f"up to {self.frame_skip}"
        action_set = "full" if self.full_action_space else "minimal"
        rewards = "clipped" if self.clip_reward else "raw"
        episode_end = "a lost life" if self.terminal_on_life_loss else "game over"
        backend = "native vector env" if self.is_native else f"stepped per env, because of {self.per_env_because}"
        return (
            f"{frames} frames a step, sticky actions {self.sticky_actions:g}, up to {self.noop_max} no-ops, "
            f"{action_set} action set, FIRE after a reset or a lost life; "
            f"training sees {rewards} rewards and ends an episode at {episode_end}; "
            f"scores are raw, of whole games capped at {self.max_frames:,} frames; {backend}"
        )


class _FrameSkips(NamedTuple):
    emulator: EmulatorSkip
    wrapper: int


def describe_protocol(spec: EnvSpec) -> str | None:
    """Return a line that tells the user how an Atari game is played, or None for any other env."""
    protocol = atari_protocol(spec)
    if protocol is not None:
        return f"Atari protocol: {protocol}"
    if not atari_form(find_env(spec.id, spec.packages)):
        return None
    if spec.wrappers:
        return "Atari protocol: as the env's own wrappers define it, since there is no AtariWrapper"
    return "Atari protocol: none. There is no AtariWrapper, so the emulator steps per env as Gymnasium defines it"


def atari_protocol(spec: EnvSpec) -> AtariProtocol | None:
    """Work out the protocol of an Atari game under `AtariWrapper`. Any other env has none."""
    gym_spec = find_env(spec.id, spec.packages)
    wrapper_kwargs = _atari_wrapper_kwargs(spec)
    if atari_form(gym_spec) is None or wrapper_kwargs is None:
        return None

    env_kwargs = {**gym_spec.kwargs, **spec.kwargs}
    skips = _frame_skips(spec, gym_spec, wrapper_kwargs)
    emulator_sticky = env_kwargs.get("repeat_action_probability", 0.25)
    wrapper_sticky = wrapper_kwargs.get("action_repeat_probability", 0.0)
    is_sticky_twice = bool(emulator_sticky and wrapper_sticky)
    return AtariProtocol(
        game=env_kwargs["game"],
        emulator_skip=skips.emulator,
        wrapper_skip=skips.wrapper,
        # A new action gets through only if neither layer repeats the old one.
        sticky_actions=1 - (1 - emulator_sticky) * (1 - wrapper_sticky),
        full_action_space=env_kwargs.get("full_action_space", False),
        max_frames=_max_frames(gym_spec, env_kwargs),
        noop_max=wrapper_kwargs.get("noop_max", 30),
        screen_size=wrapper_kwargs.get("screen_size", 84),
        terminal_on_life_loss=wrapper_kwargs.get("terminal_on_life_loss", True),
        clip_reward=wrapper_kwargs.get("clip_reward", True),
        per_env_because=_why_not_native(spec, gym_spec, skips, is_sticky_twice),
    )


def _atari_wrapper_kwargs(spec: EnvSpec) -> Mapping[str, Any] | None:
    """Return the arguments of the env's `AtariWrapper`, or None if it has no such wrapper."""
    for wrapper in spec.wrappers:
        if wrapper.target.load() is AtariWrapper:
            return wrapper.kwargs
    return None


def _frame_skips(spec: EnvSpec, gym_spec: GymSpec, wrapper_kwargs: Mapping[str, Any]) -> _FrameSkips:
    """Decide which layer skips frames. It is the wrapper alone, unless the user or an old id needs the emulator to."""
    id_skip = gym_spec.kwargs.get("frameskip", STANDARD_FRAME_SKIP)
    if spec.trained_by_zoo3:
        # RL Zoo lets both layers skip, so its agents for ALE/Pong-v5 have seen every 16th frame.
        return _FrameSkips(
            emulator=spec.kwargs.get("frameskip", id_skip),
            wrapper=wrapper_kwargs.get("frame_skip", STANDARD_FRAME_SKIP),
        )

    # Either is None if the user did not set it.
    emulator_skip = spec.kwargs.get("frameskip") or None
    wrapper_skip = wrapper_kwargs.get("frame_skip")

    if isinstance(emulator_skip, tuple):  # Only the emulator can skip at random.
        return _FrameSkips(emulator=tuple(emulator_skip), wrapper=wrapper_skip or 1)
    if atari_form(gym_spec) == "legacy" and (emulator_skip or id_skip) != 1:  # Such as Pong-v4.
        return _FrameSkips(emulator=emulator_skip or id_skip, wrapper=wrapper_skip or 1)

    if emulator_skip and emulator_skip > 1:
        if wrapper_skip and wrapper_skip > 1:  # The user asks both layers to skip.
            return _FrameSkips(emulator=emulator_skip, wrapper=wrapper_skip)
        return _FrameSkips(emulator=1, wrapper=emulator_skip)
    if wrapper_skip == 1:  # The user leaves skipping to the emulator, so the wrapper skips as the emulator would have.
        return _FrameSkips(emulator=1, wrapper=emulator_skip or id_skip)
    return _FrameSkips(emulator=1, wrapper=wrapper_skip or STANDARD_FRAME_SKIP)


def _max_frames(gym_spec: GymSpec, env_kwargs: Mapping[str, Any]) -> int:
    """Return the tighter of ALE's cap on frames and Gymnasium's cap on steps, in frames."""
    max_frames = env_kwargs.get("max_num_frames_per_episode") or NO_FRAME_CAP
    max_steps = env_kwargs.get("max_episode_steps") or 0
    if max_steps <= 0 or atari_form(gym_spec) == "legacy":
        return max_frames
    # Gymnasium counts the steps of the id as it is registered, whatever is skipped here.
    id_skip = gym_spec.kwargs.get("frameskip", STANDARD_FRAME_SKIP)
    return min(max_frames, max_steps * id_skip)


def _why_not_native(spec: EnvSpec, gym_spec: GymSpec, skips: _FrameSkips, is_sticky_twice: bool) -> str | None:
    """Name the first setting that the native backend cannot honour, in words that follow "because of"."""
    if spec.trained_by_zoo3:
        return "how RL Zoo trained it"
    if atari_form(gym_spec) == "legacy":
        return "this form of id"
    for wrapper in spec.wrappers:
        if wrapper.target.load() is not AtariWrapper:
            return str(wrapper.target)
    for name in spec.kwargs:
        if name not in _NATIVE_KWARGS:
            return f"env_kwargs.{name}"
    if spec.monitor_kwargs:
        return "monitor_kwargs"
    if skips.emulator != 1:
        return "frames skipped by the emulator too"
    if is_sticky_twice:
        return "sticky actions set twice"
    return None
