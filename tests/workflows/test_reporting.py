import csv
import json
import os
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from rl_zoo.config.spec import ReportSpec
from rl_zoo.runs.files import claim_folder
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import Scores, write_evaluations
from rl_zoo.workflows.reporting import grouping, plotting

PUBLISHED = Path(os.environ.get("RL_ZOO_PUBLISHED_AGENTS", "nowhere")).absolute()
RECORD = RunRecord(algo="", env="", seed=0, core="sb3", device="cpu", num_threads=1, total_timesteps=100, settings={})


def fake_run(score, seed, env="CartPole-v1", algo="a2c", hp=None, root="logs", **changes):
    """Evaluations of half the score and of the score, and ten training episodes that rise to it, 6 s apart."""
    folder = RunFolder.of(claim_folder(Path(root, algo), folder_name(env)), env)
    settings = {"hp": {"n_timesteps": 100, "gamma": 0.99, **(hp or {})}}
    fields = {"status": "finished", "timesteps": 100, "overridden": list(hp or ()), "settings": settings} | changes
    replace(RECORD, algo=algo, env=env, seed=seed, **fields).write(folder.record)
    scores = {step: Scores((score * step / 100,), (1,), (False,)) for step in (50, 100) if step <= fields["timesteps"]}
    write_evaluations(folder.evaluations, scores)
    rows = "".join(f"{score * step / 10},10,{6 * step}\n" for step in range(1, fields["timesteps"] // 10 + 1))
    (folder.path / "0.monitor.csv").write_text(f'#{{"t_start": 0}}\nr,l,t\n{rows}')
    return folder.path


@pytest.fixture
def report(zoo):
    def run(flags=""):
        zoo(f"report -o out {flags}")
        data = json.loads(Path("out/report.json").read_text(encoding="utf-8"))
        data["groups"] = {(group["env"], group["label"]): group for group in data["groups"]}
        return data | {"notes": {note["what"]: note["why"] for note in data["notes"]}}

    return run


def test_unlike_runs_are_never_pooled(report):
    for seed, score in enumerate([1, 2, 6]):
        fake_run(score, seed)
        fake_run(10 * score, seed, hp={"gamma": 0.5})
    fake_run(7, 0, algo="dqn")
    groups = report()["groups"]
    assert {label: own["mean"] for (_, label), own in groups.items()} == {"a2c": 3, "a2c (gamma=0.5)": 30, "dqn": 7}
    assert groups["CartPole-v1", "a2c"]["high"] == pytest.approx(9.572, abs=1e-3)
    assert groups["CartPole-v1", "dqn"]["high"] is None
    assert "| gamma | 0.99 | 0.5 |" in Path("out/report.md").read_text()
    assert report("-k training")["groups"]["CartPole-v1", "dqn"]["mean"] == 7


def test_missing_short_and_failed_runs_are_named_and_never_zero(report):
    good, twin = fake_run(10, 1), fake_run(10, 1)
    failed = fake_run(10, 2, status="failed", timesteps=60, error="a mishap")
    short = fake_run(10, 3, timesteps=50)
    unreadable = fake_run(10, 4)
    (unreadable / "run.json").write_text("{")
    fake_run(10, 1, algo="dqn", status="interrupted", timesteps=20)
    fake_run(1, 1, root="logs/a2c/studies/one/trials/0")
    data = report("-e CartPole-v1 Pendulum-v1")
    assert data["groups"]["CartPole-v1", "a2c"]["paths"] == [str(twin)]
    assert data["groups"]["CartPole-v1", "dqn"]["mean"] is None
    assert "| CartPole-v1 | dqn | 0 (1 left out) | no data |" in Path("out/report.md").read_text()
    notes = data["notes"]
    assert notes[str(failed)] == "failed, at 60 of 100 steps: a mishap" and notes["Pendulum-v1"] == "no data"
    assert notes[str(short)].startswith("short") and "has the seed of" in notes[str(good)]
    assert "cannot be read" in notes[str(unreadable)] and notes["dqn on CartPole-v1"] == "has no run with seed 2, 3"
    assert report("-max 50")["groups"]["CartPole-v1", "a2c"]["scores"] == [5, 5, 5]


def test_across_envs_with_human_normalised_atari(report):
    for seed in (1, 2):
        for algo, breakout, pong in [("a2c", 30.5, -20.7), ("dqn", 59.3, 14.6)]:
            fake_run(breakout, seed, "Breakout-v5", algo)
            fake_run(pong, seed, "ALE/Pong-v5", algo, hp={"gamma": 0.9}, overridden=[])
    fake_run(1, 1, "Breakout-v5", "qrdqn")
    data = report()
    assert data["groups"]["Breakout-v5", "dqn"]["human_normalised"] == pytest.approx(2)
    means = data["across_envs"]["interquartile_means"]
    assert means == {"a2c": pytest.approx([0.5] * 3), "dqn": pytest.approx([1.5] * 3)}
    assert data["across_envs"]["improvements"] == [["a2c", "dqn", 0, 0, 0]]
    assert "no data on ALE/Pong-v5" in data["notes"]["qrdqn"] and Image.open("out/across_envs.png").width == 1000


def test_labels_stay_text_and_the_page_stands_alone(report):
    label, env = "=1+1<script>$x^$", "_<i>Toy</i>-v0"
    (videos := fake_run(1, 1, env) / "videos").mkdir()
    (videos / "a #1.mp4").touch()
    fake_run(1, 1, env, root="other")
    assert len(report(f"-f logs other -l {label} _b")["groups"]) == 2
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, pairs: tags.append((tag, dict(pairs))), texts.append
    parser.feed(Path("out/index.html").read_text(encoding="utf-8"))
    assert {env, f"{label} a2c"} <= set(texts) and not {"script", "i", "link"} & {tag for tag, _ in tags}
    assert all(own["src"].startswith("data:image/png") for tag, own in tags if tag == "img")
    (link,) = (own["href"] for tag, own in tags if tag == "a" and not own["href"].startswith("#"))
    assert Path("out", unquote(link)).is_file()
    assert next(csv.DictReader(Path("out/scores.csv").read_text().splitlines()))["label"] == f"'{label} a2c"


def test_curves_and_bands():
    for seed, score in enumerate([10, 30]):
        fake_run(score, seed)
    (group,) = grouping.collect(ReportSpec()).groups
    curves = [plotting.training_curve(run, "time", "reward", 40, window=2) for run in group.members]
    np.testing.assert_allclose(curves[0][1:], [[0.1, 0.2, 0.3, 0.4], [1, 1.5, 2.5, 3.5]])
    for count, bands in [(1, 0), (2, 1)]:
        axes = Figure().subplots()
        (line,) = plotting.draw_curves(axes, {"a2c": curves[:count]}, plotting.styles_for([group]), "time", "reward")
        assert len(axes.collections) == bands and line.get_ydata()[-1] == 3.5 * count


def test_choosing_envs_and_plotting_without_a_display(zoo, refused, report):
    fake_run(1, 1, "MountainCar-v0")
    fake_run(2, 1, "MountainCarContinuous-v0")
    for word in ("MountainCar-v0", "MountainCar"):
        assert list(report(f"-e {word} -a A2C")["groups"]) == [("MountainCar-v0", "a2c")]
    assert "logs/training_curves.png" in zoo("plot_train -a a2c -e MountainCar-v0 -x time -w 3 --figsize 4 3").out
    assert Image.open("logs/training_curves.png").size == (400, 300)
    assert "no data: no runs of Acrobot-v1" in refused("plot_train -e Acrobot-v1")
    assert "no data" in zoo("plot_train -y success", status=2).err
    assert "rl_zoo.report" in refused("plot_from_file -i results.pkl")
    assert zoo("all_plots -a a2c -e MountainCar -f logs/ -o out --no-display")


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs RL_ZOO_PUBLISHED_AGENTS")
def test_rl_zoos_runs(report, zoo):
    groups = report(f"-f {PUBLISHED}")["groups"]
    for run in PUBLISHED.glob("*/*_1"):
        (group,) = (own for own in groups.values() if own["paths"] == [str(run)])
        assert group["mean"] == pytest.approx(np.load(run / "evaluations.npz")["results"][-1].mean())
    assert zoo(f"runs -f {PUBLISHED}").out.count("finished") == 10


def test_runs_lists_filters_and_tells_the_dead(zoo, refused, python):
    with subprocess.Popen(["true"]) as gone:
        pass
    fake_run(1, 1, best_mean_reward=1234.5, name="mine")
    fake_run(1, 2, status="running", timesteps=50, pid=gone.pid)
    fake_run(1, 3, algo="dqn", status="running")
    lines = [line.split() for line in zoo("runs").out.splitlines()]
    assert lines[1] == ["logs/a2c/CartPole-v1_1", "finished", "100", "100%", "0", "1,234.50", "1", "mine"]
    assert [line[1:4] for line in lines[2:]] == [["died", "50", "50%"], ["running", "100", "100%"]]
    (died,) = json.loads(zoo("runs --json --algo a2c --env CartPole-v1 --status died").out)
    assert (died["seed"], died["path"]) == (2, "logs/a2c/CartPole-v1_2")
    assert "no folder nowhere" in refused("runs -f nowhere")
    done = python("-X", "importtime", "-m", "rl_zoo.runs", "--name", "mine")
    assert done.stdout.count("\n") == 2 and " numpy" not in done.stderr
