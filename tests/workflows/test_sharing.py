"""Tests pushing agents to a Hub on loopback, fetching them from it, and `benchmark`."""

import csv
import io
import itertools
import json
import shlex
import shutil
import signal
import threading
import zipfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
import stable_baselines3
import torch
import toys
from fake_hub import TOKEN, FakeHub
from huggingface_hub import ModelCard, constants
from rigs import rewrite

from rl_zoo import api
from rl_zoo.__main__ import main
from rl_zoo.errors import Stopped
from rl_zoo.text_tables import code_block, csv_text, markdown_table
from rl_zoo.workflows.sharing import pushing

TRAIN = "train --env Pendulum-v1 --seed 5 -n 64 --eval-episodes 1 -params n_envs:1 n_steps:32 normalize:true"
PUSH = "push_to_hub --env Pendulum-v1 -n 3 --episodes 2"
FETCH = "load_from_hub --env Pendulum-v1 -orga me -f fetched"
REPO = "me/ppo-Pendulum-v1"
FETCHED = Path("fetched/ppo/Pendulum-v1_1")


class Pushed(NamedTuple):
    """A run that has been pushed, and what the Hub received."""

    directory: Path  # The working directory of both commands.
    run: Path
    files: dict[str, bytes]
    commit_messages: list[str]


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pushed")
    with FakeHub() as hub, pytest.MonkeyPatch.context() as monkeypatch:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.chdir(directory)
        try:
            main([*TRAIN.split(), "--num-threads", "1"])
            main([*PUSH.split(), "-orga", "me", "-m", "my message"])
        finally:
            hub.shutdown()
    return Pushed(directory, directory / "logs/ppo/Pendulum-v1_1", hub.repos[REPO], hub.commit_messages)


@pytest.fixture
def repo(pushed, hub):
    """The files of the pushed repo, on this test's own Hub, where it may change them."""
    hub.repos[REPO] = dict(pushed.files)
    return hub.repos[REPO]


@pytest.fixture
def local_run(pushed):
    """A copy of the pushed run under `logs`."""
    shutil.copytree(pushed.directory / "logs", "logs")


# Pushing


def test_a_repo_has_the_layout_of_zoo3s(pushed):
    assert sorted(pushed.files) == [
        "README.md",
        "args.yml",
        "config.yml",
        "env_kwargs.yml",
        "hyperparams.yml",
        "ppo-Pendulum-v1.zip",
        "replay.mp4",
        "results.json",
        "train_eval_metrics.zip",
        "vec_normalize.pkl",
    ]


def test_a_push_is_one_commit_with_the_users_message(pushed):
    assert pushed.commit_messages == ["my message"]


def test_the_pushed_flags_name_no_local_folder(pushed):
    assert str(pushed.directory).encode() not in pushed.files["args.yml"]


def test_zoo3_plays_what_we_push(pushed, repo, python, monkeypatch):
    monkeypatch.setenv("TRUST_REMOTE_CODE", "True")
    python("-m", "rl_zoo3.load_from_hub", "--algo", "ppo", "--env", "Pendulum-v1", "-orga", "me", "-f", "theirs")
    process = python("-m", "rl_zoo3.enjoy", "--env", "Pendulum-v1", "-f", "theirs", "--no-render", "-n", 200)
    score = api.evaluate(pushed.run, episodes=1).mean_reward
    assert f"Episode Reward: {int(score)}." in process.stdout


@pytest.mark.parametrize("command", [f"{PUSH} -orga me", f"{TRAIN} --upload-to me"], ids=["push_to_hub", "train"])
def test_pushing_without_a_token_is_refused(local_run, refused, command):
    assert "needs a Hugging Face token" in refused(command)


def test_a_dry_run_without_a_token_gives_a_folder_that_plays(local_run, zoo):
    zoo(f"{PUSH} --dry-run repo")
    assert api.evaluate("repo", episodes=1) == api.evaluate(env="Pendulum-v1", episodes=1)


def test_a_dry_run_refuses_a_folder_that_has_files(local_run, refused):
    Path("repo").mkdir()
    Path("repo/notes.txt").touch()
    assert "not an empty folder" in refused(f"{PUSH} --dry-run repo")


def stop_at_the_second_call(monkeypatch, module, name):
    """Let the function `name` of `module` do its work once, and then raise as a signal would."""
    function = getattr(module, name)
    call_numbers = itertools.count(1)

    def work_or_stop(*arguments):
        if next(call_numbers) == 2:
            raise Stopped(signal.SIGTERM)
        function(*arguments)

    monkeypatch.setattr(module, name, work_or_stop)


