import json
import os
import shutil
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from rigs import OFF_POLICY, ON_POLICY, SMALL, outcome_of
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

from rl_zoo import api
from rl_zoo.algorithms.build import core_of
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.state_file import newest_whole_state, write_state
from rl_zoo.workflows.training import resume_callback, run_callback, signals

PPO = ON_POLICY | {"batch_size": 32, "n_epochs": 2, "learning_rate": "lin_0.001"}
OPTIONS = {"seed": 3, "eval_freq": 150, "eval_episodes": 1, "verbose": 0, "n_timesteps": 448}
LINE = "train --seed 1 -n 256 --eval-episodes 1 -params n_envs:2 n_steps:32 batch_size:64 n_epochs:1"
RUN = Path("logs/ppo/CartPole-v1_1")
HER = {"policy": "MultiInputPolicy", "replay_buffer_class": "HerReplayBuffer", "learning_starts": 30}

CASES = {
    **{algo: (algo, env, hyperparams, {}) for algo, (env, hyperparams) in SMALL.items()},
    "sebulba": ("ppo", "CartPole-v1", PPO, {"loop": "sebulba"}),
    "sebulba in torch": ("ppo", "Pendulum-v1", PPO, {"loop": "sebulba", "kernels": False, "env_groups": 2}),
    "ppo in torch": ("ppo", "CartPole-v1", PPO, {"kernels": False}),
    "ppo in sb3": ("ppo", "Pendulum-v1", PPO, {"core": "sb3"}),
    "mujoco": ("ppo", "HalfCheetah-v4", PPO | {"env_kwargs": {"max_episode_steps": 90}}, {}),
    "lunar lander": ("ppo", "LunarLander-v3", PPO | {"env_kwargs": {"max_episode_steps": 90}}, {}),
    "stacked in workers": ("ppo", "Pendulum-v1", PPO | {"normalize": True, "frame_stack": 3}, {"vec_env": "subproc"}),
    "images": ("ppo", "Noise-v0", PPO | {"policy": "CnnPolicy", "env_kwargs": {"observations": "image"}}, {}),
    "ars in workers": ("ars", "Pendulum-v1", SMALL["ars"][1] | {"n_envs": 2, "normalize": True}, {}),
    "dict actions": ("ppo", "Noise-v0", PPO | {"env_kwargs": {"actions": "parts"}}, {"loop": "sebulba"}),
    "her": ("sac", "Bits-v0", OFF_POLICY | HER | {"replay_buffer_kwargs": {"copy_info_dict": True}}, {}),
    "gsde and n steps": ("sac", "Pendulum-v1", OFF_POLICY | {"use_sde": True, "n_steps": 3, "n_envs": 2}, {}),
    "noise in two envs": ("ddpg", SMALL["ddpg"][0], SMALL["ddpg"][1] | {"n_envs": 2}, {}),
}


def record(path=RUN):
    return json.loads((path / "run.json").read_text())


def with_mishap(hyperparams, steps, kind="SIGTERM"):
    return hyperparams | {"callback": [{"toys.Mishap": {"steps": steps, "kind": kind}}]}


def broken_run(algo, env, hyperparams, **options):
    """Resumes until it has finished."""
    with pytest.raises((KeyboardInterrupt, RuntimeError), match=r"SIGTERM|mishap"):
        api.train(algo, env, hyperparams=hyperparams, **options)
    with suppress(KeyboardInterrupt):
        return api.train(algo, env, resume=True)
    return api.train(algo, env, resume=True)


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_was_stopped_twice_ends_as_an_unbroken_one(case):
    algo, env, hyperparams, options = CASES[case]
    whole = api.train(algo, env, hyperparams=hyperparams, state_interval=-1, **OPTIONS | options)
    broken = broken_run(algo, env, with_mishap(hyperparams, [140, 270]), **OPTIONS | options)
    assert [entry["inexact_because"] for entry in record(broken.path)["resumes"]] == [[], []]
    assert broken.path != whole.path
    np.testing.assert_equal(outcome_of(broken.path), outcome_of(whole.path))


def test_work_after_the_last_state_is_redone_and_leaves_one_curve():
    options = OPTIONS | {"save_freq": 100, "eval_freq": 140, "tensorboard_log": "boards"}
    whole = api.train("ppo", "CartPole-v1", hyperparams=PPO, **options)
    broken = broken_run("ppo", "CartPole-v1", with_mishap(PPO, [300], "crash"), **options)
    assert record(broken.path)["resumes"][0]["timesteps"] == 256
    assert RunFolder.at(broken.path).state_steps() == [320, 448]
    np.testing.assert_equal(outcome_of(broken.path), outcome_of(whole.path))

    assert sorted(path.name for path in Path("boards/CartPole-v1").iterdir()) == ["PPO_1", "PPO_2"]
    boards = [event_accumulator.EventAccumulator(f"boards/CartPole-v1/PPO_{n}").Reload() for n in (1, 2)]
    for tag in ("eval/mean_reward", "rollout/ep_rew_mean", "train/value_loss"):
        assert len({tuple((event.step, event.value) for event in board.Scalars(tag)) for board in boards}) == 1
    shown = plugin_event_accumulator.EventAccumulator("boards/CartPole-v1/PPO_2").Reload()
    assert [event.step for event in shown.Tensors("eval/mean_reward")] == [140, 280, 420, 448]


