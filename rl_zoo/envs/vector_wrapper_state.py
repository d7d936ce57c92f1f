"""The state of a training env's vector wrappers, each under a name of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize, VecTransposeImage

from rl_zoo.envs.backends.groups import groups_of
from rl_zoo.envs.backends.reporting import BatchReporter, ReportingBackend
from rl_zoo.envs.batched.wrappers import BatchedFrameStack
from rl_zoo.snapshot import AttributeState, Snapshot, unsaved_attributes


class _Kind(NamedTuple):
    """A kind of wrapper. Its name, and the keys on the left of `keys`, are a stored format."""

    name: str
    wrapper_class: type
    keys: Mapping[str, str]


_NORMALIZE_KEYS = {
    "observation_moments": "obs_rms",
    "return_moments": "ret_rms",
    "running_returns": "returns",
    "raw_observations": "old_obs",
    "raw_rewards": "old_reward",
}
# The first that fits a wrapper is its kind. The last takes a user's `vec_env_wrapper`, of which all is saved.
_KINDS = (
    _Kind("normalize", VecNormalize, _NORMALIZE_KEYS),
    _Kind("frame_stack", VecFrameStack, {"stack": "stacked_obs"}),
    _Kind("batched_frame_stack", BatchedFrameStack, {"stacks": "_stacks"}),
    _Kind("transpose", VecTransposeImage, {}),
    _Kind("episode_reporter", BatchReporter, {"steps": "steps_seen"}),
    _Kind("custom", VecEnvWrapper, {}),
)

# `VecEnv` gives every wrapper these. They describe the env, or are kept by the backend.
VEC_ENV_ATTRIBUTES = (
    *("venv", "class_attributes", "num_envs", "observation_space", "action_space", "render_mode", "metadata"),
    *("reset_infos", "_seeds", "_options"),
)


class VectorWrapperStates:
    """Saves and restores the wrappers of `env`. Make it before the env has been used."""

    def __init__(self, env: VecEnv) -> None:
        self._wrappers: dict[str, tuple[VecEnvWrapper | BatchReporter, AttributeState]] = {}
        counts: Counter[str] = Counter()
        for wrapper in _wrappers_of(env):
            kind = next(kind for kind in _KINDS if isinstance(wrapper, kind.wrapper_class))
            counts[kind.name] += 1  # Each group of envs has its own frame stack, for example.
            name = f"{kind.name} {counts[kind.name]}"
            self._wrappers[name] = (wrapper, AttributeState(wrapper, kind.keys, VEC_ENV_ATTRIBUTES))

    @property
    def names(self) -> list[str]:
        """Such as "frame_stack 1", group by group, and from the outermost wrapper inwards."""
        return list(self._wrappers)

    def capture(self) -> dict[str, Snapshot]:
        return {name: state.capture(wrapper) for name, (wrapper, state) in self._wrappers.items()}

    def unsaved(self) -> list[str]:
        """What `capture` has to leave out, such as "MyWrapper.network"."""
        return [
            f"{type(wrapper).__name__}.{attribute}"
            for wrapper, _ in self._wrappers.values()
            for attribute in unsaved_attributes(wrapper, without=VEC_ENV_ATTRIBUTES)
        ]

    def restore(self, snapshots: Mapping[str, Snapshot]) -> list[str]:
        """Put back what `capture` gave, and return the names of the attributes for which that was not possible."""
        left_out = []
        for name, (wrapper, state) in self._wrappers.items():
            for attribute in state.restore(wrapper, snapshots[name]):
                left_out.append(f"{type(wrapper).__name__}.{attribute}")
        return left_out


def _wrappers_of(env: VecEnv) -> Iterator[VecEnvWrapper | BatchReporter]:
    for layer in groups_of(env):
        while isinstance(layer, VecEnvWrapper):
            yield layer
            layer = layer.venv
        if isinstance(layer, ReportingBackend):
            yield layer.reporter
