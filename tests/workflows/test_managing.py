"""`runs` and its subcommands, `list`, and reading runs from Python."""

import json
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from fake_runs import fake_run
from rigs import ON_POLICY
from stable_baselines3.common.callbacks import BaseCallback
from stopping import record_of

from rl_zoo import api
from rl_zoo.config.spec import ListSpec
from rl_zoo.runs.annotations import annotate
from rl_zoo.runs.finding import matching_names
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import locked
from rl_zoo.workflows.experiments.job_table import JobTable
from rl_zoo.workflows.managing.pruning import find_offers

SMALL = "-n 96 --save-freq 32 --eval-episodes 1 -params n_envs:1 n_steps:32 batch_size:32 n_epochs:1"


@pytest.fixture
def listed(zoo):
    return lambda flags: [Path(run["path"]).name for run in json.loads(zoo(f"runs --json {flags}").out)]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


def test_filters_match_as_in_a_report_and_runs_sort(listed, refused):
    fake_run(2, seed=0, env="ALE/Alien-v5", tags=["a", "b"], start_time="2026-03-01T00:00:00+00:00")
    fake_run(3, seed=0, env="MountainCar-v0", tags=["a"], start_time="2026-01-01T00:00:00+00:00")
    big = fake_run(1, seed=0, env="MountainCarContinuous-v0", last_mean_reward=None)
    (big / "big").write_bytes(bytes(50_000))
    alien, car, continuous = "ALE-Alien-v5_1", "MountainCar-v0_1", "MountainCarContinuous-v0_1"
    assert listed("--env alien") == listed("--tag a b") == [alien]
    assert listed("--env MountainCar --algo A2C") == [car]
    assert listed("--sort score") == [car, alien, continuous]
    assert listed("--sort Score --reverse") == [alien, car, continuous]
    assert listed("--sort started --tag a") == [alien, car]
    assert listed("--sort size")[0] == continuous
    assert [run.env for run in api.runs(tag="a", sort="score")] == ["MountainCar-v0", "ALE/Alien-v5"]
    assert "did you mean score?" in refused("runs --sort scor")


def test_a_live_run_shows_its_time_left_and_text_stays_text(zoo):
    start = datetime(2026, 3, 1, 12, 30).astimezone(UTC).isoformat()
    live = {"status": "running", "timesteps": 50, "training_seconds": 70, "evaluation_seconds": 5, "start_time": start}
    run = fake_run(12.5, seed=0, name="\x1b[2J名前", **live)
    with locked(RunFolder.at(run), is_new=True):
        row = zoo("runs").out.splitlines()[1]
        table = JobTable(["first", "second"])
        table.note_start(0, run)
        rows = [" ".join(line.split()) for line in table.text().splitlines()]
    assert all(text in row for text in ("running", "50%", "12.50", "2026-03-01 12:30", "1m 15s", "\\x1b[2J名前"))
    assert rows[1:] == [f"{run} running 50% 0 - 12.50 1m 15s", "second waiting - - - - -"]


