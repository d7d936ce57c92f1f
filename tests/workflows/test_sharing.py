import csv
import io
import json
import shlex
import zipfile
from pathlib import Path

import pytest
import torch
import toys
from huggingface_hub import ModelCard

from rl_zoo import api
from rl_zoo.text_tables import code_block, csv_text, markdown_table

TRAIN = "train --env Pendulum-v1 --seed 5 -n 64 --eval-episodes 1 -params n_envs:1 n_steps:32 normalize:true"
PUSH = "push_to_hub --env Pendulum-v1 -n 3 --episodes 2"
FETCH = "load_from_hub --env Pendulum-v1 -orga me -f fetched"
REPO, FETCHED = "me/ppo-Pendulum-v1", Path("fetched/ppo/Pendulum-v1_1")


@pytest.fixture
def files(hub, zoo):
    """Those of a repo that has been pushed."""
    zoo(TRAIN)
    zoo(f"{PUSH} -orga me -m", "my message")
    return hub.repos[REPO]


def test_the_round_trip_and_the_commands_on_the_card(hub, files, zoo):
    assert hub.messages == ["my message"] and str(Path.cwd()).encode() not in files["args.yml"]
    assert sorted(files) == [
        *("README.md", "args.yml", "config.yml", "env_kwargs.yml", "hyperparams.yml", "ppo-Pendulum-v1.zip"),
        *("replay.mp4", "results.json", "train_eval_metrics.zip", "vec_normalize.pkl"),
    ]
    card, scores = ModelCard(files["README.md"].decode()), api.evaluate(env="Pendulum-v1", episodes=2)
    (result,) = card.data.eval_results
    reward = f"{scores.mean_reward:.2f} +/- {scores.std_reward:.2f}"
    assert (result.metric_type, result.metric_value, result.dataset_type) == ("mean_reward", reward, "Pendulum-v1")

    Path("logs").rename("original")
    Path("hyperparams.yml").write_bytes(files["hyperparams.yml"])
    commands = [shlex.split(line)[2:] for line in card.text.splitlines() if line.startswith("python -m rl_zoo.")]
    outputs = [zoo(name.removeprefix("rl_zoo."), *flags).out for name, *flags in commands]
    assert reward in outputs[2] and Path("logs/ppo/Pendulum-v1_1/0.monitor.csv").exists()
    runs = ["original/ppo/Pendulum-v1_1", "logs/ppo/Pendulum-v1_1", "logs/ppo/Pendulum-v1_2"]
    original, *others = (toys.weights(api.load_agent(run).model) for run in runs)
    assert all(torch.equal(original, other) for other in others)


def test_the_card_links_to_the_video(files):
    assert b"[Watch it play](replay.mp4)" in files["README.md"]


def test_rl_zoo_fetches_and_plays_what_we_push(files, python, monkeypatch):
    monkeypatch.setenv("TRUST_REMOTE_CODE", "True")
    python("-m", "rl_zoo3.load_from_hub", "--algo", "ppo", "--env", "Pendulum-v1", "-orga", "me", "-f", "theirs")
    done = python("-m", "rl_zoo3.enjoy", "--env", "Pendulum-v1", "-f", "theirs", "--no-render", "-n", 200)
    assert f"Episode Reward: {api.evaluate(env='Pendulum-v1', episodes=1).mean_reward:.1f}"[:-1] in done.stdout


def test_a_dry_run_needs_no_token_and_its_folder_plays(zoo, refused):
    zoo(TRAIN)
    assert "needs a Hugging Face token" in refused(f"{PUSH} -orga me")
    assert "needs a Hugging Face token" in refused(f"{TRAIN} --upload-to me")
    zoo(f"{PUSH} --dry-run repo")
    assert api.evaluate("repo", episodes=1) == api.evaluate(env="Pendulum-v1", episodes=1)
    assert "not an empty folder" in refused(f"{PUSH} --dry-run repo")


def test_upload_to_pushes_when_the_run_ends(hub, zoo, monkeypatch):
    line = "train --algo a2c --env toys:Counter-v0 -n 10 --upload-to me"
    assert "the repo gets no video" in zoo(line).err
    assert json.loads(hub.repos["me/a2c-Counter-v0"]["results.json"])["mean_reward"] == 5
    assert "names toys, which a downloaded agent may not" in (
        zoo("load_from_hub --algo a2c --env toys:Counter-v0 -orga me -f got").err
        + zoo("enjoy got/a2c/toys-Counter-v0_1", status=2).err
    )
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    errors = zoo(line, status=1).err
    assert "does not let your token write" in errors and "push_to_hub logs/a2c/toys-Counter-v0_2 -orga me" in errors


