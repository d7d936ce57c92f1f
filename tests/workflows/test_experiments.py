import json
from pathlib import Path

import pytest

from rl_zoo.cli.train_flags import parse_train
from rl_zoo.config.settings import MergedSettings
from rl_zoo.workflows.experiments.jobs import plan_jobs

EXPERIMENT = """
algo: a2c
env: Counter-v0
seeds: [1, 2]
eval_episodes: 1
sweep:
  hp.env_kwargs.pay: [1, 2]
hp:
  n_timesteps: 200
  callback: [toys.Mishap: {steps: STEPS}]
"""


def records():
    return [json.loads(path.read_text()) for path in sorted(Path("logs").glob("*/*/run.json"))]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--seeds 1 2 algo=a2c", ["a2c None 1", "a2c None 2"]),
        ("-m algo=ppo,a2c --env A --seeds 3 4", ["ppo A 3", "ppo A 4", "a2c A 3", "a2c A 4"]),
        ("seed=range(2) env=ALE/Pong-v5,B -m", ["None ALE/Pong-v5 0", "None B 0", "None ALE/Pong-v5 1", "None B 1"]),
        ("experiment=classic_control --algo dqn --seed 7", ["dqn CartPole-v1 7", "dqn Acrobot-v1 7"]),
    ],
)
def test_jobs(line, expected):
    jobs = [MergedSettings(job).values for job in parse_train(line.split()).jobs]
    assert [" ".join(str(job.get(key)) for key in ("algo", "env", "seed")) for job in jobs] == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-m algo=a2c,dqn env=CartPole-v1,Pendulum-v1 hp.n_timesteps=10", "dqn needs Discrete actions"),
        ("-m hp.gamma=0.5,1.5", "at most 1"),
        ("seed=1,2", "or sweep with -m"),
        ("--seeds 1 1", "would be run twice"),
        ("--seeds 1 x", "--seeds: expected a whole number"),
        ("--seeds 1 2 --seed 3", "not both"),
        ("-m seed=range(100000)", "up to 10,000 jobs"),
        ("experiment=missing.yaml", "missing.yaml: No such file"),
        ("hydra/launcher=submitit_slrum", "submitit_slrum"),
        ("hydra/launcher=submitit_slurm hydra.launcher.partiton=a", "partiton"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(line, message, refused):
    assert message in refused(f"train {line}")


def test_one_failure_does_not_stop_the_rest(zoo):
    line = (
        "train --algo a2c --env Counter-v0 -n 80 --seeds 1 2 -m hp.env_kwargs.fault=raise,none hp.env_kwargs.fault_at=2"
    )
    outcome = zoo(line, status=1)
    assert [record["status"] for record in records()] == ["failed", "failed", "finished", "finished"]
    assert "2 of 4 runs failed" in outcome.err and "fault=raise, seed=2: RuntimeError: the simulator" in outcome.err
    assert "a2c on Counter-v0: 5.00 +/- 0.00 over 2 runs" in outcome.out


def test_a_users_experiment_goes_on_where_it_stopped(zoo):
    Path("mine.yaml").write_text(EXPERIMENT.replace("STEPS", "[50]"), encoding="utf-16")
    for finished in range(4):  # Each run is stopped once.
        assert "The same command continues" in zoo("train experiment=mine.yaml", status=143).err
        assert [record["status"] for record in records()] == ["finished"] * finished + ["interrupted"]
    out = zoo("train experiment=mine.yaml").out
    assert out.count("has finished already") == 3 and "(env_kwargs={'pay': 2}) on Counter-v0: 10.00" in out
    assert [(record["name"], len(record["resumes"])) for record in records()] == [("mine", 1)] * 4

    zoo("train experiment=mine.yaml ~hp.callback hp.gamma=0.5 hp.env_kwargs.pay=1 --seeds 1 2")
    assert len(records()) == 6


def test_a_named_run_with_a_random_seed_is_found_again(zoo):
    line = "train --algo a2c -n 40 --eval-freq -1 --name"
    outputs = [zoo(line, name).out for name in ("one", "one", "two")]
    assert ["finished already" in out for out in outputs] == [False, True, False]


def test_jobs_of_several_experiments_go_by_their_names():
    request = parse_train(["-m", "experiment=cleanrl_atari,sb3_atari", "seed=1,2"])
    assert [job.title for job in plan_jobs(request.jobs)] == [
        f"ppo on Breakout-v5, {name}, seed={seed}" for name in ("cleanrl_atari", "sb3_atari") for seed in (1, 2)
    ]


def test_auto_and_the_core_that_it_stands_for_are_two_jobs():
    request = parse_train(["-m", "algo=trpo", "core=auto,sb3", "seed=1"])
    assert [job.resolved.spec.core for job in plan_jobs(request.jobs)] == ["sb3", "sb3"]


def test_a_named_job_on_auto_does_not_take_the_run_of_the_job_beside_it(zoo):
    zoo("train --env Counter-v0 -n 16 --name cores --seed 1 -m core=sb3,auto kernels=false hp.n_steps=16")
    assert [record["core"] for record in records()] == ["sb3", "fast"]