def test_watching_prints_the_table_until_a_signal(zoo, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    fake_run(12.5, seed=0)
    monkeypatch.setattr(time, "sleep", interrupt)
    assert zoo("runs --watch", status=130).out.split()[7:11] == ["logs/a2c/CartPole-v1_1", "finished", "100%", "0"]


def test_tags_and_notes_are_added_removed_and_shown(zoo):
    run = fake_run(1, seed=0)
    (run / "run.json").write_text(json.dumps(record_of(run) | {"from_a_later_release": 1}))
    heartbeat = (run / "run.json").stat().st_mtime_ns
    zoo("runs tag", run, "a,b", "c", "a")
    assert "has no tag d" in zoo("runs tag --remove", run, "b", "d").err
    zoo("runs note", run, "--", "-1 is too low")
    shown = json.loads(zoo("runs show --json", run).out)
    assert (shown["tags"], shown["note"], shown["from_a_later_release"]) == (["a", "c"], "-1 is too low", 1)
    assert [each["mean_reward"] for each in shown["evaluations"]] == [0.5, 1]
    assert (run / "run.json").stat().st_mtime_ns == heartbeat
    assert "Its note was: -1 is too low" in zoo("runs note", run, "").out
    assert record_of(run)["note"] is None
    assert "not a run folder" in zoo("runs tag logs a", status=2).err
    assert "expected: rl_zoo runs tag RUN TAG" in zoo("runs tag", run, status=2).err


class Tagger(BaseCallback):
    def _on_step(self):
        if self.n_calls == 3:
            annotate(RunFolder.at(Path(self.logger.dir)), add=["live"], remove=["first"], note="meanwhile")
        return True


def test_tagging_a_live_run_loses_nothing_and_stays_out_of_its_models():
    options = {"hyperparams": ON_POLICY, "callback": Tagger, "eval_freq": 0}
    run = api.train("ppo", "CartPole-v1", n_timesteps=64, tags=["first", "kept"], note="secret", **options)
    assert (run.status, run.timesteps, run.tags, run.note) == ("finished", 64, ("kept", "live"), "meanwhile")
    assert "secret" not in json.dumps(api.load_agent(run)._saved.settings)
    assert api.train(resume=run, n_timesteps=128, tags="more").tags == ("kept", "live", "more")


def test_prune_deletes_only_what_it_offered_and_only_when_told(zoo):
    zoo(f"train {SMALL}")
    finished, live, stopped, parent = (Path(f"logs/ppo/CartPole-v1_{number}") for number in (1, 2, 3, 4))
    for copy in (live, stopped, parent):
        shutil.copytree(finished, copy)
    for copy, status in ((live, "running"), (stopped, "interrupted")):
        (copy / "run.json").write_text(json.dumps(record_of(copy) | {"status": status}))
    fake_run(1, seed=0, options={"trained_agent": str(parent.absolute() / "rl_model_32_steps.zip")})
    (finished / "rl_model_1_steps.zip").write_text("the user's own")
    (finished / "rl_model_2_steps.zip").symlink_to("best_model.zip")
    (finished / "resume/notes.txt").touch()
    before = files_under("logs/ppo")

    with locked(RunFolder.at(live), is_new=False):
        assert "Nothing is deleted without --yes" in zoo("runs prune").out
        assert zoo("runs prune --yes --algo dqn").out == "Nothing to prune\n"
        assert files_under("logs/ppo") == before
        zoo("runs prune --yes")
    states = ["resume/state_64.zip", "resume/state_96.zip"]
    checkpoints = ["rl_model_32_steps.zip", "rl_model_64_steps.zip"]
    expected = {finished: states + checkpoints, stopped: checkpoints, parent: states + checkpoints[1:]}
    assert before - files_under("logs/ppo") == {f"{run.name}/{name}" for run in expected for name in expected[run]}


def test_prune_takes_the_models_of_all_trials_but_the_winners(zoo):
    study = api.tune(
        "ppo", "CartPole-v1", n_timesteps=64, n_trials=2, confirm_seeds=0, no_optim_plots=True, eval_episodes=1
    )
    before = files_under(study.path)
    best = (study.path / "best.yml").read_text()
    (study.path / "best.yml").write_text("CartPole-v1: {}")  # It no longer says which trial won.
    assert zoo("runs prune --yes").out == "Nothing to prune\n"
    (study.path / "best.yml").write_text(f"# My best settings\n{best}")

    (study.path / "trials").rename("elsewhere")
    (study.path / "trials").symlink_to(Path("elsewhere").absolute())
    assert zoo("runs prune --yes").out == "Nothing to prune\n"
    (study.path / "trials").unlink()
    Path("elsewhere").rename(study.path / "trials")

    zoo("runs prune --yes")
    loser = f"trials/{1 - study.best_trial}/ppo/CartPole-v1_1"
    assert before - files_under(study.path) == {f"{loser}/best_model.zip", f"{loser}/CartPole-v1.zip"}


def test_prune_leaves_a_study_alone_between_its_trials(monkeypatch):
    options = {"n_timesteps": 64, "confirm_seeds": 0, "no_optim_plots": True, "eval_episodes": 1}
    api.tune("ppo", "CartPole-v1", n_trials=2, **options)
    offers_while_live = []
    monkeypatch.setattr(
        "rl_zoo.workflows.tuning.study._search", lambda *_: offers_while_live.append(find_offers(ListSpec()))
    )
    api.tune("ppo", "CartPole-v1", n_trials=1, **options)
    assert offers_while_live == [[]]
    assert len(find_offers(ListSpec())) == 1


def test_prune_keeps_a_links_target_and_a_starting_model_that_has_moved(zoo):
    zoo(f"train {SMALL} -f old")
    zoo(f"train {SMALL} -f old -i old/ppo/CartPole-v1_1/rl_model_32_steps.zip")
    Path("old").rename("logs")
    run = Path("logs/ppo/CartPole-v1_1")
    (run / "favourite.zip").symlink_to("rl_model_64_steps.zip")
    zoo("runs prune --yes --keep-checkpoints 0")
    assert RunFolder.at(run).checkpoint_steps() == [32, 64]


def test_all_checkpoints_get_the_scores_that_each_would(zoo):
    zoo(f"train {SMALL}")
    rows = json.loads(zoo("evaluate --json --episodes 2 --all-checkpoints").out)
    assert [row.pop("timesteps") for row in rows] == [32, 64, 96]
    assert rows[1] == json.loads(zoo("evaluate --json --episodes 2 --load-checkpoint 64").out)


def test_list_has_algorithms_envs_and_experiments(zoo, refused):
    def items(kind):
        return {item["name"]: item for item in json.loads(zoo(f"list {kind} --json").out)}

    assert items("algos")["ars"] == {"name": "ars", "core": "sb3", "actions": ["Box", "Discrete"]}
    assert "dqn" in items("envs")["Alien-v5"]["algos"]
    assert "Alien" in items("experiments")["quickstart"]["description"]
    assert "did you mean envs?" in refused("list env")


def test_a_run_of_rl_zoo_is_read_as_frames():
    folder = RunFolder.of(fake_run(10, seed=0), "CartPole-v1")
    folder.record.unlink()
    folder.config.parent.mkdir()
    folder.config.write_text("n_timesteps: 100\ngamma: 0.9\n")
    [run] = api.runs(env="CartPole")
    assert (run.algo, run.best_mean_reward, run.hyperparams["gamma"]) == ("a2c", 10, 0.9)
    assert run.episodes().iloc[1].to_dict() == {"timesteps": 20, "seconds": 12, "reward": 2, "length": 10}
    assert run.progress().set_index("time/total_timesteps")["eval/mean_reward"].to_dict() == {50: 5, 100: 10}


def test_a_narrow_terminal_shortens_the_names_and_keeps_the_figures(monkeypatch):
    monkeypatch.setattr("rl_zoo.workflows.managing.tables.on_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "70")
    header, row = JobTable(["ppo on " + "a very long name, " * 5 + "seed 7"]).text().splitlines()
    assert (len(header), header.split()[-1]) == (70, "Left")
    assert row.startswith("…")
    assert "seed 7  waiting" in row


@pytest.mark.parametrize("edit", [{"tags": None}, {"tags": 3}, {"name": 5}])
def test_a_record_that_was_edited_badly_spoils_only_its_own_run(zoo, edit):
    good, bad = (fake_run(1, seed=seed) for seed in (1, 2))
    (bad / "run.json").write_text(json.dumps(record_of(bad) | edit))
    assert [run["status"] for run in json.loads(zoo("runs --json").out)] == ["finished", "unknown"]
    assert [run.path.name for run in api.runs()] == [good.name]
    assert f"{next(iter(edit))}: expected" in zoo("report").out


def test_a_minimum_of_steps_leaves_out_a_run_whose_scores_are_damaged(zoo):
    _, bad = (fake_run(1, seed=seed) for seed in (1, 2))
    (bad / "evaluations.npz").write_bytes(b"")
    assert f"cannot be read: {bad}/evaluations.npz" in zoo("report --min-timesteps 10").out


@pytest.mark.parametrize(("query", "found"), [("warehouse", True), ("Robot", True), ("ppo", False)])
def test_part_of_a_class_finds_an_env_but_part_of_a_name_finds_no_algorithm(query, found):
    expected = {"warehouse:WarehouseRobot"} if found else set()
    assert matching_names(query, {"warehouse:WarehouseRobot", "ppo_lstm"}) == expected