def test_no_repo_and_no_network(hub, zoo, refused, monkeypatch):
    assert "the Hub has no repo me/ppo-Pendulum-v1" in refused(FETCH)
    assert "load_from_hub --algo ppo --env CartPole-v1 -f logs -orga sb3" in refused("enjoy")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    assert "error: cannot reach http://127.0.0.1:1; check the network" in zoo(FETCH, status=1).err
    assert not Path("fetched").exists()


def test_a_download_overwrites_nothing_and_leaves_no_half_run(hub, files, zoo, refused):
    hub.broken_file = "vec_normalize.pkl"
    assert "the Hub answered 410" in zoo(FETCH, status=1).err and not list(Path().glob("fetched/*/*"))
    hub.broken_file = None
    zoo(FETCH), zoo(FETCH)
    assert sorted(path.name for path in FETCHED.parent.iterdir()) == ["Pendulum-v1_1", "Pendulum-v1_2"]
    (FETCHED / "notes.txt").write_text("mine")
    assert "--force" in refused(f"{FETCH} --exp-id 1")
    zoo(f"{FETCH} --exp-id 1 --force")
    (kept,) = Path("fetched").rglob("notes.txt")
    assert kept.parent != FETCHED
    zoo(f"{FETCH} --exp-id -1")
    assert "--force" in refused(f"{FETCH} --exp-id -1")
    assert api.load_agent(env="Pendulum-v1", folder="fetched", exp_id=-1).timesteps == 64


def test_a_repo_with_only_a_model_and_a_config_is_fetched_when_missed(hub, zoo):
    import stable_baselines3

    stable_baselines3.A2C("MlpPolicy", "CartPole-v1").save(model := io.BytesIO())
    hub.repos["sb3/a2c-CartPole-v1"] = {"a2c-CartPole-v1.zip": model.getvalue(), "config.yml": b"policy: MlpPolicy"}
    assert "Result: " in zoo("enjoy --algo a2c -f rl-trained-agents -n 5").out
    assert "Scored 1 of 1" in zoo("benchmark --log-dir other/rl-trained-agents -n 5").out


def test_members_of_the_metrics_cannot_escape_or_pose_as_ours(files, zoo, refused):
    def metrics(name):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr(name, "marker")
        files["train_eval_metrics.zip"] = content.getvalue()

    for name in ("../../marker", f"{Path.cwd()}/marker"):
        metrics(name)
        assert "points outside the archive" in refused(FETCH)
    assert not list(Path().rglob("marker")) and not FETCHED.exists()
    metrics("run.json")
    assert zoo(FETCH) and not (FETCHED / "run.json").exists()


def test_benchmark_scores_what_it_can_and_lists_the_rest(zoo):
    api.train("a2c", "Counter-v0", n_timesteps=10, log_folder="all/=<b>|", eval_freq=-1, verbose=0)
    broken = api.train("a2c", "Counter-v0", n_timesteps=10, log_folder="all", eval_freq=-1, verbose=0).path
    (broken / "Counter-v0.zip").write_text("damaged")
    assert "Scored 1 of 2" in zoo("benchmark --log-dir all --benchmark-dir out -n 12 --n-envs 2 --no-hub").out
    good, bad = csv.DictReader(Path("out/benchmark.csv").read_text().splitlines())
    assert (good["mean_reward"], good["eval_episodes"], good["run"]) == ("5.0", "4", "'=<b>|/a2c/Counter-v0_1")
    page = Path("out/benchmark.md").read_text()
    assert "not a zip file" in bad["error"] and "not a zip file" in page and r"| =&lt;b>\|/a2c" in page


def test_text_stays_text():
    assert csv_text([["-1+1", -1.5, "@x", "a,b"]]) == "'-1+1,-1.5,'@x,\"a,b\"\n"
    assert markdown_table(["a_b"], [["[x](y)\n_z_"]]) == "| a_b |\n| --- |\n| \\[x\\](y) \\_z\\_ |\n"
    assert code_block("```\n# out", "") == "````\n```\n# out\n````"
