"""The release's agents that name a class of ours by its import path, one for each module that must not move."""

import pytest
import stable_baselines3
from released import stored
from stable_baselines3.common.save_util import load_from_zip_file

from rl_zoo import api

AGENTS = ["agent_composite", "agent_impala", "agent_old_policies", "agent_retired"]


def class_path(cls):
    return f"{cls.__module__}.{cls.__name__}"


@pytest.mark.parametrize("name", AGENTS)
def test_it_acts_as_it_did(name):
    expected = stored.copy_fixture(name)
    actions = stored.first_actions(api.load_agent("agent.zip"))
    assert actions == pytest.approx(expected["actions"], abs=1e-5)


@pytest.mark.parametrize("name", AGENTS)
def test_it_trains_further(name):
    stored.copy_fixture(name)
    run = api.train(trained_agent="agent.zip", n_timesteps=32, seed=1, eval_freq=-1, verbose=0)
    assert run.timesteps == 32


# Stock SB3 unpickles a class from its stored path, so no table of renamed modules on our side could help it.


def test_stock_sb3_finds_the_impala_policy():
    model = stable_baselines3.PPO.load(stored.FIXTURES / "agent_impala/agent.zip", device="cpu")
    assert class_path(type(model.policy)) == "rl_zoo.agents.impala.ImpalaPolicy"


def test_stock_sb3_finds_the_goal_features():
    data, _, _ = load_from_zip_file(stored.FIXTURES / "agent_old_policies/agent.zip", device="cpu")
    assert class_path(data["policy_kwargs"]["features_extractor_class"]) == "rl_zoo.agents.old_policies.GoalFeatures"


def test_stock_sb3_finds_the_composite_policy():
    data, _, _ = load_from_zip_file(stored.FIXTURES / "agent_composite/agent.zip", device="cpu")
    assert class_path(data["policy_class"]) == "rl_zoo.agents.composite.CompositePolicy"
