"""An env that was never registered: a class or a factory, in a file, in a module or in a notebook."""

import json
import shutil
import sys
import zipfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
import toys

from rl_zoo import api
from rl_zoo.envs import factory
from rl_zoo.envs.creators import name_of_creator

SHOP = """
import gymnasium as gym
import numpy as np
from {neighbour} import PAY

class Shop(gym.Env):
    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, days: int = 3):
        self.days = days

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        self.day += 1
        return np.full(1, self.day, np.float32), PAY, self.day == self.days, False, {{}}

def make_shop(days=4):
    return Shop(days)

def make_typed_shop() -> gym.Env:
    return Shop(5)

class NoEnv:
    pass

made = Shop()
gym.register("Shop-v0", Shop, kwargs={{"days": 6}})
"""
QUICK = "-n 16 -params n_steps:8 batch_size:8 n_epochs:1 --eval-episodes 1 --seed 0"
QUICK_OPTIONS = {"n_timesteps": 16, "hyperparams": {"n_steps": 8, "batch_size": 8}, "seed": 0, "verbose": 0}


def write_shop(folder, is_package=False):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "shop.py").write_text(SHOP.format(neighbour=".prices" if is_package else "prices"))
    (folder / "prices.py").write_text("PAY = 2.0")
    if is_package:
        (folder / "__init__.py").touch()


@pytest.fixture
def new_process():
    """Call it to forget the shop, as a new command would not know it."""
    path = list(sys.path)

    def forget():
        sys.path[:] = path
        factory._ids_made.clear()
        gym.registry.pop("Shop-v0", None)
        for name in ("shop", "prices", "envs", "envs.shop", "envs.prices"):
            sys.modules.pop(name, None)

    yield forget
    forget()


def score(zoo, *arguments):
    return json.loads(zoo("evaluate --json --episodes 1", *arguments).out)["mean_reward"]


@pytest.mark.parametrize(
    ("env", "is_package", "folder", "expected"),
    [
        ("envs/shop.py:Shop", False, "shop-Shop_1", 6),
        ("./envs/shop.py:Shop", True, "envs.shop-Shop_1", 6),
        ("envs.shop:Shop", True, "envs.shop-Shop_1", 6),
        ("envs/shop.py:make_typed_shop", False, "shop-make_typed_shop_1", 10),
        ("envs/shop.py:Shop-v0", False, "shop-Shop-v0_1", 12),
    ],
)
def test_an_env_trains_resumes_and_plays_without_registration(zoo, new_process, env, is_package, folder, expected):
    write_shop("envs", is_package)
    zoo(f"train --env {env} {QUICK}")
    run = Path("logs/ppo", folder)
    for arguments in (["--env", env, "-n", 24], [run, "-n", 32]):
        new_process()
        zoo("train --resume", *arguments)
    assert json.loads((run / "run.json").read_text())["timesteps"] == 32
    for arguments in ([run], ["--env", env]):
        new_process()
        assert score(zoo, *arguments) == expected


def test_the_constructors_arguments_are_checked_and_saved(zoo, refused, new_process):
    write_shop(".")
    assert "did you mean days?" in refused("train --env shop.py:Shop --env-kwargs day:5")
    zoo(f"train --env shop.py:Shop --env-kwargs days:5 --vec-env subproc {QUICK}")
    assert score(zoo, "logs/ppo/shop-Shop_1") == 10


def test_the_users_entry_goes_by_the_class_or_the_whole_id(spec_of, new_process):
    write_shop("envs")
    for name in ("Shop", "shop:Shop", "envs/shop.py:Shop"):
        Path("mine.yml").write_text(f"'{name}':\n  policy: MlpPolicy\n  n_timesteps: 77")
        assert spec_of("--env envs/shop.py:Shop -conf mine.yml").hp.n_timesteps == 77


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("shop.py", "as in shop.py:MyEnv"),
        ("shopp.py:Shop", "shopp.py: no such file"),
        ("shop.py:Shopp", "did you mean Shop?"),
        ("shop.py:NoEnv", "has to inherit from gymnasium.Env"),
        ("shop.py:made", "give its class, or a function"),
        ("shop.py:PAY", "is a float"),
        ("broken.py:Shop", "SyntaxError"),
        ("json.py:Shop", "the name json is taken"),
        ("shop.v2.py:Shop", "no dot before .py"),
        ("Shop-v0 --gym-packages shopp.py", "shopp.py: no such file"),
    ],
)
def test_what_is_no_env_is_refused(refused, new_process, env, message):
    write_shop(".")
    Path("broken.py").write_text("class Shop(")
    shutil.copy("shop.py", "json.py")
    shutil.copy("shop.py", "shop.v2.py")
    assert message in refused(f"train --env {env}")


