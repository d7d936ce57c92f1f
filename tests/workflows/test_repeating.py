"""A run keeps its scalars, messages and code, and `--like` trains it again."""

import ast
import importlib
import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from rigs import OFF_POLICY, ON_POLICY
from stopping import record_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import weights

from rl_zoo import api
from rl_zoo.source.files import digest_of
from rl_zoo.source.modules import users_modules
from rl_zoo.source.script import used_part_of_script

SMALL = "-n 64 --eval-freq 32 --eval-episodes 1 -params n_envs:1 n_steps:32 batch_size:32 n_epochs:1"
SHOP = '''
import gymnasium as gym

class Shop(gym.Wrapper):
    """Sells."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        from shop_parts import prices
        observation, reward, *rest = self.env.step(action)
        return observation, prices.PRICE * reward, *rest

def make() -> gym.Env:
    return Shop()
'''
SCRIPT = """
import gymnasium as gym
from rl_zoo import api

GRAVITY = {gravity}
env = "not the local of make"

def make():
    env = gym.make("Pendulum-v1", g=GRAVITY, max_episode_steps=5)
    return env

if __name__ == "__main__":
    env = {seed}
    api.train("ppo", make, seed=env, n_timesteps=8, hyperparams=dict(n_steps=8, batch_size=8), eval_freq=-1)
"""