@pytest.mark.parametrize(
    ("algo", "env", "hyperparams", "reason"),
    [
        ("ppo", "Breakout-v5", PPO | {"n_epochs": 1}, "an Atari game cannot be replayed"),
        ("dqn", "Drifting-v0", OFF_POLICY | {"normalize": True}, "gave another outcome"),
    ],
)
def test_an_env_that_cannot_be_replayed_starts_afresh_and_says_so(algo, env, hyperparams, reason, capsys):
    run = broken_run(algo, env, with_mishap(hyperparams, [70]), n_timesteps=192, eval_freq=-1, verbose=0)
    assert reason in capsys.readouterr().err and reason in record(run.path)["resumes"][0]["inexact_because"][0]
    model = api.load_agent(run).model
    assert (run.timesteps, model._n_updates) == (192, 3 if algo == "ppo" else 33)
    if algo == "dqn":
        state = newest_whole_state(RunFolder.at(run.path), print)
        state.read_bulk(ends := {name: np.zeros((192, 1), np.float32) for name in ("dones", "timeouts")})
        assert ends["dones"][79] == ends["timeouts"][79] == 1 and ends["dones"][80:].nonzero()[0][0] == 6


def test_a_finished_run_is_left_alone_unless_the_budget_grows(zoo):
    zoo(f"{LINE} learning_rate:0.001 clip_range:0.2")
    before = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in RUN.rglob("*") if path.is_file()}
    for more in ("", "-n 256", "-n 100"):
        assert "has finished already, at 256 steps" in zoo(f"train --resume {more}").out
    assert before == {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in RUN.rglob("*") if path.is_file()}

    assert "from 50% of their course, not 100%" in zoo("train --resume hp.n_timesteps=512").out
    assert (record()["status"], record()["total_timesteps"]) == ("finished", 512)
    assert np.load(RUN / "evaluations.npz")["timesteps"].tolist() == [256, 512]
    zoo(f"{LINE} learning_rate:0.001 clip_range:0.2 -n 512")
    assert torch.equal(*(toys.weights(api.load_agent(exp_id=number).model) for number in (1, 2)))


def test_schedules_stretch_over_a_larger_budget():
    run = api.train("ppo", "CartPole-v1", hyperparams=PPO, n_timesteps=128, eval_freq=-1, verbose=0)
    api.train(resume=run.path, n_timesteps=512, save_freq=200)
    optimizer = stable_baselines3.PPO.load(run.path / "rl_model_200_steps.zip").policy.optimizer
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.001 * (1 - 192 / 512))


def test_the_first_command_resumes_too_but_settings_cannot_change(zoo, refused):
    Path("mine.yml").write_text("default: {policy: MlpPolicy, callback: [toys.Mishap: {steps: [70, 140]}]}")
    line = f"{LINE} -conf mine.yml"
    assert "no run of CartPole-v1 in logs/ppo" in refused("train --resume")
    assert f"To resume from step 128: python -m rl_zoo.train --resume {RUN}" in zoo(line, status=143).err
    for flags, message in [
        ("-params gamma:0.5", "has gamma 0.99, not 0.5"),
        ("--seed 2", "has seed 1, not 2"),
        ("--algo a2c", "has algo ppo, not a2c"),
        ("-n 200", "can only extend the budget"),
        (f"-i {RUN}", "one or the other"),
    ]:
        assert message in refused(f"train --resume {RUN} {flags}")
    assert "is not a run folder" in refused("train --resume logs")
    zoo(f"{line} --resume", status=143)
    Path("mine.yml").unlink()
    assert "num_threads changed" in zoo("train --num-threads 2 --resume", shutil.move(RUN, "moved")).err
    assert record(Path("moved"))["status"] == "finished" and not any(RUN.parent.iterdir())


def test_a_run_that_is_alive_is_refused():
    def resume_it(spy):
        with pytest.raises(api.InputError, match=f"still running, as process {os.getpid()}"):
            api.train(resume=True, hyperparams={"callback": spy})
        return True

    spy = toys.Spy(lambda spy: spy.num_timesteps == 10 and resume_it(spy))
    api.train(hyperparams=PPO | {"callback": spy}, n_timesteps=64, eval_freq=-1, verbose=0)
    assert sum(spy.seen) == 1


