"""An agent includes its wrappers' state: in evaluation, in model files and in resume state."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import toys
from rigs import OFF_POLICY, SMALL, outcome_of, rewrite
from stopping import OPTIONS, SMALL_PPO, broken_run, record_of, with_mishap

from rl_zoo import api
from rl_zoo.errors import TrainingError

NORMALIZE_OBSERVATION = "gymnasium.wrappers.NormalizeObservation"
NORMALIZE_REWARD = "gymnasium.wrappers.NormalizeReward"
QUICK = {"n_timesteps": 64, "seed": 0, "eval_episodes": 1, "verbose": 0}


def wrapped_in(*wrappers, **more):
    return SMALL_PPO | {"env_wrapper": list(wrappers)} | more


def first_episodes(agent, n_envs=1):
    """What the last env shows in two episodes of `Counter-v0`, whose raw observations are 0 to 4 in each."""
    env = agent.make_env(n_envs)
    observations = [env.reset()] + [env.step(np.zeros(n_envs, int))[0] for _ in range(9)]
    return np.array(observations)[:, -1, 0].reshape(2, 5)


# In 32 steps, an env of `Counter-v0` shows six whole episodes, last observation included, and the start of another.
SEEN_IN_TRAINING = np.array([0, 1, 2, 3, 4, 5] * 6 + [0, 1, 2])


class TestGymnasiumsNormalizer:
    EXPECTED = (np.arange(5) - SEEN_IN_TRAINING.mean()) / SEEN_IN_TRAINING.std()

    @pytest.fixture(scope="class")
    @staticmethod
    def run(in_new_folder):
        with in_new_folder() as folder:
            return api.train(
                "ppo", "Counter-v0", hyperparams=wrapped_in(NORMALIZE_OBSERVATION), log_folder=folder, **QUICK
            )

    def test_play_has_the_frozen_statistics_of_training(self, run):
        np.testing.assert_allclose(first_episodes(api.load_agent(run), n_envs=3), [self.EXPECTED] * 2, atol=1e-4)

    def test_a_warm_start_goes_on_from_them(self, run):
        count = toys.Spy(lambda spy: spy.training_env.get_attr("obs_rms")[1].count)
        hyperparams = wrapped_in(NORMALIZE_OBSERVATION, callback=count, normalize=True)
        api.train("ppo", "Counter-v0", hyperparams=hyperparams, trained_agent=run.path / "Counter-v0.zip", **QUICK)
        assert count.seen[0] == pytest.approx(len(SEEN_IN_TRAINING) + 2, abs=1e-3)

    def test_a_model_file_without_them_still_adapts_and_says_so(self, run, capsys):
        old_file = Path(shutil.copy(run.path / "Counter-v0.zip", "old.zip"))
        rewrite(old_file, lambda members: members.pop("rl_zoo/normalization.npz"))
        first, second = first_episodes(api.load_agent(old_file))
        assert "without the state of NormalizeObservation" in capsys.readouterr().err
        assert second[0] < -1 < first[0]

    @pytest.mark.parametrize("options", [{}, {"vec_env": "subproc", "env_groups": 2}], ids=["dummy", "workers"])
    def test_evaluation_has_them(self, options, tmp_path):
        logbook = {"toy_wrappers.Logbook": {"folder": str(tmp_path)}}
        options = QUICK | options | {"eval_freq": 20, "eval_env_kwargs": {"label": "evaluation"}}
        api.train("ppo", "Counter-v0", hyperparams=wrapped_in(NORMALIZE_OBSERVATION, logbook), **options)
        last_episode = np.loadtxt("logbook.txt")[-7:-2]
        np.testing.assert_allclose(last_episode, self.EXPECTED, atol=1e-4)


class TestAUsersNormalizer:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(in_new_folder):
        with in_new_folder() as folder:
            return api.train(
                "ppo", "Counter-v0", hyperparams=wrapped_in("toy_wrappers.Centre"), log_folder=folder, **QUICK
            )

    def test_each_episode_starts_from_the_state_of_training(self, run):
        averages = [np.mean([*SEEN_IN_TRAINING, *range(count + 1)]) for count in range(5)]
        np.testing.assert_allclose(first_episodes(api.load_agent(run)), [np.arange(5) - averages] * 2, atol=1e-5)

    def test_one_that_builds_its_state_late_gets_it_too(self, run):
        lazy_run = api.train("ppo", "Counter-v0", hyperparams=wrapped_in("toy_wrappers.LazyCentre"), **QUICK)
        expected = first_episodes(api.load_agent(run))
        np.testing.assert_allclose(first_episodes(api.load_agent(lazy_run)), expected, atol=1e-5)

    def test_its_settings_are_left_to_play(self, run):
        agent = api.load_agent(run, hyperparams={"env_wrapper": {"toy_wrappers.Centre": {"scale": 2.0}}})
        np.testing.assert_allclose(first_episodes(agent), 2 * first_episodes(api.load_agent(run)))


def test_a_vector_wrapper_keeps_what_does_not_depend_on_the_number_of_envs():
    average = toys.Spy(lambda spy: spy.training_env.average.copy())
    hyperparams = SMALL_PPO | {"vec_env_wrapper": "toy_wrappers.VecCentre", "callback": average}
    env = api.load_agent(api.train("ppo", "Counter-v0", hyperparams=hyperparams, **QUICK)).make_env(n_envs=3)
    assert env.average == average.seen[-1] > 0
    assert env.steps.tolist() == [0, 0, 0]


def test_a_curriculum_goes_on_in_play():
    run = api.train("ppo", "Counter-v0", hyperparams=wrapped_in("toy_wrappers.GrowingPole"), **QUICK)
    env = api.load_agent(run).make_env()
    env.reset()
    env.reset()
    assert env.get_attr("episodes") == [7 + 2]


def test_play_names_what_the_model_file_lacks(capsys):
    run = api.train("ppo", "Counter-v0", hyperparams=wrapped_in("toy_wrappers.Curiosity"), **QUICK | {"eval_freq": -1})
    api.load_agent(run).make_env()
    assert "without the state of Curiosity.network" in capsys.readouterr().err


def test_an_agent_with_no_such_state_keeps_the_first_format():
    run = api.train("ppo", "Pendulum-v1", hyperparams=wrapped_in("rl_zoo.wrappers.HistoryWrapper"), **QUICK)
    with zipfile.ZipFile(run.path / "Pendulum-v1.zip") as archive:
        assert json.loads(archive.read("rl_zoo/agent.json"))["format"] == 1


def test_the_model_is_saved_although_a_worker_has_died(capsys):
    hyperparams = wrapped_in(NORMALIZE_OBSERVATION, env_kwargs={"fault": "die", "fault_at": 20})
    with pytest.raises(TrainingError, match="killed by SIGKILL"):
        api.train("ppo", "Counter-v0", hyperparams=hyperparams, vec_env="subproc", **QUICK | {"eval_freq": -1})
    assert "an earlier state of its env's wrappers" in capsys.readouterr().err
    assert api.load_agent("logs/ppo/Counter-v0_1").timesteps == 38


BOTH_NORMALIZERS = wrapped_in(NORMALIZE_OBSERVATION, NORMALIZE_REWARD)
USERS_WRAPPERS = [f"toy_wrappers.{name}" for name in ("GrowingPole", "Jitter", "VisitBonus", "Centre")]
EXACT_CASES = {
    "gymnasium's": ("ppo", "CartPole-v1", BOTH_NORMALIZERS, {}),
    "in groups of workers": ("ppo", "CartPole-v1", BOTH_NORMALIZERS, {"vec_env": "subproc", "env_groups": 2}),
    "the user's": ("ppo", "CartPole-v1", wrapped_in(*USERS_WRAPPERS, vec_env_wrapper="toy_wrappers.VecCentre"), {}),
    "a large table": ("ppo", "CartPole-v1", wrapped_in({"toy_wrappers.VisitBonus": {"padding": 2000}}), {}),
    "a view of the simulator": (
        "ppo",
        "HalfCheetah-v4",
        wrapped_in("toy_wrappers.GrowingMass", env_kwargs={"max_episode_steps": 20}),
        {},
    ),
    "set as training starts": ("ppo", "CartPole-v1", SMALL_PPO | {"callback": ["toy_wrappers.AnnealEntropy"]}, {}),
    "stacked for replay": ("sac", "Pendulum-v1", OFF_POLICY | {"frame_stack": 2, "normalize": True}, {}),
}


@pytest.mark.parametrize("case", EXACT_CASES)
def test_a_resumed_run_ends_as_an_unbroken_one(case):
    algo, env, hyperparams, options = EXACT_CASES[case]
    options = OPTIONS | {"n_timesteps": 256} | options
    whole = api.train(algo, env, hyperparams=hyperparams, state_interval=-1, **options)
    stopping = with_mishap(hyperparams, [100, 170])
    stopping["callback"] += hyperparams.get("callback", [])
    broken = broken_run(algo, env, stopping, **options)
    assert [entry["inexact_because"] for entry in record_of(broken.path)["resumes"]] == [[], []]
    np.testing.assert_equal(outcome_of(broken.path), outcome_of(whole.path))


ARS_IN_WORKERS = SMALL["ars"][1] | {"n_envs": 2, "env_wrapper": NORMALIZE_OBSERVATION}
INEXACT_CASES = {
    "Curiosity.network could not be restored": ("ppo", wrapped_in("toy_wrappers.Curiosity")),
    "TrainsANetwork.network could not be restored": ("ppo", SMALL_PPO | {"callback": ["toy_wrappers.TrainsANetwork"]}),
    "the env's wrappers gave other rewards when its episode was replayed": (
        "ppo",
        wrapped_in("toy_wrappers.hidden_bonus"),
    ),
    "the state of NormalizeObservation in ARS's workers is not saved": ("ars", ARS_IN_WORKERS),
}


@pytest.mark.parametrize("reason", INEXACT_CASES)
def test_what_cannot_be_restored_is_named(reason, capsys):
    algo, hyperparams = INEXACT_CASES[reason]
    stopping = with_mishap(hyperparams, [30])
    stopping["callback"] += hyperparams.get("callback", [])
    run = broken_run(algo, "Counter-v0", stopping, n_timesteps=128, eval_freq=-1, verbose=0, gym_packages=["toys"])
    assert record_of(run.path)["resumes"][0]["inexact_because"] == [reason]
    assert reason in capsys.readouterr().err
