"""DQN on a CPU for a Q-network that reads images through the Nature CNN.

The layers after the CNN are its *head*, which the MLP kernels compute, with the CNN's features for observations.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer

from rl_zoo.algorithms.dqn.kernels import DqnKernels, Job, head_gradient
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout
from rl_zoo.algorithms.off_policy.kernels.networks import KernelPolicy
from rl_zoo.algorithms.off_policy.update import Batch, Update
from rl_zoo.compute.kernels.optimizers import optimizer_step, squared_norm
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS
from rl_zoo.compute.kernels.replay_cnn import ActingCnn, ReplayCnn
from rl_zoo.compute.kernels.thread_pool import ThreadPool, split_evenly
from rl_zoo.compute.torch_threads import usable_threads

# With fewer images each, threads would spend more time on meeting than on computing.
_IMAGES_WORTH_A_THREAD = 4


class DqnCnnKernels(DqnKernels):
    """A step takes milliseconds, so Python hands out its phases to threads that sleep in between."""

    head_kernel: ClassVar[Callable[[Job], float]] = head_gradient
    job: Job

    def __init__(self, update: Update[stable_baselines3.DQN], layouts: Sequence[Layout], batch_size: int) -> None:
        super().__init__(update, layouts, batch_size)
        (layout,) = layouts
        assert layout.cnn is not None and layout.target_cnn is not None
        self._pool = ThreadPool(min(usable_threads(), max(batch_size // _IMAGES_WORTH_A_THREAD, 1)))
        # The two networks go forward side by side, each on half of the threads.
        self._half_pools = [ThreadPool(max(self._pool.count // 2, 1)) for _ in range(2)]
        self._cnn = ReplayCnn(layout.cnn, batch_size, self._half_pools[0], backward_pool=self._pool)
        self._target_cnn = ReplayCnn(layout.target_cnn, batch_size, self._half_pools[1])

        state = self.job.q_network.state
        features_of = ActingCnn(layout.cnn, self._pool).features
        self._policy = KernelPolicy(layout, state[WEIGHTS], self.choose_actions, features_of)
        n_head_weights = sum(weight.numel() for weight in layout.members[0].parameters)
        self._head_gradient = state[GRADIENT, :n_head_weights]
        self._feature_grads = self.job.q_network.activation_grads[0, 0, : layout.cnn.features_dim, :batch_size]
        self._column_slices = split_evenly(state.shape[1], self._pool.count)

    @classmethod
    def copy_of_policy(cls, layouts: Sequence[Layout]) -> KernelPolicy:
        (layout,) = layouts
        assert layout.cnn is not None
        head = torch.cat([weight.detach().flatten() for weight in layout.members[0].parameters])
        cnn = ActingCnn(copy.deepcopy(layout.cnn), ThreadPool(1))
        return KernelPolicy(layout, head.numpy(), cls.choose_actions, cnn.features)

    def cut_batch(self, batch_size: int) -> np.ndarray:
        """The head is too small a part of the work to be divided."""
        return np.array([0, batch_size])

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        total_loss = 0.0
        for step in range(gradient_steps):
            self._compute_features(self._sample())
            self.prepare(step, n_steps=1)
            total_loss += type(self).head_kernel(self.job)
            squared_grad_norm = squared_norm(self._head_gradient) + self._cnn.backward(self._feature_grads)
            self._pool.run(partial(self._step_weights, squared_grad_norm))
            self.model._n_updates += 1
        return {"loss": total_loss / gradient_steps}

    def close(self) -> None:
        super().close()
        for pool in (self._pool, *self._half_pools):
            pool.close()

    def _sample(self) -> Batch:
        model = self.model
        buffer = model.replay_buffer
        assert buffer is not None
        if type(buffer) in (ReplayBuffer, NStepReplayBuffer):
            # These gather fresh arrays, which SB3 would copy again, on threads of torch's that then spin on our cores.
            buffer = copy.copy(buffer)
            vars(buffer).setdefault("to_torch", torch.as_tensor)
        return Batch.of(buffer.sample(self.batch_size, env=model.get_vec_normalize_env()), model.gamma)

    def _compute_features(self, batch: Batch) -> None:
        """Hand the head a batch in which the features of s are the Q-network's, and those of s' are its target's."""
        batches = self.batches
        passes = [
            partial(self._cnn.forward, np.asarray(batch.observations, np.uint8), batches.features[0]),
            partial(self._target_cnn.forward, np.asarray(batch.next_observations, np.uint8), batches.next_features[0]),
        ]
        n_threads = min(self._pool.count, len(passes))

        def go_forward(thread: int) -> None:
            for forward in passes[thread::n_threads]:
                forward()

        self._pool.run(go_forward, n_threads)
        batches.actions[0] = batch.actions.numpy()
        batches.rewards[0] = batch.rewards.numpy().ravel()
        batches.discounts[0] = batch.discounts.numpy().ravel()

    def _step_weights(self, squared_grad_norm: float, thread: int) -> None:
        q_network = self.job.q_network
        columns = self._column_slices[thread]
        optimizer_step(q_network.state, columns.start, columns.stop, q_network.optimizer[0], 1, squared_grad_norm)