@pytest.mark.parametrize("damage", ["truncated", "flipped", "empty"])
def test_a_damaged_state_gives_way_to_the_one_before(damage, zoo, refused):
    zoo(f"{LINE} --save-freq 64")
    whole, newest = outcome_of(RUN), RUN / "resume/state_256.zip"
    content = bytearray(newest.read_bytes())
    content[-len(content) // 3] ^= 1
    newest.write_bytes({"truncated": content[: len(content) // 2], "flipped": content, "empty": b""}[damage])
    (RUN / "run.json").write_text(json.dumps(record() | {"status": "running"}))
    assert "state_256.zip is damaged" in (errors := zoo("train --resume").err) and "back to step 192" in errors
    np.testing.assert_equal(outcome_of(RUN), whole)

    for path in RUN.glob("resume/*.zip"):
        path.write_bytes(b"")
    assert "no earlier whole state" in refused("train --resume -n 512")
    shutil.rmtree(RUN / "resume")
    (RUN / "resume").mkdir()
    (RUN / "resume/lock").touch()
    assert "has no resume state" in refused("train --resume -n 512")


def test_state_is_data_and_a_newer_format_is_refused(zoo, refused):
    zoo(LINE)
    with zipfile.ZipFile(RUN / "resume/state_256.zip") as archive:
        arrays = [name for name in archive.namelist() if name != "state.json"]
        assert all(not np.load(archive.open(name), allow_pickle=False).dtype.hasobject for name in arrays)
    with zipfile.ZipFile(RUN / "resume/state_256.zip", "w") as archive:
        archive.writestr("state.json", '{"format": 3}')
    assert "has format 3, but this rl_zoo reads up to 2" in refused("train --resume -n 512")


def test_only_the_filled_part_of_a_replay_buffer_is_saved_and_never_held_twice(tmp_path):
    model = stable_baselines3.DQN("MlpPolicy", "CartPole-v1", buffer_size=8_000_000)
    model.replay_buffer.pos = 4_000_000
    model.replay_buffer.observations[:4_000_000] = 1
    folder = RunFolder(tmp_path, "CartPole-v1")
    folder.lock.parent.mkdir()
    tracemalloc.start()
    write_state(folder, 1, {}, core_of(model).replay_arrays())
    model.replay_buffer.observations[:] = 2
    newest_whole_state(folder, print).read_bulk(core_of(model).replay_arrays())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert folder.state(1).stat().st_size == pytest.approx(4_000_000 * 52, rel=0.01) and peak < 40e6
    assert model.replay_buffer.observations[3_999_999:4_000_001, 0, 0].tolist() == [1, 2]


def test_the_default_interval_stretches_with_the_time_that_saving_takes(monkeypatch):
    clock, saves = [0.0], []

    def slow_write(*_):
        saves.append(clock[0])
        clock[0] += 100 if len(saves) > 2 else 0

    monkeypatch.setattr(resume_callback.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(resume_callback, "write_state", slow_write)
    tick = toys.Spy(lambda _: clock.append(clock.pop() + 10))
    api.train("a2c", hyperparams={"n_envs": 1, "callback": tick}, n_timesteps=500, eval_freq=-1, verbose=0)
    assert saves == [0, 600, 1200, 3800, 5200]


def test_keep_checkpoints(zoo):
    zoo(f"{LINE} --save-freq 50 --keep-checkpoints 2")
    assert RunFolder.at(RUN).checkpoint_steps() == [200, 250]


def test_a_boundary_known_to_be_too_far_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(
        run_callback.RunCallback, "training_seconds", property(lambda self: self.model.num_timesteps / 2)
    )
    with pytest.raises(KeyboardInterrupt) as stop:
        api.train(hyperparams=with_mishap(PPO, [70]), **OPTIONS)
    assert "To resume from step 0" in stop.value.__notes__[-1] and api.load_agent().timesteps == 72


def test_a_long_evaluation_makes_way_for_a_stop(monkeypatch, capsys):
    monkeypatch.setattr(signals.StopRequest, "seconds_left", property(lambda self: 5 if self.signal_number else np.inf))
    with pytest.raises(KeyboardInterrupt):
        api.train(hyperparams=with_mishap(PPO, [140]), **OPTIONS)
    assert "leaving out the evaluation at 150" in capsys.readouterr().err
    assert list(api.train(resume=True).evaluations) == [300, 448]


@pytest.mark.parametrize("algo", SMALL)
def test_nan_in_the_weights_ends_any_algorithm_and_reaches_no_file(algo):
    env, hyperparams = SMALL[algo]
    with pytest.raises(api.TrainingError, match=r"weights (are|became) NaN"):
        api.train(algo, env, hyperparams=with_mishap(hyperparams, [200], "nan"), state_interval=0, **OPTIONS)
    assert toys.weights(api.load_agent(algo=algo, env=env).model).isfinite().all()
    assert api.train(algo, env, resume=True).timesteps >= 448


@pytest.mark.parametrize("algo", ["a2c", "ars", "dqn", "ppo_lstm"])
@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_nan_from_the_env_ends_any_algorithm(algo, fault):
    with pytest.raises(api.TrainingError, match=f"returned NaN in an? {fault}"):
        api.train(algo, "Counter-v0", env_kwargs={"fault": fault, "fault_at": 30}, **OPTIONS)


def test_a_state_of_format_1_still_resumes():
    fixture = Path(__file__).parents[1] / "fixtures/format_1"
    run = api.train(resume=shutil.copytree(fixture / "Pendulum-v1_1", "run"), n_timesteps=256)
    expected = json.loads((fixture / "scores.json").read_text())["extended"]
    assert run.evaluations[256].mean_reward == pytest.approx(expected, rel=0.02)
    assert record(run.path)["resumes"][0]["timesteps"] == 128
