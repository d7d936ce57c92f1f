"""A group's label says what sets it apart, and runs on different code are different groups."""

import pytest
from fake_runs import fake_run

from rl_zoo.config.spec import ReportSpec
from rl_zoo.workflows.reporting.results import compute_results


def results():
    return compute_results(ReportSpec())


def labels():
    return [group.label for group in results().groups]


def from_file(name, env="CartPole-v1", overridden=(), **hp):
    fake_run(1, seed=0, env=env, hp=hp, options={"conf_file": f"/configs/{name}"}, overridden=list(overridden))


def test_settings_from_files_are_named_like_those_from_flags():
    from_file("a.yml", gamma=0.9)
    from_file("b.yml", gamma=0.5, n_timesteps=60, overridden=["n_timesteps"])
    from_file("c.yml", gamma=0.5, policy_kwargs={"net_arch": [8]})
    assert labels() == [
        "a2c (gamma=0.9, n_timesteps=100, net_arch=default)",
        "a2c (gamma=0.5, n_timesteps=60, net_arch=default)",
        "a2c (gamma=0.5, n_timesteps=100, net_arch=[8])",
    ]


def test_a_file_is_described_by_how_it_differs_from_the_table():
    fake_run(1, seed=0)
    from_file("a.yml", gamma=0.9)
    assert labels() == ["a2c", "a2c (gamma=0.9)"]


def test_a_name_goes_before_settings_and_a_shared_one_gets_them_too():
    fake_run(1, seed=0)
    fake_run(1, seed=0, hp={"gamma": 0.1}, name="myopic")
    for gamma in (0.5, 0.6):
        fake_run(1, seed=0, hp={"gamma": gamma}, name="sweep")
    assert labels() == ["a2c", "a2c (myopic)", "a2c (sweep, gamma=0.5)", "a2c (sweep, gamma=0.6)"]


def test_too_many_differences_give_way_to_the_files_name():
    for name, value in (("a.yml", 1), ("b.yml", 2)):
        from_file(name, **{f"a_long_key_{index}": value for index in range(9)})
    assert labels() == ["a2c (a.yml)", "a2c (b.yml)"]


def test_too_many_differences_without_files_are_cut_to_one_that_tells():
    for value in (1, 2):
        fake_run(1, seed=0, hp={f"a_long_key_{index}": value for index in range(9)})
    assert labels() == ["a2c (a_long_key_0=1, and 8 more)", "a2c (a_long_key_0=2, and 8 more)"]


def test_two_files_with_an_entry_for_each_env_are_two_methods():
    for env, gammas in {"Acrobot-v1": (0.1, 0.2), "CartPole-v1": (0.3, 0.4)}.items():
        for name, gamma in zip(("a.yml", "b.yml"), gammas, strict=True):
            from_file(name, env, gamma=gamma)
    assert list(results().across_envs.interquartile_means) == ["a2c (a.yml)", "a2c (b.yml)"]


OLD, NEW = {"shop.py": "aaaaaaaa"}, {"shop.py": "bbbbbbbb"}


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([OLD, OLD], {"a2c": 2}),
        ([OLD, {"renamed.py": "aaaaaaaa"}], {"a2c": 2}),
        ([None, OLD], {"a2c": 2}),
        ([OLD, NEW, OLD], {"a2c (shop.py=aaaaaa)": 2, "a2c (shop.py=bbbbbb)": 1}),
        ([None, OLD, NEW], {"a2c (shop.py=unknown)": 1, "a2c (shop.py=aaaaaa)": 1, "a2c (shop.py=bbbbbb)": 1}),
    ],
)
def test_runs_are_pooled_only_on_the_same_code(sources, expected):
    for seed, source in enumerate(sources):
        fake_run(1, seed, source=source)
    found = results()
    assert {group.label: group.runs for group in found.groups} == expected
    assert ("shop.py" in dict(found.comparison.notes)) == (len(expected) > 1)


def test_a_run_whose_code_changed_on_the_way_is_like_neither():
    fake_run(1, seed=1, source=NEW)
    fake_run(1, seed=2, source=OLD, resumes=[{"source": NEW}])
    assert labels() == ["a2c (shop.py=bbbbbb)", "a2c (shop.py=aaaaaa+bbbbbb)"]


def test_a_change_of_code_shows_beside_a_change_of_settings_but_a_new_wrappers_file_does_not():
    fake_run(1, seed=0, source=OLD)
    fake_run(1, seed=0, source=NEW | {"wrapper.py": "cccccccc"}, hp={"gamma": 0.5})
    assert labels() == ["a2c (shop.py=aaaaaa)", "a2c (gamma=0.5, shop.py=bbbbbb)"]
