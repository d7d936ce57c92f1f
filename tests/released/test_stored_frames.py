"""A stopped run whose replay buffer shared its frames, in its resume state and in its `replay_buffer.pkl`."""

import numpy as np
import pytest
import toys
from released import stored
from stable_baselines3.common.save_util import load_from_pkl

from rl_zoo import api

FORMAT_4 = stored.FIXTURES.with_name("format_4")


@pytest.fixture
def run():
    return stored.copy_fixture("stopped_frames", folder=FORMAT_4)["run"]


def test_it_ends_with_the_weights_of_an_unbroken_run(run):
    stored.assert_weights_as_released(api.train(resume=run).path, "stopped_frames", FORMAT_4)


def test_a_warm_start_has_the_images_that_stock_sb3_loads(run):
    spy = toys.Spy(lambda spy: np.array(spy.model.replay_buffer.next_observations))
    api.train(trained_agent=run, hyperparams={"callback": spy}, n_timesteps=8, eval_freq=-1, trust_code=True)
    stock = load_from_pkl(f"{run}/replay_buffer.pkl").next_observations
    assert stock[:, 0, -1].sum(axis=(1, 2)).tolist() == [32 * 255] * 50  # Each newest frame shows the pole.
    np.testing.assert_array_equal(spy.seen[0], stock, strict=True)