@pytest.fixture
def set_price(monkeypatch):
    """Write the module `shop_env`. Each call rewrites what it imports, as between two commands."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("shop_parts").mkdir()
    Path("shop_parts/__init__.py").touch()
    Path("shop_parts/unused.py").write_text("X = 1")
    Path("shop_env.py").write_text(SHOP)

    def write(text):
        Path("shop_parts/prices.py").write_text(text)
        for name in [name for name in sys.modules if name.startswith("shop_")]:
            del sys.modules[name]

    write("PRICE = 1")
    yield write
    write("")


def same_weights(first, second):
    return (weights(api.load_agent(first).model) == weights(api.load_agent(second).model)).all()


def test_progress_has_what_tensorboard_has_and_the_log_what_was_said(zoo):
    said = zoo(f"train {SMALL} -tb tb").out
    run = api.load_run("logs/ppo/CartPole-v1_1")
    table = run.progress().set_index("time/total_timesteps")
    events = EventAccumulator("tb/CartPole-v1/PPO_1").Reload()
    assert "train/value_loss" in events.Tags()["scalars"]
    for name in events.Tags()["scalars"]:
        logged = [(event.step, pytest.approx(event.value, rel=1e-6)) for event in events.Scalars(name)]
        assert list(table[name].dropna().items()) == logged
    messages = [line[33:] for line in (run.path / "log.txt").read_text().splitlines()]
    assert messages == [line for line in said.splitlines() if not line.startswith(("|", "-"))]
    episodes = run.episodes()
    assert list(episodes["timesteps"]) == list(episodes["length"].cumsum())


def test_work_that_is_done_again_is_logged_once(zoo):
    zoo(f"train {SMALL} -n 128 --save-freq 32 --seed 1 --verbose 0")
    run = Path("logs/ppo/CartPole-v1_1")
    before = pd.read_csv(run / "progress.csv")
    (run / "resume/state_128.zip").unlink()
    (run / "run.json").write_text(json.dumps(record_of(run) | {"status": "running"}))
    zoo("train --resume", run)
    columns = ["time/total_timesteps", "eval/mean_reward", "rollout/ep_rew_mean"]
    pd.testing.assert_frame_equal(pd.read_csv(run / "progress.csv")[columns], before[columns])
    log = (run / "log.txt").read_text()
    assert (log.count("Evaluation at 128"), log.count("Evaluation at 32"), log.count("Resuming from step 96")) == (
        1,
        1,
        1,
    )


def test_the_log_has_the_traceback_of_an_envs_error(zoo, set_price):
    set_price("PRICE = 1")
    Path("shop_env.py").write_text(SHOP.replace("prices.PRICE", "1 / (20 - self.env._elapsed_steps * 2 or 0)"))
    zoo(f"train --env shop_env:make {SMALL} --seed 1", status=1)
    assert "in step" in Path("logs/ppo/shop_env-make_1/log.txt").read_text()


def test_a_named_run_is_done_until_its_code_changes(zoo, set_price):
    command = f"train --env shop_env:make --name first --seed 1 {SMALL}"
    zoo(command)
    run = Path("logs/ppo/shop_env-make_1")
    copies = {str(path.relative_to(run / "source")) for path in (run / "source").rglob("*.py")}
    assert (
        copies == record_of(run)["source"].keys() == {"shop_env.py", "shop_parts/__init__.py", "shop_parts/prices.py"}
    )

    set_price('"""Prices."""\n\n# In euros.\nPRICE = (\n    1\n)\n')
    assert "has finished already" in zoo(command).out
    set_price("PRICE = 2")
    assert "shop_parts/prices.py has changed since" in zoo(command).err
    assert "-PRICE = 1\n+PRICE = 2" in zoo("runs diff", run, "logs/ppo/shop_env-make_2").out
    assert "shop_parts/prices.py has changed since" in zoo("evaluate --episodes 1", run).err
    assert "the code differs in shop_parts/prices.py" in zoo("train --like", run).err


def test_resuming_on_changed_code_warns_and_keeps_both_versions(zoo, set_price):
    zoo(f"train --env shop_env:make {SMALL}")
    run = Path("logs/ppo/shop_env-make_1")
    set_price("PRICE = 2")
    assert "shop_parts/prices.py has changed" in zoo("train -n 96 --resume", run).err
    assert record_of(run)["resumes"][0]["inexact_because"][0] == "shop_parts/prices.py changed"
    copies = [(run / "source" / folder / "shop_parts/prices.py").read_text() for folder in ("", "resume-1")]
    assert copies == ["PRICE = 1", "PRICE = 2"]
    assert "has changed" not in zoo("train -n 128 --resume", run).err
    assert "a budget of 64 steps until then" in zoo("train --like", run).err


def test_an_edit_that_was_not_imported_is_not_recorded(zoo, set_price):
    zoo(f"train --env shop_env:make {SMALL}")
    Path("shop_parts/prices.py").write_text("PRICE = 2")
    assert "this process goes on with the old code" in zoo(f"train --env shop_env:make {SMALL}").err
    assert Path("logs/ppo/shop_env-make_2/source/shop_parts/prices.py").read_text() == "PRICE = 1"


def test_of_a_script_only_what_the_env_uses_counts(python):
    for gravity, seed in [(9, 1), (9, 2), (2, 2)]:
        Path("study.py").write_text(SCRIPT.format(gravity=gravity, seed=seed))
        python("study.py", forked=True)
    first, other_seed, other_gravity = (record_of(run.path)["source"]["study.py"] for run in api.runs())
    assert first == other_seed != other_gravity


def test_an_edit_between_the_import_and_the_first_run_is_noticed(zoo, set_price, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("shop_parts/prices.py").write_text("PRICE = 1\nfrom shop_parts import tax")
    Path("shop_parts/tax.py").write_text("RATE = 1")
    importlib.import_module("shop_parts.tax")
    Path("shop_parts/tax.py").write_text("RATE = 100")
    assert "tax.py has changed since it was imported" in zoo(f"train --env shop_env:make {SMALL}").err
    assert not Path("logs/ppo/shop_env-make_1/source/shop_parts/tax.py").exists()


@pytest.mark.parametrize(
    "edit", ["PRICES.update(tea={})", "for key in 'ab':\n    PRICES[key] = {}", "if True:\n    PRICES['a'].b = {}"]
)
def test_a_scripts_variable_counts_with_all_that_changes_it_in_place(monkeypatch, edit):
    digests = []
    for price, seed in [(1, 1), (1, 2), (2, 2)]:
        script = Path(f"script_{price}_{seed}.py").absolute()
        script.write_text(f"PRICES = dict()\n{edit.format(price)}\ndef make(): return PRICES\ntrain(make, {seed})")
        monkeypatch.setattr(sys.modules["__main__"], "__file__", str(script), raising=False)
        digests.append(used_part_of_script(["__main__.make"]).digest)
    assert digests[0] == digests[1] != digests[2]


def test_a_cell_that_changes_a_variable_does_not_hide_the_one_that_sets_it(monkeypatch):
    def digest_after(*cells):
        monkeypatch.setattr(sys.modules["__main__"], "_ih", ["def make(): return PRICES", *cells], raising=False)
        return used_part_of_script(["__main__.make"]).digest

    cheap, dear, change = "PRICES = dict(tea=1)", "PRICES = dict(tea=2)", "PRICES.update(milk=1)"
    assert digest_after(cheap, change) != digest_after(dear, change) == digest_after(cheap, change, dear, change)


@pytest.mark.parametrize(
    "line", ["gym.register('In-v0', entry_point='shop_parts.prices:Env')", "import_module('shop_parts.prices')"]
)
def test_a_module_that_is_named_in_a_string_counts(set_price, line):
    Path("shop_env.py").write_text(f"def make():\n    {line}")
    assert "shop_parts/prices.py" in [file.name for file in users_modules(["shop_env"])]


def test_a_very_deep_piece_of_code_has_a_hash():
    first, second = (digest_of(ast.parse(f"x = {start}" + " + 1" * 800).body) for start in (1, 2))
    assert first != second


class Priced(gym.Wrapper):
    def __init__(self, prices):
        super().__init__(gym.make("CartPole-v1"))


def with_lambda(value, monkeypatch):
    return {"env": "CartPole-v1", "hyperparams": ON_POLICY | {"learning_rate": lambda _: value * 1e-4}}


def with_table(value, monkeypatch):
    return {"env": Priced, "env_kwargs": {"prices": pd.DataFrame({"tea": [1.0, value]})}}


def with_registration(value, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Priced-v0", lambda prices: Priced(prices), kwargs={"prices": value})
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return {"env": spec.id}


@pytest.mark.parametrize("settings_with", [with_lambda, with_table, with_registration])
def test_a_named_run_is_done_until_an_object_that_it_was_given_changes(settings_with, monkeypatch):
    options = {"name": "x", "seed": 1, "n_timesteps": 64, "eval_freq": 0, "hyperparams": ON_POLICY}
    first, again, other = (api.train("ppo", **options | settings_with(value, monkeypatch)) for value in (1, 1, 2))
    assert first.path == again.path != other.path


def test_the_commit_is_recorded_and_whether_the_tree_was_dirty(zoo):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    Path("notes.txt").write_text("a")
    for arguments in (["init", "-q"], ["add", "notes.txt"], ["commit", "-qm", "First"]):
        subprocess.run([*git, *arguments], check=True)
    zoo(f"train {SMALL}")
    Path("notes.txt").write_text("b")
    zoo(f"train {SMALL}")
    commit = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True, check=True).stdout.strip()
    records = [record_of(run.path) for run in api.runs()]
    assert [(record["git_commit"], record["git_dirty"]) for record in records] == [(commit, False), (commit, True)]


def test_like_repeats_one_seed_of_many_and_flags_win(zoo):
    Path("mine.yml").write_text("default: {n_timesteps: 64, n_steps: 32, batch_size: 32, normalize: true}")
    zoo("train -conf mine.yml --seeds 3 4 --name many --tags old --eval-episodes 1")
    Path("mine.yml").unlink()
    original = Path("logs/ppo/CartPole-v1_2")
    assert "warning" not in zoo("train -f again --like", original).err
    [repeat] = api.runs("again")
    assert same_weights(original, repeat)
    assert (repeat.name, repeat.tags, record_of(repeat.path)["like"]) == (None, (), str(original))

    zoo("train -f changed -params gamma:0.5 --like", original)
    differences = json.loads(zoo("runs diff --json again/ppo/CartPole-v1_1 changed/ppo/CartPole-v1_1").out)
    assert differences["settings"] == {"gamma": [0.99, 0.5], "log_folder": ["again", "changed"]}


def test_like_repeats_a_trial(zoo):
    zoo("tune -n 64 --n-trials 2 --confirm-seeds 0 --no-optim-plots --eval-episodes 1 -params n_envs:1")
    trial = Path("logs/ppo/studies/CartPole-v1/trials/1/ppo/CartPole-v1_1")
    zoo("train --like", trial)
    assert same_weights(trial, "logs/ppo/CartPole-v1_1")


def test_like_repeats_a_run_from_python_and_one_from_a_model(zoo):
    hyperparams = OFF_POLICY | {"policy_kwargs": {"net_arch": (8,)}}
    run = api.train(
        "dqn",
        "CartPole-v1",
        n_timesteps=64,
        kernels=False,
        hyperparams=hyperparams,
        callback=lambda *_: True,
        eval_freq=0,
    )
    assert "goes without it" in zoo("train --like", run.path).err
    assert same_weights(run, "logs/dqn/CartPole-v1_2")

    parent = api.train("ppo", "CartPole-v1", n_timesteps=64, hyperparams=ON_POLICY, eval_freq=0)
    child = api.train(trained_agent=parent, n_timesteps=64, eval_freq=0)
    assert same_weights(child, api.train(like=child))


def test_like_says_which_version_differs(zoo):
    zoo(f"train {SMALL}")
    run = Path("logs/ppo/CartPole-v1_1")
    record = record_of(run)
    record["versions"]["torch"] = "1.0"
    (run / "run.json").write_text(json.dumps(record))
    assert "it had torch 1.0, and this has 2" in zoo("train --like", run).err
    assert "not a run folder" in zoo("train --like logs", status=2).err


def test_the_hash_of_a_piece_of_code_is_the_same_in_every_release():
    code = "class A:\n    def f(self, x=1.5):\n        return f'{x!r} é' if x else [None, b'']\n"
    assert digest_of(ast.parse(code).body) == "43b8a2d6fecf565b"
