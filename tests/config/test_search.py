"""Search spaces: ours, bad ones, and how a draw is fitted to the budget."""

import functools
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from rigs import SMALL

from rl_zoo.cli.train_flags import parse_tune
from rl_zoo.config import search
from rl_zoo.config.spec import Hyperparams
from rl_zoo.config.values import Decay, FrozenMap
from rl_zoo.workflows.tuning.task import Task

ALGOS_AND_ENVS = [
    *((algo, env) for algo, (env, _) in SMALL.items()),
    *((algo, "Pong-v5") for algo in ("a2c", "dqn", "ppo", "qrdqn")),
]
FIXING_TWO_KEYS = "hp.gamma=0.5 -params policy_kwargs:dict(net_arch=[3])"


@functools.cache
def task_of(line):
    """Set up the study of a `tune` command line. That resolves its space at both ends and at every choice."""
    request = parse_tune(line.split())
    return Task(request.settings, request.tuning)


def our_space(algo, env):
    line = f"--algo {algo} --env {env}"
    _, small_hyperparams = SMALL[algo]
    if "buffer_size" in small_hyperparams:
        line += " hp.buffer_size=100"
    return task_of(line).space


def hyperparams_at_the_upper_ends(task):
    drawn = {dimension.key: dimension.values[1] for dimension in task.space}
    return task.plan("CartPole-v1", drawn).spec.hp


@pytest.mark.parametrize(("algo", "env"), ALGOS_AND_ENVS)
def test_our_space_resolves_to_several_dimensions(algo, env):
    assert len(our_space(algo, env)) > 3


@pytest.mark.parametrize(("algo", "env"), ALGOS_AND_ENVS)
def test_only_atari_gets_the_space_for_atari(algo, env):
    is_atari_space = "-atari.yaml" in our_space(algo, env)[0].origin
    assert is_atari_space == (env == "Pong-v5")


@pytest.mark.parametrize(("algo", "env"), ALGOS_AND_ENVS)
def test_our_space_survives_being_saved(algo, env):
    saved = search.export_space(our_space(algo, env))
    assert search.export_space(search.parse_space(saved, "saved")) == saved


@pytest.mark.parametrize(("key", "ends"), [("n_steps", (32, 64)), ("batch_size", (32, 512)), ("n_epochs", (2, 20))])
def test_a_short_budget_narrows_the_ranges_that_would_not_fit(key, ends):
    ranges = {dimension.key: dimension.values for dimension in task_of("-n 4096").space}
    assert ranges[key] == ends


def test_what_the_command_line_sets_is_not_searched():
    searched = {dimension.key for dimension in task_of(FIXING_TWO_KEYS).space}
    assert searched.isdisjoint({"gamma", "policy_kwargs.net_arch", "policy_kwargs.activation_fn"})


def test_a_trial_keeps_what_the_command_line_sets():
    assert hyperparams_at_the_upper_ends(task_of(FIXING_TWO_KEYS)).arguments["gamma"] == 0.5


def test_a_trial_keeps_what_only_the_entry_sets():
    assert hyperparams_at_the_upper_ends(task_of(FIXING_TWO_KEYS)).n_envs == 8


def test_a_drawn_number_becomes_the_start_of_the_entrys_schedule():
    assert hyperparams_at_the_upper_ends(task_of(FIXING_TWO_KEYS)).arguments["learning_rate"] == Decay("lin", 0.003)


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


@st.composite
def on_policy_entries(draw):
    budget = draw(st.integers(1000, 10**7))
    n_envs = draw(st.integers(1, 30))
    return Hyperparams(n_timesteps=budget, n_envs=n_envs, arguments=FrozenMap({"n_steps": 2048, "batch_size": 64}))


powers_of_two = st.integers(1, 14).map(lambda exponent: 2**exponent)
on_policy_draws = st.fixed_dictionaries({"n_steps": powers_of_two, "batch_size": powers_of_two})


@given(on_policy_entries(), on_policy_draws)
def test_a_fitted_batch_is_no_larger_than_its_rollout(entry, drawn):
    fitted = search.fit_to_budget(drawn, entry, fixed=[])
    assert fitted["batch_size"] <= fitted["n_steps"] * entry.n_envs


@given(on_policy_entries(), on_policy_draws)
def test_a_fitted_run_makes_at_least_eight_updates(entry, drawn):
    fitted = search.fit_to_budget(drawn, entry, fixed=[])
    assert fitted["n_steps"] * entry.n_envs <= entry.n_timesteps / 8


@given(on_policy_entries(), on_policy_draws)
def test_a_draw_that_fits_is_left_alone(entry, drawn):
    assume(drawn["batch_size"] <= drawn["n_steps"] * entry.n_envs <= entry.n_timesteps / 8)
    assert search.fit_to_budget(drawn, entry, fixed=[]) == drawn


@given(on_policy_entries(), powers_of_two)
def test_a_fixed_count_is_never_lowered(entry, batch_size):
    assert "n_steps" not in search.fit_to_budget({"batch_size": batch_size}, entry, fixed=["n_steps"])
