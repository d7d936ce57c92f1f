"""Makes, with a release's own code, the files that its users have stored.

    git worktree add ../release COMMIT
    python tests/released/make_fixtures.py ../release tests/fixtures/format_1

`format_1` was made with commit 4059c9a. Never make a release's fixtures again with later code: give a later release
a folder of its own. `format_2` and the later ones each have one stopped run, made with `--only` by code that wrote
resume state of that format.

Each fixture is a user's working directory, plus `expected.json` with the command that was typed there and what the
release went on to compute. To save room, zips are compressed, databases have small pages, and files that the manual
calls dispensable are left out.
"""

import argparse
import contextlib
import csv
import io
import json
import re
import shutil
import signal
import socket
import sqlite3
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import yaml
from stable_baselines3.common.callbacks import BaseCallback

TESTS = Path(__file__).resolve().parents[1]

# These keep a run the same on a machine with more cores or a GPU.
COMMON_FLAGS = "-conf entry.yml --device cpu --num-threads 1 --eval-episodes 1 --verbose 0"

BUDGET = 128
STOP_AT = 70

# Episodes are short and out of step with the updates, so a run stops within one and has more to start afterwards.
# Learning rates are high and decay, so a wrong gradient or a wrong step count shows in the weights.
TINY = {
    "policy": "MlpPolicy",
    "n_timesteps": BUDGET,
    "learning_rate": "lin_0.01",
    "policy_kwargs": {"net_arch": [4], "activation_fn": "torch.nn.Tanh"},
    "env_kwargs": {"max_episode_steps": 13},
}
A2C = TINY | {"n_envs": 2, "n_steps": 4}
PPO = TINY | {"n_envs": 2, "n_steps": 8, "batch_size": 8, "n_epochs": 2}
# The buffer has wrapped around by the stop, so its pointer differs from its size.
OFF_POLICY = TINY | {"buffer_size": 50, "learning_starts": 16, "batch_size": 8, "train_freq": 8, "gradient_steps": 1}
SAC = OFF_POLICY | {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.3}
DQN = OFF_POLICY | {"target_update_interval": 20, "exploration_fraction": 1.0, "exploration_final_eps": 0.3}
HER = OFF_POLICY | {"policy": "MultiInputPolicy", "replay_buffer_class": "HerReplayBuffer"}
HER |= {"env_kwargs": {"max_episode_steps": 5}}
WRAPPED_PPO = PPO | {
    "normalize": True,
    "frame_stack": 2,
    "vec_env_wrapper": [{"released.user_code.CentreRewards": {"rate": 0.05}}],
    "callback": [{"released.user_code.RaiseEntropy": {"increment": 0.02}}],
}
ENV_WRAPPERS = PPO | {
    "env_wrapper": [
        "gymnasium.wrappers.NormalizeObservation",
        "gymnasium.wrappers.NormalizeReward",
        "toy_wrappers.Centre",
    ]
}
FRAMES = DQN | {"env_wrapper": ["released.user_code.DrawPole"], "frame_stack": 2, "policy_kwargs": {"net_arch": []}}

# From a fixture's name to its flags and its entry of hyperparameters.
STOPPED_RUNS = {
    "stopped_sac": ("--algo sac --env Pendulum-v1", SAC),
    "stopped_dqn": ("--algo dqn --env CartPole-v1", DQN),
    "stopped_a2c": ("--algo a2c --env CartPole-v1 --eval-freq 48", A2C),
    "stopped_her": ("--algo sac --env Bits-v0 --gym-packages toys", HER),
    "stopped_sebulba": ("--algo ppo --env CartPole-v1 --loop sebulba", PPO),
    "stopped_wrapped_ppo": ("--algo ppo --env Pendulum-v1", WRAPPED_PPO),
    "stopped_env_wrappers": ("--algo ppo --env Pendulum-v1", ENV_WRAPPERS),
    "stopped_frames": ("--algo dqn --env CartPole-v1 --save-replay-buffer", FRAMES),
}
STUDIES = {
    "study_sac": ("--algo sac --env Pendulum-v1", OFF_POLICY),
    "study_a2c": ("--algo a2c --env Pendulum-v1", A2C),
}
SEARCH_SPACE = {"learning_rate": {"float": [0.003, 0.03], "log": True}, "gamma": {"choice": [0.9, 0.99]}}

