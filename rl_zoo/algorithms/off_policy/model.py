"""SB3's face for the off-policy core. The policy, the optimisers and the replay buffer are SB3's own."""

import io
import warnings
from abc import abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import open_path
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.core import CoreOptions
from rl_zoo.algorithms.fast_model import FastModel
from rl_zoo.algorithms.off_policy.core import OffPolicyCore
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout, NotCoveredError
from rl_zoo.algorithms.off_policy.update import Update
from rl_zoo.algorithms.replay_columns import resize_empty_buffer
from rl_zoo.algorithms.replay_frames import can_share_frames, share_frames, shares_frames, unpickle_sharing_frames
from rl_zoo.compute.optimizers import portable_optimizer_state
from rl_zoo.errors import InputError

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend


class OffPolicyModel(FastModel, OffPolicyAlgorithm):
    """Put this before an off-policy class of SB3, as in `class TD3(OffPolicyModel, stable_baselines3.TD3)`.

    The subclass has to supply `_stock_class` and `_make_update`. If it has CPU kernels, it also supplies
    `_kernel_layouts` and `_kernel_backend_class`, as `td3/model.py` does.
    """

    _methods_of_sb3s_loop: ClassVar[tuple[str, ...]] = ("train", "collect_rollouts", "predict", "_sample_action")
    _core: OffPolicyCore

    @abstractmethod
    def _make_update(self) -> Update:
        """The algorithm's gradient step."""

    def _kernel_layouts(self) -> list[Layout]:
        """A layout for each of the update's networks. Raises `NotCoveredError` if one is not as SB3 builds it."""
        raise NotCoveredError(f"{self._stock_class.__name__} has none")

    def _kernel_backend_class(self) -> type["KernelBackend"]:
        """Import it only here, since numba takes a second to import."""
        raise NotImplementedError

    def _draws_a_random_action(self) -> bool:
        """Toss the coin of epsilon-greedy exploration, in algorithms that explore that way."""
        return False

    def _make_core(self) -> OffPolicyCore:
        return OffPolicyCore(self)

    @classmethod
    def _check_core_options(cls, options: CoreOptions, learner_device_label: str = "learner_device") -> None:
        name = cls._stock_class.__name__
        if options.loop == "sebulba":
            raise InputError(f"the sebulba loop is for ppo; {name} learns from its replay buffer between env steps")
        if options.compile or options.bfloat16:
            raise InputError(f"compile and bfloat16 are for ppo and a2c, not for {name}")
        super()._check_core_options(options, learner_device_label)

    def _setup_model(self) -> None:
        """As SB3's, except that a replay buffer of images holds each frame once."""
        is_shareable = can_share_frames(self.replay_buffer_class, self.observation_space)
        if not is_shareable or self.replay_buffer is not None or self._core_obstacle(vars(self)):
            super()._setup_model()
            return
        # SB3 builds the smallest buffer, since the system may refuse even to reserve plain arrays of the full size.
        capacity = self.buffer_size
        self.buffer_size = self.n_envs
        try:
            super()._setup_model()
        finally:
            self.buffer_size = capacity
        assert self.replay_buffer is not None
        share_frames(self.replay_buffer)
        resize_empty_buffer(self.replay_buffer, capacity)

    def load_replay_buffer(self, path: str | Path | io.BufferedIOBase, truncate_last_traj: bool = True) -> None:
        """Replace the replay buffer by a pickled one, as SB3 does. If frames were shared, they are in that one too."""
        if not shares_frames(self.replay_buffer):
            super().load_replay_buffer(path, truncate_last_traj)
            return
        with ExitStack() as stack:
            file = open_path(path, "r", self.verbose, suffix="pkl")
            if file is not path:
                stack.enter_context(file)
            buffer = unpickle_sharing_frames(file)
        if not isinstance(buffer, ReplayBuffer):
            raise InputError(f"{path} holds no replay buffer")
        share_frames(buffer)
        buffer.device = self.device
        self.replay_buffer = buffer

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for `total_timesteps` steps, as SB3's `learn` does. `tb_log_name` defaults to the class's name."""
        if tb_log_name is None:
            tb_log_name = self._stock_class.__name__
        arguments = (total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
        obstacle = self._core_obstacle(vars(self))
        if obstacle:
            warnings.warn(f"training with SB3's loop, because {obstacle}", stacklevel=2)
            return super().learn(*arguments)
        with self._core.learning():
            return super().learn(*arguments)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """Play `train_freq` steps or episodes into the buffer. Outside `learn`, this is SB3's own method."""
        arguments = (env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval)
        core = self._core
        if core.collector is None:
            return super().collect_rollouts(*arguments)
        if train_freq.frequency <= 0:
            raise InputError("train_freq has to be at least 1")
        if train_freq.unit == TrainFrequencyUnit.EPISODE and env.num_envs > 1:
            raise InputError("a train_freq in episodes needs a single env")
        core.between_updates()
        return core.collector.collect(*arguments)

    def train(self, gradient_steps: int, batch_size: int | None = None) -> None:
        """Take gradient steps on batches from the buffer. Outside `learn`, this is SB3's own method."""
        core = self._core
        if core.collector is not None:
            core.train(gradient_steps, batch_size or self.batch_size)
        else:
            super().train(gradient_steps, batch_size or self.batch_size)

    def get_parameters(self) -> dict[str, dict]:
        """SB3 saves these, so they must not hold our choice of fused Adam."""
        parameters = super().get_parameters()
        for name, state in parameters.items():
            if name.endswith("optimizer"):
                parameters[name] = portable_optimizer_state(state)
        return parameters