def test_a_dry_run_that_is_stopped_leaves_no_files(local_run, zoo, monkeypatch):
    stop_at_the_second_call(monkeypatch, pushing, "copy_file")
    zoo(f"{PUSH} --dry-run repo", status=128 + signal.SIGTERM)
    assert list(Path("repo").iterdir()) == []


@pytest.fixture(scope="module")
def bare_run(tmp_path_factory):
    """A run with no normaliser, on an env that cannot be filmed and whose id names its module."""
    log_folder = tmp_path_factory.mktemp("logs")
    return api.train("a2c", "toys:Counter-v0", n_timesteps=10, log_folder=log_folder, eval_freq=-1, verbose=0).path


def test_a_second_push_removes_the_video_and_the_statistics_that_its_agent_lacks(bare_run, repo, zoo):
    repo["notes.txt"] = b"mine"
    files_before = set(repo)
    zoo("push_to_hub --episodes 1 -orga me -name ppo-Pendulum-v1", bare_run)
    assert files_before - set(repo) == {"replay.mp4", "vec_normalize.pkl"}


def test_a_second_push_keeps_the_video_and_the_statistics_that_its_agent_has(pushed, repo, local_run, zoo):
    zoo(f"{PUSH} -orga me")
    assert sorted(repo) == sorted(pushed.files)


# The model card


def card_of(pushed):
    return ModelCard(pushed.files["README.md"].decode())


def card_command(card_text, name):
    """The words of the card's line `python -m rl_zoo.NAME ...`, from NAME on."""
    (line,) = [line for line in card_text.splitlines() if line.startswith(f"python -m rl_zoo.{name} ")]
    return shlex.split(line.removeprefix("python -m rl_zoo."))


def weights_of(run):
    return toys.weights(api.load_agent(run).model)


@pytest.fixture(scope="module")
def reward(pushed):
    """The score of the pushed agent, as a card states it."""
    scores = api.evaluate(pushed.run, episodes=2)
    return f"{scores.mean_reward:.2f} +/- {scores.std_reward:.2f}"


def test_the_cards_metadata_has_the_score(pushed, reward):
    (result,) = card_of(pushed).data.eval_results
    assert (result.metric_type, result.metric_value, result.dataset_type) == ("mean_reward", reward, "Pendulum-v1")


def test_the_cards_metadata_has_the_env_id_without_its_module(bare_run, zoo):
    zoo("push_to_hub --episodes 1 --dry-run repo", bare_run)
    metadata = ModelCard.load("repo/README.md").data
    assert (metadata.tags[0], metadata.eval_results[0].dataset_type) == ("Counter-v0", "Counter-v0")


def test_the_card_links_to_the_video(pushed):
    assert "[Watch it play](replay.mp4)" in card_of(pushed).text


def test_the_cards_commands_reproduce_its_score(pushed, repo, reward, zoo):
    card = card_of(pushed).text
    zoo(*card_command(card, "load_from_hub"))
    zoo(*card_command(card, "enjoy"))
    assert reward in zoo(*card_command(card, "evaluate")).out


def test_the_cards_training_command_reproduces_the_weights(pushed, zoo):
    Path("hyperparams.yml").write_bytes(pushed.files["hyperparams.yml"])
    zoo(*card_command(card_of(pushed).text, "train"))
    assert torch.equal(weights_of("logs/ppo/Pendulum-v1_1"), weights_of(pushed.run))


def test_the_card_names_sb3s_loop_for_an_a2c_agent_that_was_saved_with_core_auto(zoo):
    def save_core_as_auto(members):
        header = json.loads(members["rl_zoo/agent.json"])
        header["settings"]["core"] = "auto"
        members["rl_zoo/agent.json"] = json.dumps(header)

    run = api.train("a2c", "Counter-v0", n_timesteps=10, core="sb3", eval_freq=-1, verbose=0)
    rewrite(run.path / "Counter-v0.zip", save_core_as_auto)
    zoo("push_to_hub --episodes 1 --dry-run repo", run.path)
    assert "core=sb3" in card_command(Path("repo/README.md").read_text(), "train")


# The flag `--upload-to`

TRAIN_AND_UPLOAD = "train --algo a2c --env toys:Counter-v0 -n 10 --upload-to me"


def test_upload_to_pushes_when_the_run_ends(hub, zoo):
    zoo(TRAIN_AND_UPLOAD)
    assert json.loads(hub.repos["me/a2c-Counter-v0"]["results.json"])["mean_reward"] == 5


