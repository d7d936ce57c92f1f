"""This wrapper makes today's MuJoCo envs look like the retired ones that some published agents were trained on.

Agents that were trained on from those name `NoContactForces` by this module's path, so it must stay importable.
"""

import gymnasium as gym
import numpy as np

_N_CONTACT_FORCES = 84


class NoContactForces(gym.ObservationWrapper):
    """Ends each observation with zeros for the contact forces, which mujoco-py 2 always reported as 0.

    Humanoid-v4 has real forces there, which are replaced. Ant-v4 leaves them out, so it needs `append`.
    """

    def __init__(self, env: gym.Env, append: bool) -> None:
        super().__init__(env)
        assert env.observation_space.shape is not None
        self._n_other_values = env.observation_space.shape[0]
        if not append:
            self._n_other_values -= _N_CONTACT_FORCES
        shape = (self._n_other_values + _N_CONTACT_FORCES,)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float64)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.pad(observation[: self._n_other_values], (0, _N_CONTACT_FORCES))
