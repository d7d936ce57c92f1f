"""`--vec-env workers` and `subproc` give what `dummy` gives, and fail clearly."""

import gc
import os
import random
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import wait_for
from stable_baselines3.common.monitor import Monitor

from rl_zoo.envs.backends.in_process import LeanVecEnv
from rl_zoo.envs.backends.reporting import backends_of
from rl_zoo.envs.backends.workers import Division, WorkerVecEnv
from rl_zoo.envs.factory import make_env
from rl_zoo.errors import TrainingError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, or needs workers that are forks")

N_ENVS = 5
ZEROS = np.zeros(N_ENVS, int)


def in_workers(make_one, n_cores=3):
    """Five envs. With three cores, this process has env 0, and the workers have envs 1 to 2 and 3 to 4."""
    return closing(WorkerVecEnv(make_one, Division.by_core(N_ENVS, n_cores), seed=0))


def history(env, all_actions):
    """All that an env returns, as text that shows types as well as values."""
    env.seed(7)
    results = [(env.reset(), list(env.reset_infos))]
    results += [(env.step(actions), list(env.reset_infos)) for actions in all_actions]
    with np.printoptions(floatmode="unique", threshold=sys.maxsize):
        return repr(results)


def assert_steps_as_dummy(make_one, all_actions):
    with in_workers(make_one) as env:
        assert history(env, all_actions) == history(LeanVecEnv([make_one] * N_ENVS), all_actions)


class Parts(toys.Noise):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 255, (2, 3), np.uint8)])


