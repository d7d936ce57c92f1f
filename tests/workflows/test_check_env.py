"""`check_env` finds each mistake that an env's author can make, and nothing in a sound env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rl_zoo import api


class Sound(gym.Env):
    """A good env of ten steps, until `flaw` names a mistake for it to make."""

    def __init__(self, flaw: str = ""):
        self.flaw = flaw
        self.observation_space = spaces.Box(-1000, 1000, (2,), np.int64 if flaw == "fractions" else np.float32)
        self.action_space = spaces.Box(0, 100, (1,)) if flaw == "large actions" else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=0 if self.flaw == "fixed seed" else seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        reward = {"large reward": -5000.0, "no reward": 0.0}.get(self.flaw, 1.0)
        truncated = self.count == 10 and self.flaw != "endless"
        return self.observe(), reward, False, truncated, {"cost": 2.0, "label": "text"}

    def observe(self):
        generator = np.random if self.flaw == "global generator" else self.np_random
        size = {"large observations": 500, "outside": 5000, "nan": np.nan}.get(self.flaw, 1)
        values = generator.uniform(-1, 1, 2) * size
        return values if self.flaw == "float64" else values.astype(np.float32)


class ScalarInDict(Sound):
    """One key has a bare number, where its space asks for an array of one."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(position=self.observation_space, level=spaces.Box(0, 1, (1,)))

    def observe(self):
        return {"position": super().observe(), "level": 0.5}


def check(flaw, **options):
    return api.check_env(Sound, env_kwargs={"flaw": flaw}, steps=100, **options)


def lines_by_label(text):
    return {line[:14].strip(): line[14:] for line in text.splitlines()}


def test_a_sound_env_is_described_and_has_no_problems(capsys):
    assert check("") == []
    output = capsys.readouterr().out
    lines = lines_by_label(output)
    assert lines["Random play"] == "100 steps: 10 episodes with a mean length of 10, 10 of them truncated"
    assert lines["Random score"].startswith("10.00 +/- 0.00")
    assert lines["Metrics"] == "cost"
    assert lines["Speed"].endswith("steps/s, for one env by itself")
    fitting = set(lines["Algorithms"].split(", "))
    assert fitting == {"a2c", "ars", "crossq", "ddpg", "ppo", "ppo_lstm", "sac", "td3", "tqc", "trpo"}
    assert output.endswith("No problems found\n")


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ("large observations", "the observation is unscaled, from -4"),
        ("large actions", "the actions are unscaled, in Box(0.0, 100.0"),
        ("large reward", "the reward is unscaled, as far as -5000"),
        ("no reward", "every reward of 100 random steps was 0"),
        ("endless", "no episode ended in 100 steps"),
        ("global generator", "it draws from np.random"),
        ("fractions", "which its space's int64 would cut off"),
        ("float64", "float32, actual dtype: float64"),
        ("fixed seed", "Gymnasium's own checker objects"),
    ],
)
def test_each_mistake_gives_one_warning(flaw, words):
    [warning] = check(flaw)
    assert words in warning


def test_a_wrong_type_in_a_dict_is_named_by_its_key():
    [warning] = api.check_env(ScalarInDict, steps=100)
    assert "key=level" in warning and "numpy array" in warning


def test_settings_that_mend_a_scale_end_its_warning():
    assert check("large observations", hyperparams={"normalize": True}) == []
    [warning] = check("outside", hyperparams={"normalize": True})
    assert "outside its space" in warning


def test_what_would_stop_a_run_is_an_error(zoo):
    with pytest.raises(api.InputError, match="the observation has the value nan"):
        check("nan")
    assert "(2,)" in zoo("check_env --env toys:Misshapen-v0 --env-kwargs size:2", status=2).err


def test_state_that_outlives_a_reset_counts_as_unseeded(zoo):
    assert "keep state over a reset" in zoo("check_env --env toys:Drifting-v0 -n 50").err


@pytest.mark.parametrize("env", ["Doors-v0", "DoorsInInfo-v0", "BatchedDoorsInInfo-v0"])
def test_an_env_that_raises_on_illegal_actions_is_played_within_its_masks(zoo, env):
    lines = lines_by_label(zoo(f"check_env --env masked_toys:{env} -n 100").out)
    assert lines["Try first"].startswith("maskable_ppo")
    assert "reset_step" not in lines.get("Metrics", "")


@pytest.mark.parametrize("env", ["CartPole-v1", "Blackjack-v1"])
def test_gymnasiums_own_envs_pass(zoo, env):
    flatten = "--hyperparams env_wrapper:gymnasium.wrappers.FlattenObservation"
    assert zoo(f"check_env --env {env} -n 300 {flatten}").out.endswith("No problems found\n")
