from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import SMALL

from rl_zoo.cli.train_flags import parse_tune
from rl_zoo.config import search
from rl_zoo.config.spec import Hyperparams
from rl_zoo.config.values import FrozenMap
from rl_zoo.workflows.tuning.task import Task


def task_of(line):
    request = parse_tune(line.split())
    return Task(request.settings, request.tuning)


@pytest.mark.parametrize(
    ("algo", "env"),
    [
        *((algo, env) for algo, (env, _) in SMALL.items()),
        *((algo, "Pong-v5") for algo in ("a2c", "dqn", "ppo", "qrdqn")),
    ],
)
def test_our_spaces_resolve_at_both_ends_and_every_choice(algo, env):
    task = task_of(f"--algo {algo} --env {env}" + " hp.buffer_size=100" * ("buffer_size" in SMALL[algo][1]))
    assert len(task.space) > 3 and ("atari" in task.space[0].origin) == (env == "Pong-v5")
    assert search.export_space(search.parse_space(written := search.export_space(task.space), "")) == written


def test_a_short_budget_narrows_the_ranges():
    ranges = {item.key: item.values for item in task_of("-n 4096").space}
    assert (ranges["n_steps"], ranges["batch_size"], ranges["n_epochs"]) == ((32, 64), (32, 512), (2, 20))


def test_what_the_command_line_sets_is_fixed_and_schedules_stay():
    task = task_of("hp.gamma=0.5 -params policy_kwargs:dict(net_arch=[3])")
    assert not {item.key for item in task.space} & {"gamma", "policy_kwargs.net_arch", "policy_kwargs.activation_fn"}
    hp = task.plan("CartPole-v1", {item.key: item.values[1] for item in task.space}).spec.hp
    assert (hp.arguments["gamma"], str(hp.arguments["learning_rate"]), hp.n_envs) == (0.5, "lin_0.003", 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gama: {float: [0.9, 1]}", "space.yml:2: gama: unknown setting; did you mean gamma?"),
        ("gamma: {float: [0.9, 1.1]}", "space.yml:2: gamma: must be at least 0 and at most 1"),
        ("gamma: {flaot: [0.9, 1]}", "did you mean float?"),
        ("gamma: 0.9", "space.yml:2: gamma: expected one kind of range"),
        ("gamma: {float: [1, 0.9]}", "expected [low, high]"),
        ("ent_coef: {float: [0, 1], log: true}", "needs values above 0"),
        ("n_steps: {power_of_two: [10, 64]}", "two powers of two"),
        ("policy_kwargs:\n  activation_fn: {choice: [nn.ReLU, nn.Tanh, nn.Relu]}", "space.yml:3"),
        ("n_timesteps: {int: [1, 9]}", "cannot be searched"),
    ],
)
def test_a_bad_space_is_refused(text, message, refused):
    Path("space.yml").write_text(f"n_epochs: {{int: [1, 2]}}\n{text}")
    assert message in refused("tune --search-space space.yml")


@given(st.integers(1000, 10**7), st.integers(1, 30), st.integers(1, 14), st.integers(1, 14))
def test_a_batch_fits_its_rollout_and_a_run_has_several_updates(budget, n_envs, steps, batch):
    entry = Hyperparams("MlpPolicy", budget, n_envs, arguments=FrozenMap({"n_steps": 2048, "batch_size": 64}))
    drawn = {"n_steps": 2**steps, "batch_size": 2**batch}
    fitted = search.fit_to_budget(drawn, entry, fixed=[])
    assert fitted["batch_size"] <= fitted["n_steps"] * n_envs <= budget / 8
    assert fitted == drawn or not 2**batch <= 2**steps * n_envs <= budget / 8
    assert "n_steps" not in search.fit_to_budget({"batch_size": 2**batch}, entry, fixed=["n_steps"])