class Echo(gym.Env):
    """Tells in its infos what it was given, now and at the step before."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.last_action = None
        return np.zeros(1), {"seed": seed, "options": options, "draw": self.np_random.random()}

    def step(self, action):
        info = {"action": action, "last_action": self.last_action}
        self.last_action = action
        return np.array([0.1]), 0.1, False, bool(self.np_random.random() < 0.3), info


class Talker(toys.Counter):
    observation_space = spaces.Dict(word=spaces.Text(8), count=spaces.Discrete(9))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"word": "start", "count": 0}, {}

    def step(self, action):
        _, *rest = super().step(action)
        return {"word": "go" * self.count, "count": self.count}, *rest


class Helper(toys.Counter):
    def pid(self):
        return os.getpid()

    def paid(self, n_steps, *, extra=0):
        return self.pay * n_steps + extra

    def global_draws(self):
        return np.random.random(), random.random()

    def break_down(self, fault):
        self.fault = fault
        self.fault_at = self.total + 1

    def close(self):
        Path(f"closed-{os.getpid()}").touch()


@given(st.integers(1, 300), st.integers(1, 70))
@settings(derandomize=True, max_examples=50, deadline=None)
def test_envs_are_divided_evenly_and_this_process_never_has_more(n_envs, n_cores):
    division = Division.by_core(n_envs, n_cores)
    shares = [range(n_envs)[rows] for rows in division.rows]
    assert [index for share in shares for index in share] == list(range(n_envs))
    assert len(shares) == min(n_envs, n_cores)
    assert {len(share) - len(shares[0]) for share in shares} <= {0, 1}


@pytest.mark.parametrize("observations", ["box", "discrete", "dict"])
def test_observations_are_those_of_dummy(observations):
    assert_steps_as_dummy(lambda: toys.Noise(observations), [ZEROS + 1] * 8)


def test_tuple_observations_are_those_of_dummy():
    assert_steps_as_dummy(Parts, [ZEROS] * 12)


def test_actions_keep_their_type_and_shape_and_may_be_kept():
    numbers = np.random.default_rng(0).uniform(-1, 1, (N_ENVS, 2))
    as_dicts = [{"move": row} for row in numbers]
    forms = [numbers, numbers.astype(np.float32), numbers > 0, numbers[:, :1], numbers.tolist(), as_dicts, -numbers]
    assert_steps_as_dummy(Echo, forms)


def test_each_env_gets_its_own_seed_and_options():
    with in_workers(Echo) as env:
        env.seed(10)
        env.set_options([{"level": index} for index in range(N_ENVS)])
        env.reset()
        given = [(info["seed"], info["options"]["level"]) for info in env.reset_infos]
    assert given == [(10, 0), (11, 1), (12, 2), (13, 3), (14, 4)]


def test_subproc_passes_on_observations_that_are_no_numbers():
    with closing(WorkerVecEnv(Talker, Division.by_env(2, n_cores=2), seed=0)) as env:
        assert env.reset()["word"].tolist() == ["start", "start"]
        observations = env.step(ZEROS[:2])[0]
        assert env.get_attr("observation_space", 0) == [Talker.observation_space]
    assert observations["word"].tolist() == ["go", "go"]
    assert observations["count"].tolist() == [1, 1]


def test_images_come_from_every_env():
    with in_workers(lambda: toys.Lamp(render_mode="rgb_array")) as env:
        env.reset()
        assert [image.shape[-1] for image in env.get_images()] == [3] * N_ENVS
        assert env.metadata == toys.Lamp.metadata


def test_global_generators_differ_between_workers_and_repeat_between_runs():
    draws = []
    for _ in range(2):
        with in_workers(Helper) as env:
            draws.append(env.env_method("global_draws", indices=[1, 3]))
    assert draws[0] == draws[1]
    assert len(set(np.ravel(draws[0]))) == 4


class TestAskingTheEnvs:
    @pytest.fixture(scope="class")
    @staticmethod
    def env(in_new_folder):
        with in_new_folder(), in_workers(Helper) as env:
            env.reset()
            for index in range(N_ENVS):
                env.set_attr("pay", index, indices=index)
            yield env

    def test_this_process_takes_its_share(self, env):
        first, second = (process.pid for process in env.processes)
        assert env.env_method("pid") == [os.getpid(), first, first, second, second]

    def test_answers_come_in_the_order_of_the_indices(self, env):
        assert env.get_attr("pay", [4, 0, 1, -2, 4]) == [4, 0, 1, 3, 4]

    def test_a_method_gets_its_arguments(self, env):
        assert env.env_method("paid", 10, extra=1, indices=[0, 3]) == [1, 31]

    def test_a_missing_attribute_is_an_attribute_error_and_harms_nothing(self, env):
        with pytest.raises(AttributeError, match="wings"):
            env.get_attr("wings", 3)
        assert env.has_attr("pay")
        assert not env.has_attr("wings")

    def test_wrappers_are_looked_for(self, env):
        assert env.env_is_wrapped(Monitor) == [False] * N_ENVS

    def test_a_question_in_the_middle_of_a_step_leaves_its_result(self, env):
        env.step_async(ZEROS)
        assert env.get_attr("pay") == [0, 1, 2, 3, 4]
        assert env.step_wait()[1].tolist() == [0, 1, 2, 3, 4]

    def test_no_step_is_lost_as_workers_fall_asleep(self, env):
        counts = env.get_attr("total")
        for pause in np.random.default_rng(0).uniform(0.0008, 0.0012, 300):
            time.sleep(pause)
            env.step(ZEROS)
        assert env.get_attr("total") == [count + 300 for count in counts]

    @on_linux
    def test_workers_sleep_between_rollouts(self, env):
        for _ in range(10):
            env.step(ZEROS)
        stat = Path(f"/proc/{env.processes[0].pid}/stat")
        wait_for(lambda: stat.read_text().rpartition(")")[2].split()[0] == "S")


def failing_step(env, index, fault):
    env.reset()
    env.env_method("break_down", fault, indices=index)
    env.step(ZEROS)


def test_an_error_in_a_worker_says_where_it_was_raised():
    message = r"RuntimeError: the simulator crashed \(at toys.py:\d+, in a worker process\)"
    with in_workers(Helper) as env, pytest.raises(TrainingError, match=message):
        failing_step(env, 3, "raise")


@pytest.mark.parametrize("index", [0, 3], ids=["in this process", "in a worker"])
def test_the_envs_can_be_asked_after_an_error(index):
    with in_workers(Helper) as env:
        with pytest.raises(RuntimeError, match="the simulator crashed"):
            failing_step(env, index, "raise")
        assert env.get_attr("total", [0, 1, 3]) == [1, 1, 1]


def test_a_death_names_the_envs_of_the_worker():
    message = "the process of envs 3 to 4 was killed by SIGKILL"
    with in_workers(Helper) as env, pytest.raises(TrainingError, match=message):
        failing_step(env, 3, "die")


def test_a_worker_ignores_the_signals_that_stop_a_run():
    with in_workers(Helper) as env:
        env.reset()
        os.kill(env.processes[0].pid, signal.SIGINT)
        assert env.step(ZEROS)[1].tolist() == [1] * N_ENVS


def test_closing_closes_the_envs_of_every_process(tmp_path):
    with in_workers(Helper) as env:
        pids = set(env.env_method("pid"))
    assert {path.name for path in tmp_path.iterdir()} == {f"closed-{pid}" for pid in pids}
    assert not any(process.is_alive() for process in env.processes)


@on_linux
def test_the_shared_memory_has_no_name_that_could_outlive_a_kill():
    with in_workers(Helper) as env:
        env.reset()
        lines = Path(f"/proc/{env.processes[0].pid}/maps").read_text().splitlines()
    assert any(line.endswith("memfd:rl_zoo steps (deleted)") for line in lines)


@on_linux
def test_a_closed_env_leaves_no_open_file():
    def count_open_files():
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir()))

    def use_workers():
        with in_workers(Helper) as env:
            env.reset()

    use_workers()
    before = count_open_files()
    use_workers()
    assert count_open_files() == before


def test_groups_divide_the_cores(spec_of):
    spec = spec_of("--env toys:Counter-v0 --vec-env workers --env-groups 2 -params n_envs:8")
    with closing(make_env(spec.training_env, seed=0, n_threads=5)) as env:
        assert [len(backend.processes) for backend in backends_of(env)] == [2, 2]
