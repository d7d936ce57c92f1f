import numpy as np
import pytest
from rigs import noise_env
from stable_baselines3.common.vec_env import VecNormalize

from rl_zoo.compute.kernels.normalize import make_step_function


@pytest.mark.parametrize(
    "options", [{}, {"norm_obs": False}, {"norm_reward": False}, {"clip_obs": 1, "clip_reward": 0.5}]
)
@pytest.mark.parametrize("n_envs", [1, 3])
def test_a_step_equals_sb3s(options, n_envs):
    ours = VecNormalize(noise_env(n_envs=n_envs), gamma=0.9, **options)
    theirs = VecNormalize(noise_env(n_envs=n_envs), gamma=0.9, **options)
    ours.reset()
    theirs.reset()
    step = make_step_function(ours)
    assert step != ours.step
    actions = np.ones(n_envs, int)

    for index in range(60):
        ours.training = theirs.training = index < 50
        *arrays, infos = step(actions)
        *expected_arrays, expected_infos = theirs.step(actions)
        for array, expected in zip(arrays, expected_arrays, strict=True):
            np.testing.assert_allclose(array, expected, rtol=1e-6, strict=True)
        for info, expected in zip(infos, expected_infos, strict=True):
            np.testing.assert_allclose(info.get("terminal_observation", 0), expected.get("terminal_observation", 0))
        np.testing.assert_array_equal(ours.get_original_obs(), theirs.get_original_obs())
    assert vars(ours.ret_rms) == pytest.approx(vars(theirs.ret_rms))