def test_an_agent_that_cannot_be_filmed_is_pushed_with_a_warning(hub, zoo):
    assert "the repo gets no video" in zoo(TRAIN_AND_UPLOAD).err


def test_a_refused_upload_says_how_to_push_later(hub, zoo, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    errors = zoo(TRAIN_AND_UPLOAD, status=1).err
    assert "does not let your token write" in errors
    assert "push_to_hub logs/a2c/toys-Counter-v0_1 -orga me" in errors


# Fetching


def test_a_fetched_agent_has_the_pushed_weights(pushed, repo, zoo):
    zoo(FETCH)
    assert torch.equal(weights_of(FETCHED), weights_of(pushed.run))


def test_a_fetched_run_has_its_training_episodes(repo, zoo):
    zoo(FETCH)
    assert (FETCHED / "0.monitor.csv").exists()


def test_a_fetched_agent_may_not_import_a_module(hub, zoo):
    zoo(TRAIN_AND_UPLOAD)
    zoo("load_from_hub --algo a2c --env toys:Counter-v0 -orga me -f fetched")
    errors = zoo("enjoy fetched/a2c/toys-Counter-v0_1", status=2).err
    assert "names toys, which a downloaded agent may not" in errors


def test_a_missing_repo_is_refused(hub, refused):
    assert "the Hub has no repo me/ppo-Pendulum-v1" in refused(FETCH)
    assert not Path("fetched").exists()


def test_a_gated_repo_is_called_that(hub, repo, refused):
    hub.gated_repos.add(REPO)
    assert f"the repo {REPO} is gated; ask for access" in refused(FETCH)


def test_a_missing_agent_comes_with_the_command_that_fetches_it(hub, refused):
    assert "load_from_hub --algo ppo --env CartPole-v1 -f logs -orga sb3" in refused("enjoy")


def test_an_unreachable_hub_is_reported(zoo, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    assert "error: cannot reach http://127.0.0.1:1; check the network" in zoo(FETCH, status=1).err
    assert not Path("fetched").exists()


def test_a_broken_download_leaves_no_half_run(hub, repo, zoo):
    hub.broken_file = "vec_normalize.pkl"
    assert "the Hub answered 410" in zoo(FETCH, status=1).err
    assert not list(Path().glob("fetched/*/*"))


def test_a_download_that_is_stopped_leaves_no_files(repo, zoo, monkeypatch):
    stop_at_the_second_call(monkeypatch, shutil, "copyfile")
    zoo(FETCH, status=128 + signal.SIGTERM)
    assert list(FETCHED.parent.iterdir()) == []


def test_a_model_that_is_no_zip_is_not_fetched(repo, refused):
    repo["ppo-Pendulum-v1.zip"] = b"no"
    assert "not a zip file" in refused(FETCH)


def test_each_download_gets_a_new_number(repo, zoo):
    zoo(FETCH)
    zoo(FETCH)
    assert sorted(path.name for path in FETCHED.parent.iterdir()) == ["Pendulum-v1_1", "Pendulum-v1_2"]


@pytest.mark.parametrize("exp_id", [1, -1])
def test_a_download_refuses_a_place_that_is_taken(repo, zoo, refused, exp_id):
    zoo(f"{FETCH} --exp-id {exp_id}")
    assert "--force" in refused(f"{FETCH} --exp-id {exp_id}")


def test_force_moves_the_earlier_run_aside(repo, zoo):
    zoo(FETCH)
    (FETCHED / "notes.txt").write_text("mine")
    zoo(f"{FETCH} --exp-id 1 --force")
    (notes,) = Path("fetched").rglob("notes.txt")
    assert notes.parent != FETCHED


def test_a_download_without_a_run_folder_can_be_loaded(repo, zoo):
    zoo(f"{FETCH} --exp-id -1")
    assert api.load_agent(env="Pendulum-v1", folder="fetched", exp_id=-1).timesteps == 64


def zip_with_member(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, "marker")
    return content.getvalue()


@pytest.mark.parametrize("member", ["../../marker", "{cwd}/marker"])
def test_a_member_of_the_metrics_cannot_escape(repo, refused, member):
    repo["train_eval_metrics.zip"] = zip_with_member(member.format(cwd=Path.cwd()))
    assert "points outside the archive" in refused(FETCH)
    assert not list(Path().rglob("marker"))
    assert not FETCHED.exists()


def test_a_member_of_the_metrics_cannot_pose_as_our_record(repo, zoo):
    repo["train_eval_metrics.zip"] = zip_with_member("run.json")
    zoo(FETCH)
    assert not (FETCHED / "run.json").exists()


@pytest.fixture
def published_agent(hub):
    """A repo of RL Baselines3 Zoo's publisher that has only a model and a config."""
    model = io.BytesIO()
    stable_baselines3.A2C("MlpPolicy", "CartPole-v1").save(model)
    hub.repos["sb3/a2c-CartPole-v1"] = {"a2c-CartPole-v1.zip": model.getvalue(), "config.yml": b"policy: MlpPolicy"}


def test_enjoy_fetches_a_published_agent_that_is_missing(published_agent, zoo):
    assert "Result: " in zoo("enjoy --algo a2c -f rl-trained-agents -n 5").out


def test_benchmark_fetches_the_published_agents_that_are_missing(published_agent, zoo):
    assert "Scored 1 of 1" in zoo("benchmark --log-dir other/rl-trained-agents -n 5").out


# A connection that stalls


@pytest.fixture
def impatient(monkeypatch):
    """Wait only a moment for the Hub."""
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.5)
    monkeypatch.setattr("rl_zoo.saving.hub.client._WRITING_PATIENCE", 1)


def test_a_download_goes_on_after_a_stall(hub, repo, impatient, zoo):
    hub.stalls = ["/revision/main"]
    assert "the Hub did not answer" in zoo(FETCH).err
    assert (FETCHED / "Pendulum-v1.zip").read_bytes() == repo["ppo-Pendulum-v1.zip"]


@pytest.mark.parametrize("request_path", ["/repos/create", "/tree/main", "/commit/main"])
def test_a_push_goes_on_after_a_stall(hub, bare_run, impatient, zoo, request_path):
    hub.stalls = [request_path]
    zoo("push_to_hub --episodes 1 -orga me", bare_run)
    assert hub.stalls == []
    assert "a2c-Counter-v0.zip" in hub.repos["me/a2c-Counter-v0"]


def test_listing_the_published_agents_goes_on_after_a_stall(hub, published_agent, impatient, zoo):
    hub.stalls = ["/api/models?"]
    assert "Scored 1 of 1" in zoo("benchmark --log-dir rl-trained-agents -n 5").out


def test_a_hub_that_stays_silent_is_given_up(hub, repo, impatient, zoo):
    hub.stalls = ["/revision/main"] * 3
    assert "check the network (ReadTimeout" in zoo(FETCH, status=1).err


# The command `benchmark`


class Benchmark(NamedTuple):
    output: str
    rows: list[dict[str, str]]
    page: str


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    """The benchmark of two runs: one in a folder whose name looks like markup, and then one with a damaged model."""
    with chdir(tmp_path_factory.mktemp("benchmark")):
        run = api.train("a2c", "Counter-v0", n_timesteps=10, log_folder="all", eval_freq=-1, num_threads=1, verbose=0)
        shutil.copytree(run.path, "all/=<b>|/a2c/Counter-v0_1")
        (run.path / "Counter-v0.zip").write_text("damaged")
        command = "benchmark --log-dir all --benchmark-dir out -n 12 --n-envs 2 --no-hub"
        with redirect_stdout(io.StringIO()) as output:
            main(command.split())
        rows = list(csv.DictReader(Path("out/benchmark.csv").read_text().splitlines()))
        return Benchmark(output.getvalue(), rows, Path("out/benchmark.md").read_text())


def test_benchmark_scores_the_agents_that_it_can_play(benchmark):
    scored, _ = benchmark.rows
    assert "Scored 1 of 2" in benchmark.output
    assert (scored["mean_reward"], scored["eval_episodes"]) == ("5.0", "4")


def test_benchmark_lists_the_other_agents_with_the_reason(benchmark):
    _, failed = benchmark.rows
    assert "not a zip file" in failed["error"]
    assert "not a zip file" in benchmark.page


def test_a_runs_name_stays_text_in_a_benchmark(benchmark):
    scored, _ = benchmark.rows
    assert scored["run"] == "'=<b>|/a2c/Counter-v0_1"
    assert r"| =&lt;b>\|/a2c" in benchmark.page


# Text in tables and cards


def test_text_is_no_formula_in_csv():
    assert csv_text([["-1+1", -1.5, "@x", "a,b"]]) == "'-1+1,-1.5,'@x,\"a,b\"\n"


def test_text_is_no_markup_in_a_markdown_table():
    assert markdown_table(["a_b"], [["[x](y)\n_z_"]]) == "| a_b |\n| --- |\n| \\[x\\](y) \\_z\\_ |\n"


def test_text_cannot_end_a_code_block():
    assert code_block("```\n# out", "") == "````\n```\n# out\n````"