def test_a_file_that_has_moved_can_be_named_again(zoo, refused, new_process):
    write_shop("old")
    zoo(f"train --env old/shop.py:Shop {QUICK}")
    Path("old").rename("new")
    new_process()
    assert "shop.py is gone; say where the env is now" in refused("evaluate logs/ppo/shop-Shop_1")
    assert score(zoo, "logs/ppo/shop-Shop_1", "--env", "new/shop.py:Shop") == 6
    new_process()
    zoo("train --resume logs/ppo/shop-Shop_1 --env new/shop.py:Shop -n 24")
    new_process()
    assert score(zoo, "logs/ppo/shop-Shop_1") == 6


def test_an_agent_names_no_file_that_its_user_could_not_import(zoo, refused, new_process, monkeypatch):
    write_shop("envs")
    zoo(f"train --env envs/shop.py:Shop {QUICK}")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    new_process()
    assert "names the file" in refused("evaluate ../logs/ppo/shop-Shop_1")
    assert "shop" not in sys.modules
    assert score(zoo, "../logs/ppo/shop-Shop_1", "--env", "../envs/shop.py:Shop") == 6


def test_an_agent_calls_no_function_that_may_be_anything(zoo, refused, new_process):
    write_shop(".")
    zoo(f"train --env shop.py:make_shop {QUICK}")
    run = Path("logs/ppo/shop-make_shop_1")
    assert score(zoo, run) == 8  # This process has seen it make an env.
    new_process()
    assert "names the function shop:make_shop" in refused("evaluate", run)
    assert score(zoo, run, "--env", "shop.py:make_shop") == 8

    Path("agent").mkdir()
    with zipfile.ZipFile(run / "best_model.zip") as old, zipfile.ZipFile("agent/model.zip", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "rl_zoo/agent.json":
                description = json.loads(content)
                description["settings"]["env"] = "os:mkdir"
                description["settings"]["hp"]["env_kwargs"] = {"path": "was-called"}
                content = json.dumps(description)
            new.writestr(name, content)
    assert "names the function os:mkdir" in refused("evaluate agent/model.zip")
    assert not Path("was-called").exists()


def test_a_study_and_its_best_trial_find_the_file(zoo, new_process):
    write_shop("envs")
    zoo(f"tune --env envs/shop.py:Shop --n-trials 1 --confirm-seeds 0 --no-optim-plots {QUICK}")
    new_process()
    zoo("train --env envs/shop.py:Shop --trial-id best")
    assert score(zoo, "logs/ppo/shop-Shop_1") == 6


def test_a_model_card_names_no_folder_of_this_machine(zoo, new_process):
    write_shop("envs")
    zoo(f"train --env envs/shop.py:Shop {QUICK}")
    zoo("push_to_hub logs/ppo/shop-Shop_1 --dry-run repo --episodes 1")
    for name in ("README.md", "args.yml"):
        assert str(Path.cwd()) not in Path("repo", name).read_text()


# From Python


def limited_counter(pay):
    return lambda: gym.wrappers.TimeLimit(toys.Counter(pay), 4)


def test_an_imported_class_is_saved_by_its_name(zoo):
    run = api.train("ppo", toys.Counter, env_kwargs={"max_episode_steps": 4}, **QUICK_OPTIONS)
    assert run.path.name == "toys-Counter_1"
    assert score(zoo, run.path) == 4


def test_a_lambda_trains_and_plays_and_can_be_given_again(zoo, refused):
    run = api.train("ppo", limited_counter(3.0), **QUICK_OPTIONS)
    assert api.evaluate(run, episodes=1).mean_reward == 12
    del gym.registry[name_of_creator(limited_counter(3.0))]
    assert "given to rl_zoo.api as an object" in refused("evaluate", run.path)
    assert api.evaluate(run, env=limited_counter(5.0), episodes=1).mean_reward == 20
    assert score(zoo, run.path, "--env", "Counter-v0") == 5


def test_factories_share_an_id_only_if_they_make_the_same_env():
    def factories():
        return [
            limited_counter(1.0),
            limited_counter(2.0),
            partial(toys.Counter, pay=1.0),
            partial(toys.Counter, pay=2.0),
            lambda: toys.Counter(pay=1.0),
            lambda: toys.Counter(bonus=1.0),
        ]

    ids = [name_of_creator(creator) for creator in factories()]
    assert len(set(ids)) == len(ids)
    assert ids == [name_of_creator(creator) for creator in factories()]


def test_an_env_that_has_been_made_is_refused():
    with pytest.raises(api.InputError, match="give its class, or a function that makes one"):
        api.train("ppo", toys.Counter())


def test_a_vector_envs_class_is_its_batched_form():
    run = api.train("ppo", "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv", **QUICK_OPTIONS)
    assert json.loads((run.path / "run.json").read_text())["vec_env"] == "native"


def test_a_lambda_reaches_the_workers_of_a_study():
    options = {"n_trials": 2, "n_jobs": 2, "confirm_seeds": 0, "no_optim_plots": True, "eval_episodes": 1}
    study = api.tune("ppo", limited_counter(3.0), **QUICK_OPTIONS, **options)
    assert (study.path / "trials.csv").read_text().count("complete,12.0") == 2