IMPALA = PPO | {
    "policy": "ImpalaPolicy",
    "policy_kwargs": {"features_extractor_kwargs": {"channels": [1, 1], "features_dim": 4}},
    "env_kwargs": {"observations": "channels_first", "actions": "box"},
    "n_envs": 1,
    "learning_rate": 1e-4,  # At a high one, every action ends up clipped to the same bound.
}
GOAL_FEATURES = HER | {
    "policy_kwargs": {"net_arch": [4], "features_extractor_class": "rl_zoo.agents.old_policies.GoalFeatures"}
}
NO_CONTACT_FORCES = PPO | {
    "policy_kwargs": {"net_arch": []},
    "env_wrapper": [{"rl_zoo.envs.retired.NoContactForces": {"append": True}}],
}
AGENTS = {
    "agent_composite": ("--algo ppo --env Noise-v0 --gym-packages toys", PPO | {"env_kwargs": {"actions": "parts"}}),
    "agent_impala": ("--algo ppo --env Noise-v0 --gym-packages toys", IMPALA),
    "agent_old_policies": ("--algo sac --env Bits-v0 --gym-packages toys", GOAL_FEATURES),
    "agent_retired": ("--algo ppo --env Pendulum-v1", NO_CONTACT_FORCES),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="a checkout of the release")
    parser.add_argument("output", type=Path, help="the folder for this release's fixtures")
    parser.add_argument("--only", choices=STOPPED_RUNS, help="make just this stopped run")
    arguments = parser.parse_args()
    output = arguments.output.resolve()
    import_release(arguments.checkout.resolve())

    for name, (flags, entry) in STOPPED_RUNS.items():
        if arguments.only in (None, name):
            with making(output / name, entry):
                make_stopped_run(flags)
    if arguments.only:
        return
    with making(output / "experiment", A2C):
        make_experiment()
    for name, (flags, entry) in STUDIES.items():
        with making(output / name, entry):
            make_study(flags)
    for name, (flags, entry) in AGENTS.items():
        with making(output / name, entry):
            make_agent(flags)
    make_surface(output / "surface.json")


def import_release(checkout):
    """The release's package and toy envs come first. This is why the functions below import late."""
    sys.path[:0] = [str(checkout), str(checkout / "tests"), str(TESTS)]
    import toys  # noqa: F401  Registers the toy envs.

    import rl_zoo

    if not Path(rl_zoo.__file__).is_relative_to(checkout):
        sys.exit(f"rl_zoo was imported from {rl_zoo.__file__}, not from {checkout}")


def zoo(line, *more, status=0):
    """Runs a command line in this process, as the tests' fixture of this name does."""
    from rl_zoo.__main__ import main

    command, *flags = [*line.split(), *map(str, more)]
    as_typed = ["python", "-m", f"rl_zoo.{command}", *flags]  # Run folders record it.
    code = 0
    with mock.patch.object(sys, "orig_argv", as_typed), contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            main([command, *flags])
        except SystemExit as stop:
            code = stop.code
    assert code == status, f"{line} ended with status {code}"
    return SimpleNamespace(out=out.getvalue())


def stop_by_signal(line, seed):
    """Runs a command, and sends SIGTERM in the run of this seed. No callback is added, so the settings stay plain."""
    on_step = BaseCallback.on_step
    is_sent = False

    def on_step_with_signal(callback):
        nonlocal is_sent
        model = callback.model
        if not is_sent and model.seed == seed and model.num_timesteps >= STOP_AT:
            is_sent = True
            signal.raise_signal(signal.SIGTERM)
        return on_step(callback)

    with mock.patch.object(BaseCallback, "on_step", on_step_with_signal):
        zoo(line, status=128 + signal.SIGTERM)


