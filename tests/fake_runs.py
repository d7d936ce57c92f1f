"""Makes up run folders, for the commands that only read them."""

from dataclasses import replace
from pathlib import Path

from rl_zoo.runs.files import claim_folder
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import Scores, write_evaluations

FINISHED_RECORD = RunRecord(
    algo="",
    env="",
    seed=0,
    core="sb3",
    device="cpu",
    num_threads=1,
    status="finished",
    timesteps=100,
    total_timesteps=100,
    settings={},
)


def fake_run(score, seed, env="CartPole-v1", algo="a2c", hp=None, options=None, root="logs", **record_changes):
    """Write the folder of a run of 100 steps, whose scores rise evenly from 0 to `score`, and return its path.

    It is evaluated every 50 steps, and ends a training episode every 10 steps and 6 seconds.
    """
    hp = hp or {}
    settings = {"hp": {"n_timesteps": 100, "gamma": 0.99, **hp}, **(options or {})}
    record = replace(FINISHED_RECORD, algo=algo, env=env, seed=seed, settings=settings, overridden=list(hp))
    record = replace(record, **{"last_mean_reward": score, **record_changes})
    folder = RunFolder.of(claim_folder(Path(root, algo), folder_name(env)), env)
    record.write(folder.record)

    evaluations = {}
    for step in range(50, record.timesteps + 1, 50):
        evaluations[step] = Scores(returns=(score * step / 100,), lengths=(1,), truncated=(False,))
    write_evaluations(folder.evaluations, evaluations)

    monitor_lines = ['#{"t_start": 0}', "r,l,t"]
    for episode in range(1, record.timesteps // 10 + 1):
        monitor_lines.append(f"{score * episode / 10},10,{6 * episode}")
    (folder.path / "0.monitor.csv").write_text("\n".join(monitor_lines) + "\n")
    return folder.path
