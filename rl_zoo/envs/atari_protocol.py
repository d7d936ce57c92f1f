"""How an Atari game is played, worked out from its id, `AtariWrapper`'s arguments and `env_kwargs`."""

from dataclasses import asdict, dataclass
from typing import Any

from stable_baselines3.common.atari_wrappers import AtariWrapper

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.catalog import atari_form, find_env

_STANDARD_SKIP = 4
_NO_CAP = 2**31 - 1
_NATIVE_KWARGS = {
    "frameskip",
    "full_action_space",
    "max_episode_steps",
    "max_num_frames_per_episode",
    "repeat_action_probability",
}


@dataclass(frozen=True)
class AtariProtocol:
    game: str
    emulator_skip: Any
    wrapper_skip: int
    sticky_actions: float
    full_action_space: bool
    max_frames: int
    noop_max: int
    screen_size: int
    terminal_on_life_loss: bool
    clip_reward: bool
    per_env_because: str | None

    @property
    def frame_skip(self) -> int:
        """Frames a step; the most there can be, where the emulator draws its skip at random."""
        skip = self.emulator_skip
        return (skip if isinstance(skip, int) else skip[1] - 1) * self.wrapper_skip

    def is_capped(self, episode_frames: Any) -> Any:
        """Whether another step would pass the cap. ALE's own cap cuts a step short and leaves a stale frame."""
        return episode_frames > self.max_frames - self.frame_skip

    def summary(self) -> dict[str, Any]:
        """For `run.json`."""
        values = {name: value for name, value in asdict(self).items() if not name.endswith("_skip")}
        return {**values, "frame_skip": self.frame_skip, "native": self.per_env_because is None}

    def __str__(self) -> str:
        frames = f"{'' if isinstance(self.emulator_skip, int) else 'up to '}{self.frame_skip}"
        return (
            f"{frames} frames a step, sticky actions {self.sticky_actions:g}, up to {self.noop_max} no-ops, "
            f"{'full' if self.full_action_space else 'minimal'} action set, FIRE after a reset or a lost life; "
            f"training sees {'clipped' if self.clip_reward else 'raw'} rewards and ends an episode at "
            f"{'a lost life' if self.terminal_on_life_loss else 'game over'}; scores are raw, of whole games "
            f"capped at {self.max_frames:,} frames; "
            + (f"stepped per env, because of {self.per_env_because}" if self.per_env_because else "native vector env")
        )


def describe_protocol(spec: EnvSpec) -> str | None:
    if protocol := atari_protocol(spec):
        return f"Atari protocol: {protocol}"
    if atari_form(find_env(spec.id, spec.packages)):
        return "Atari protocol: none. There is no AtariWrapper, so the emulator steps per env as Gymnasium defines it"
    return None


def atari_protocol(spec: EnvSpec) -> AtariProtocol | None:
    """None unless the env is an Atari game under `AtariWrapper`."""
    gym_spec = find_env(spec.id, spec.packages)
    form = atari_form(gym_spec)
    wrapper = next((item.kwargs for item in spec.wrappers if item.target.load() is AtariWrapper), None)
    if form is None or wrapper is None:
        return None
    kwargs = {**gym_spec.kwargs, **spec.kwargs}
    id_skip = gym_spec.kwargs.get("frameskip", _STANDARD_SKIP)
    emulator_skip, wrapper_skip = _skips(
        id_skip, spec.kwargs.get("frameskip"), wrapper.get("frame_skip"), form == "legacy"
    )
    if spec.trained_by_zoo3:
        emulator_skip, wrapper_skip = kwargs.get("frameskip", id_skip), wrapper.get("frame_skip", _STANDARD_SKIP)
    emulator_sticky = kwargs.get("repeat_action_probability", 0.25)
    wrapper_sticky = wrapper.get("action_repeat_probability", 0.0)
    max_frames = kwargs.get("max_num_frames_per_episode") or _NO_CAP
    if (kwargs.get("max_episode_steps") or 0) > 0 and form != "legacy":
        # Gymnasium counts the steps of the id as it is registered.
        max_frames = min(max_frames, kwargs["max_episode_steps"] * id_skip)

    obstacles = [
        *(["how RL Zoo trained it"] if spec.trained_by_zoo3 else []),
        *(["this form of id"] if form == "legacy" else []),
        *(str(item.target) for item in spec.wrappers if item.target.load() is not AtariWrapper),
        *(f"env_kwargs.{name}" for name in spec.kwargs if name not in _NATIVE_KWARGS),
        *(["monitor_kwargs"] if spec.monitor_kwargs else []),
        *(["frames skipped by the emulator too"] if emulator_skip != 1 else []),
        *(["sticky actions set twice"] if emulator_sticky and wrapper_sticky else []),
    ]
    return AtariProtocol(
        game=kwargs["game"],
        emulator_skip=emulator_skip,
        wrapper_skip=wrapper_skip,
        sticky_actions=1 - (1 - emulator_sticky) * (1 - wrapper_sticky),
        full_action_space=kwargs.get("full_action_space", False),
        max_frames=max_frames,
        noop_max=wrapper.get("noop_max", 30),
        screen_size=wrapper.get("screen_size", 84),
        terminal_on_life_loss=wrapper.get("terminal_on_life_loss", True),
        clip_reward=wrapper.get("clip_reward", True),
        per_env_because=obstacles[0] if obstacles else None,
    )


def _skips(id_skip: Any, emulator: Any, wrapper: int | None, legacy: bool) -> tuple[Any, int]:
    """Frames are skipped once, by the wrapper, unless the user asks both layers to skip."""
    emulator = tuple(emulator) if isinstance(emulator, tuple) else emulator
    if isinstance(emulator, tuple) or (legacy and (emulator or id_skip) != 1):
        return emulator or id_skip, wrapper or 1
    if (emulator or 1) > 1 and (wrapper or 1) > 1:
        return emulator, wrapper or 1
    if wrapper == 1:  # "Leave skipping to the emulator."
        return 1, emulator or id_skip
    return 1, wrapper or (emulator if (emulator or 1) > 1 else _STANDARD_SKIP)
