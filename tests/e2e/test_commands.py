"""The commands as a user starts them: what they import, what a terminal shows, and an installed wheel."""

import os
import pty
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from processes import Process

ROOT = Path(__file__).parents[2]
SMALL = ["-params", "n_envs:2", "n_steps:32", "batch_size:64", "n_epochs:1"]
LIST_IMPORTS = ["-X", "importtime"]


def imported_modules(done):
    """Read the stderr of `python -X importtime`, whose lines end with "| module"."""
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def imported_packages(done):
    return {module.split(".")[0] for module in imported_modules(done)}


@pytest.mark.parametrize(
    "start",
    [["-m", "rl_zoo.train"], ["-m", "rl_zoo.enjoy"], ["-m", "rl_zoo", "evaluate"], [ROOT / "train.py"]],
    ids=["train", "enjoy", "evaluate", "train.py"],
)
def test_help_imports_no_heavy_library(start, python):
    done = python(*LIST_IMPORTS, *start, "--help")
    assert "--env-kwargs" in done.stdout
    assert "rl_zoo" in imported_packages(done)
    assert imported_packages(done).isdisjoint({"torch", "gymnasium", "hydra"})


@pytest.fixture(scope="module")
def alien(in_new_folder, python):
    """The working directory and the finished process of the README's first command, on a small budget."""
    line = "-m rl_zoo.train --algo ppo --env Alien-v5 -n 128 --eval-episodes 1"
    with in_new_folder() as folder:
        return folder, python(*LIST_IMPORTS, *line.split(), *SMALL)


def test_alien_trains_on_the_fast_core(alien):
    _, training = alien
    assert "fast PPO core" in training.stdout


def test_alien_trains_on_the_native_env(alien):
    _, training = alien
    assert "native vector env" in training.stdout


def test_training_imports_no_library_of_another_command(alien):
    _, training = alien
    assert imported_packages(training).isdisjoint({"moviepy", "optuna", "matplotlib", "huggingface_hub"})
    assert "scipy.stats" not in training.stderr


def test_the_enjoy_script_plays_the_best_model_of_alien(alien, python):
    folder, _ = alien
    flags = "--algo ppo --env Alien-v5 -f logs --load-best --no-render -n 200"
    done = python(ROOT / "enjoy.py", *flags.split(), cwd=folder)
    assert "best_model.zip" in done.stdout
    assert "Result: " in done.stdout
    assert done.stderr == ""


USERS_MODULE = """
import gymnasium, toys

class Toy(toys.Counter):
    pass

gymnasium.register("Toy-v0", Toy, max_episode_steps=3)
"""


@pytest.mark.parametrize(("env", "flags"), [("toy:Toy-v0", ""), ("Toy-v0", "--gym-packages toy")])
def test_enjoy_finds_a_users_env_that_was_trained_in_workers(env, flags, python):
    Path("toy.py").write_text(USERS_MODULE)
    train = f"-m rl_zoo.train --env {env} {flags} --vec-env subproc -n 64 --eval-freq -1"
    python(*train.split(), *SMALL, "n_envs:1", "batch_size:32", forked=True)
    done = python("-m", "rl_zoo.enjoy", "--env", env, "-n", "6", forked=True)
    assert "mean reward 3.00" in done.stdout


def shown_on_terminal(*arguments):
    """All that Python writes to a terminal when it is started with `arguments`."""
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"}
    shown = b""
    with Process(list(arguments), env=environment, terminal=terminal) as process:
        os.close(terminal)
        # Once the process has closed the terminal, Linux raises an error where a file would just end.
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
            while chunk := stream.read(4096):
                shown += chunk
        assert process.wait() == 0, shown
    return shown.decode()


@pytest.fixture(scope="module")
def terminal_output(in_new_folder):
    with in_new_folder():
        return shown_on_terminal("-m", "rl_zoo.train", "-n", "2000", *SMALL)


def test_a_terminal_gets_a_progress_bar(terminal_output):
    assert re.search(r"2,000/2,000 +[\d,]+ steps/s +reward \d+\.\d +0:00:00 left", terminal_output)


def test_a_terminal_gets_none_of_sb3s_tables(terminal_output):
    assert "iterations" not in terminal_output


def test_a_terminal_gets_a_table_of_a_studys_trials():
    quick = "-n 64 --n-trials 1 --confirm-seeds 0 --eval-episodes 1 --no-optim-plots"
    shown = shown_on_terminal("-m", "rl_zoo.tune", *quick.split(), *SMALL)
    assert re.search(r"0 +│ complete +│ \d+\.\d\d +│ the present entry", shown)


# Each folder of the checkout that is shipped, and its place in the wheel.
SHIPPED_FOLDERS = {"rl_zoo": "rl_zoo", "hyperparams": "rl_zoo/data/hyperparams", "configs": "rl_zoo/data/configs"}


@pytest.fixture(scope="module")
def wheel(in_new_folder, python):
    """A wheel that was built from a copy of the checkout, since building leaves files behind. The copy is gone."""
    with in_new_folder() as folder:
        for name in SHIPPED_FOLDERS:
            shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, "source")
        python("-c", "from setuptools import build_meta; build_meta.build_wheel('../dist')", cwd="source")
        shutil.rmtree("source")
    (path,) = folder.glob("dist/*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.mark.parametrize(("folder", "place"), SHIPPED_FOLDERS.items(), ids=SHIPPED_FOLDERS)
def test_a_wheel_holds_every_file(folder, place, wheel):
    files = [path.relative_to(ROOT / folder) for path in (ROOT / folder).rglob("*.*")]
    expected = {f"{place}/{file}" for file in files if "__pycache__" not in file.parts}
    assert expected <= set(wheel.namelist())


def test_a_wheel_trains_away_from_the_checkout(wheel, python, tmp_path):
    site = tmp_path / "site"
    wheel.extractall(site)
    line = "-m rl_zoo train experiment=quickstart --env CartPole-v1 -n 64"
    done = python(*line.split(), *SMALL, env=os.environ | {"PYTHONPATH": str(site)})
    assert str(site / "rl_zoo/data/hyperparams/ppo.yml") in done.stdout
    assert "over 3 episodes" in done.stdout  # As the shipped experiment asks.
