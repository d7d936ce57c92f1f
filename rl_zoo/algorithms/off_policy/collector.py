"""Plays the policy in the envs and fills the replay buffer, with the calls to callbacks and logs that SB3 makes."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.compute.batches import ArrayBatch

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.model import OffPolicyModel


class ReplayCollector:
    """`act` is `Backend.act`."""

    def __init__(self, model: "OffPolicyModel", act: Callable[[ArrayBatch], np.ndarray]) -> None:
        self._model = model
        self._act = act
        self._has_continuous_actions = isinstance(model.action_space, spaces.Box)

    def collect(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None,
        learning_starts: int,
        log_interval: int | None,
    ) -> RolloutReturn:
        """Play for `train_freq` steps or episodes. The arguments are those of SB3's `collect_rollouts`."""
        model = self._model
        if model.policy.training:  # The kernels never turn it on, and visiting each module takes as long as a step.
            model.policy.set_training_mode(False)
        if model.use_sde:
            self._reset_sde_noise(env)
        callback.on_rollout_start()

        # SB3's callbacks look for these among the local variables of `collect_rollouts`.
        callback_locals = {
            "env": env,
            "train_freq": train_freq,
            "replay_buffer": replay_buffer,
            "action_noise": action_noise,
            "learning_starts": learning_starts,
            "continue_training": True,
        }
        n_steps = 0
        n_episodes = 0
        while should_collect_more_steps(train_freq, n_steps, n_episodes):
            if model.use_sde and model.sde_sample_freq > 0 and n_steps % model.sde_sample_freq == 0:
                self._reset_sde_noise(env)
            actions, buffer_actions = self._choose_actions(learning_starts, action_noise, env.num_envs)
            new_observations, rewards, dones, infos = env.step(actions)
            assert not isinstance(new_observations, tuple)  # SB3 takes no Tuple spaces.
            model.num_timesteps += env.num_envs
            n_steps += 1

            callback_locals.update(
                actions=actions,
                buffer_actions=buffer_actions,
                new_obs=new_observations,
                rewards=rewards,
                dones=dones,
                infos=infos,
                num_collected_steps=n_steps,
                num_collected_episodes=n_episodes,
            )
            callback.update_locals(callback_locals)
            if not callback.on_step():
                return RolloutReturn(n_steps * env.num_envs, n_episodes, continue_training=False)

            model._update_info_buffer(infos, dones)
            model._store_transition(replay_buffer, buffer_actions, new_observations, rewards, dones, infos)
            model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
            model._on_step()  # Here DQN copies its target network, and lowers its exploration rate.
            for index in dones.nonzero()[0].tolist():
                n_episodes += 1
                self._end_episode(index, env.num_envs, action_noise, log_interval)
            # What SB3's own loop over the envs leaves behind for the next step's callbacks.
            callback_locals.update(idx=env.num_envs - 1, done=dones[-1])

        callback.on_rollout_end()
        return RolloutReturn(n_steps * env.num_envs, n_episodes, continue_training=True)

    def _choose_actions(
        self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions as the env takes them, and as the buffer stores them: continuous ones scaled to [-1, 1]."""
        model = self._model
        if "_sample_action" in vars(model) or "predict" in vars(model):  # A callback has put in its own.
            return model._sample_action(learning_starts, action_noise, n_envs)

        is_warming_up = model.num_timesteps < learning_starts and not (model.use_sde and model.use_sde_at_warmup)
        if is_warming_up or model._draws_a_random_action():
            actions = np.array([model.action_space.sample() for _ in range(n_envs)])
            if self._has_continuous_actions:
                actions = model.policy.scale_action(actions)
        else:
            assert model._last_obs is not None
            actions = self._act(model._last_obs)

        if not self._has_continuous_actions:
            return actions, actions
        if action_noise is not None:
            actions = (actions + action_noise()).clip(-1, 1)
        return model.policy.unscale_action(actions), actions

    def _end_episode(self, index: int, n_envs: int, action_noise: ActionNoise | None, log_interval: int | None) -> None:
        model = self._model
        model._episode_num += 1
        if action_noise is not None:
            only_this_env = {"indices": [index]} if n_envs > 1 else {}
            action_noise.reset(**only_this_env)
        if log_interval is not None and model._episode_num % log_interval == 0:
            model.dump_logs()

    def _reset_sde_noise(self, env: VecEnv) -> None:
        self._model.actor.reset_noise(env.num_envs)  # type: ignore[operator]