@contextlib.contextmanager
def making(fixture, entry):
    """Works in a fresh directory outside any git repository, which then becomes the fixture."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("entry.yml").write_text(yaml.safe_dump({"default": entry}, sort_keys=False))
        yield
        shutil.rmtree("scratch", ignore_errors=True)
        for path in Path().rglob("*"):
            if path.is_file():
                scrub_file(path)
        shutil.rmtree(fixture, ignore_errors=True)
        shutil.copytree(".", fixture)


def make_stopped_run(flags):
    command = f"train {flags} --seed 1 {COMMON_FLAGS}"
    zoo(f"{command} -f scratch")
    stop_by_signal(command, seed=1)
    (unbroken,) = Path("scratch").glob("*/*")
    (stopped,) = Path("logs").glob("*/*")
    keep_newest_state(stopped)
    expect_as_unbroken(command, stopped, unbroken)


def make_experiment():
    """Seed 1 has finished, seed 2 is stopped, and seed 3 has not begun."""
    command = f"train --algo a2c --env CartPole-v1 --seeds 1 2 3 --name half {COMMON_FLAGS}"
    zoo(f"{command} -f scratch")
    stop_by_signal(command, seed=2)
    shutil.rmtree("logs/a2c/CartPole-v1_1/resume")
    stopped = Path("logs/a2c/CartPole-v1_2")
    keep_newest_state(stopped)
    expect_as_unbroken(command, stopped, Path("scratch/a2c/CartPole-v1_2"))


def keep_newest_state(run):
    """With the state of step 0 at hand, a run could start again from there and still end with the right weights."""
    (run / "resume/state_0.zip").unlink()


def expect_as_unbroken(command, stopped, unbroken):
    from released import stored

    from rl_zoo import api

    record = stored.read_record(stopped)
    assert record["status"] == "interrupted"
    assert record["timesteps"] < record["total_timesteps"]
    np.save("expected_weights.npy", stored.final_weights(unbroken))
    expected = {
        "command": command,
        "run": stopped.as_posix(),
        "core": record["core"],
        "stopped_at": record["timesteps"],
        "actions": stored.first_actions(api.load_agent(stopped)),
        "counters": stored.final_counters(unbroken),
        "episode_returns": stored.episode_returns(unbroken),
        "evaluation_means": stored.evaluation_means(unbroken),
        "normalizer_moments": stored.normalizer_moments(unbroken),
    }
    write_json("expected.json", expected)


def make_study(flags):
    """Trial 0 is the entry, and trial 1 was drawn."""
    from released import stored

    Path("space.yml").write_text(yaml.safe_dump(SEARCH_SPACE))
    search_flags = "--search-space space.yml --n-evaluations 1 --confirm-seeds 0 --no-optim-plots"
    command = f"tune {flags} --seed 1 {COMMON_FLAGS} {search_flags} --n-trials 2"
    zoo(command)
    (study,) = Path("logs").glob("*/studies/*")
    (record_path,) = study.glob("trials/1/**/run.json")
    record = stored.read_json(record_path)
    np.save("expected_weights.npy", stored.final_weights(record_path.parent))
    shutil.rmtree(study / "trials")
    with (study / "trials.csv").open() as table:
        assert [row["state"] for row in csv.DictReader(table)] == ["complete", "complete"]
    expected = {
        "command": command,
        "study": study.as_posix(),
        "core": record["core"],
        "trial_command": f"train {flags} --trial-id 1 --seed {record['seed']} --device cpu --verbose 0",
    }
    write_json("expected.json", expected)


def make_agent(flags):
    """A model file on its own, which is a whole agent."""
    from released import stored

    from rl_zoo import api

    command = f"train {flags} --seed 1 {COMMON_FLAGS} --eval-freq -1"
    zoo(f"{command} -f scratch")
    (run,) = Path("scratch").glob("*/*")
    shutil.copy(stored.final_model(run), "agent.zip")
    Path("entry.yml").unlink()
    write_json("expected.json", {"command": command, "actions": stored.first_actions(api.load_agent(run))})


def make_surface(path):
    from released import surface

    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_json(path, surface.describe(zoo))


def write_json(path, data):
    Path(path).write_text(json.dumps(data, indent=1) + "\n")


def scrub_file(path):
    """Takes out what tells of the machine."""
    if path.suffix == ".zip":
        scrub_zip(path)
    elif path.suffix == ".db":
        scrub_database(path)
    elif path.suffix in (".json", ".yml", ".txt", ".csv"):
        path.write_text(scrub_text(path.read_text()))


def scrub_text(text):
    text = text.replace(f"{Path.cwd()}/", "")
    text = text.replace(f'"host": "{socket.gethostname()}"', '"host": "localhost"')
    text = re.sub(r'"pid": \d+', '"pid": 1', text)
    return re.sub(r"- OS: .*", "- OS: Linux", text)


def scrub_zip(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for name, content in members.items():
            if name.endswith((".json", ".txt")):
                content = scrub_text(content.decode()).encode()
            archive.writestr(name, content)


def scrub_database(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.create_function("scrub", 1, scrub_text)
        database.execute("UPDATE trial_user_attributes SET value_json = scrub(value_json)")
        database.execute("PRAGMA page_size = 512")
        database.execute("VACUUM")  # It also drops the overwritten text.


if __name__ == "__main__":
    main()
