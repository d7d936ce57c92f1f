"""Each option of a run declares what it can change, and remembers whether the user left it to us."""

from dataclasses import fields

import pytest

from rl_zoo.cli.train_flags import parse_train
from rl_zoo.config.export import export_spec, first_difference
from rl_zoo.config.roles import roles_of
from rl_zoo.config.spec import RunSpec
from rl_zoo.workflows.training.planning import plan_run


def planned(line):
    return plan_run(parse_train(line.split()).settings)


def test_every_option_of_a_run_has_a_role():
    options = [field.name for field in fields(RunSpec) if field.name != "hp"]
    assert list(roles_of(RunSpec)) == options


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ("--env-kwargs sutton_barto_reward:true", "env_kwargs {}, not {'sutton_barto_reward': True}"),
        ("--core sb3", "core fast, not sb3"),
        ("--eval-episodes 3", "eval_episodes 5, not 3"),
        ("--no-kernels", None),
        ("--num-threads 1", None),
        ("--eval-freq 10", None),
        ("-n 10", None),
    ],
)
def test_a_settings_role_decides_whether_it_makes_another_run(flags, difference, spec_of):
    assert first_difference(export_spec(spec_of("")), export_spec(spec_of(flags))) == difference


@pytest.mark.parametrize(
    ("line", "automatic"),
    [
        ("", {"seed", "core"}),
        ("--seed -1 --core auto", {"seed", "core"}),
        ("--seed 1", {"core"}),
        ("--seed 1 --core fast", set()),
    ],
)
def test_the_options_left_to_us_are_listed_as_automatic(line, automatic):
    assert set(planned(f"{line} --n-eval-envs 1").automatic) == automatic


def test_settling_an_option_leaves_the_original_run_as_it_was():
    run = planned("--seed 1 --core fast --n-eval-envs 1")
    run.with_settled_option("device", "cpu")
    assert run.automatic == []
