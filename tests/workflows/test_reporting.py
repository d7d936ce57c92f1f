"""Tests `report`, `plot_train` and `runs` on run folders that are made up, and on RL Baselines3 Zoo's."""

import csv
import errno
import json
import os
import subprocess
from contextlib import chdir
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from fake_runs import fake_run
from matplotlib.figure import Figure
from PIL import Image

from rl_zoo.__main__ import main
from rl_zoo.config.spec import ReportSpec
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.reading import read_run
from rl_zoo.runs.run_data import RunData
from rl_zoo.workflows.reporting import charts, figures
from rl_zoo.workflows.reporting.curves import training_curve
from rl_zoo.workflows.reporting.grouping import FoundRun
from rl_zoo.workflows.reporting.labels import compare
from rl_zoo.workflows.reporting.results import compute_results

PUBLISHED = Path(os.environ.get("RL_ZOO_PUBLISHED_AGENTS", "nowhere")).absolute()
needs_published_agents = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs RL_ZOO_PUBLISHED_AGENTS")


class Report:
    """The files that `report` writes when it is run in `directory`. Drawing is slow, so tests share reports."""

    def __init__(self, directory, flags=""):
        with chdir(directory):
            main(["report", "-o", "out", *flags.split()])
        self.folder = Path(directory, "out")
        self.data = json.loads(self.text_of("report.json"))
        self.groups = {(group["env"], group["label"]): group for group in self.data["groups"]}
        self.notes = {note["what"]: note["why"] for note in self.data["notes"]}

    def text_of(self, name):
        return (self.folder / name).read_text(encoding="utf-8")


def labels(**spec_fields):
    """The label of each group under `logs`, by env and algorithm."""
    return [group.label for group in compute_results(ReportSpec(**spec_fields)).groups]


# Groups and their labels


@pytest.fixture(scope="module")
def three_methods(tmp_path_factory):
    directory = tmp_path_factory.mktemp("three_methods")
    with chdir(directory):
        for seed, score in enumerate([1, 2, 6]):
            fake_run(score, seed)
            fake_run(10 * score, seed, hp={"gamma": 0.5})
        fake_run(7, seed=0, algo="dqn")
    return Report(directory)


def test_unlike_runs_are_never_pooled(three_methods):
    means = {group["label"]: group["mean"] for group in three_methods.groups.values()}
    assert means == {"a2c": 3, "a2c (gamma=0.5)": 30, "dqn": 7}


def test_several_seeds_get_an_interval(three_methods):
    assert three_methods.groups["CartPole-v1", "a2c"]["high"] == pytest.approx(9.572, abs=1e-3)


def test_a_single_seed_gets_no_interval(three_methods):
    assert three_methods.groups["CartPole-v1", "dqn"]["high"] is None


def test_the_settings_that_differ_are_listed(three_methods):
    assert "| gamma | 0.99 | 0.5 |" in three_methods.text_of("report.md")


def test_runs_can_be_scored_by_their_last_training_episodes():
    fake_run(7, seed=0)
    assert Report(".", "-k training").groups["CartPole-v1", "a2c"]["mean"] == 7


@pytest.mark.parametrize("core", ["fast", "sb3"])
def test_a_core_that_all_runs_share_is_not_in_their_labels(core):
    fake_run(1, seed=0, core=core)
    fake_run(1, seed=0, core=core, hp={"gamma": 0.5})
    assert labels() == ["a2c", "a2c (gamma=0.5)"]


def test_cores_that_are_compared_on_one_env_are_named_on_all():
    fake_run(1, seed=0, env="Acrobot-v1", core="fast")
    fake_run(1, seed=0, env="CartPole-v1", core="fast")
    fake_run(1, seed=0, env="CartPole-v1", core="sb3")
    assert labels() == ["a2c (core=fast)", "a2c (core=fast)", "a2c (core=sb3)"]


def test_an_option_that_the_user_set_is_in_the_label():
    fake_run(1, seed=0, options={"loop": "sync", "env_groups": 1})
    fake_run(1, seed=0, options={"loop": "sebulba", "env_groups": 2})
    assert labels() == ["a2c", "a2c (loop=sebulba)"]


def test_a_zoo3_run_is_told_from_ours_without_naming_a_core():
    fake_run(1, seed=0, core="fast")
    zoo3_run = RunFolder.of(fake_run(1, seed=0), "CartPole-v1")
    zoo3_run.record.unlink()
    zoo3_run.config.parent.mkdir()
    zoo3_run.config.write_text("n_timesteps: 100\ngamma: 0.99\n")
    assert labels() == ["a2c", "a2c (trained_with=RL Zoo)"]


# Runs that are left out


@pytest.fixture(scope="module")
def flawed_runs(tmp_path_factory):
    """Of the runs of a2c, which are numbered from 1, only the second counts."""
    directory = tmp_path_factory.mktemp("flawed_runs")
    with chdir(directory):
        fake_run(10, seed=1)
        fake_run(10, seed=1)
        fake_run(10, seed=2, status="failed", timesteps=60, error="a mishap")
        fake_run(10, seed=3, timesteps=50)
        (fake_run(10, seed=4) / "run.json").write_text("{")
        fake_run(10, seed=1, algo="dqn", status="interrupted", timesteps=20)
        fake_run(1, seed=1, root="logs/a2c/studies/one/trials/0")
    return Report(directory, "-e CartPole-v1 Pendulum-v1")


def test_only_complete_runs_with_distinct_seeds_count(flawed_runs):
    assert flawed_runs.groups["CartPole-v1", "a2c"]["paths"] == ["logs/a2c/CartPole-v1_2"]


def test_a_group_without_scores_has_no_mean_rather_than_zero(flawed_runs):
    assert flawed_runs.groups["CartPole-v1", "dqn"]["mean"] is None
    assert "| CartPole-v1 | dqn | 0 (1 left out) | no data |" in flawed_runs.text_of("report.md")


@pytest.mark.parametrize(
    ("what", "why"),
    [
        ("logs/a2c/CartPole-v1_1", "has the seed of logs/a2c/CartPole-v1_2, which counts instead"),
        ("logs/a2c/CartPole-v1_3", "failed, at 60 of 100 steps: a mishap"),
        ("logs/a2c/CartPole-v1_4", "short, at 50 of 100 steps"),
        ("dqn on CartPole-v1", "has no run with seed 2, 3"),
        ("Pendulum-v1", "no data"),
    ],
)
def test_what_is_missing_or_left_out_is_noted(flawed_runs, what, why):
    assert flawed_runs.notes[what] == why


@pytest.mark.parametrize(
    ("starts", "labels"),
    [
        ([(1, "a.zip"), (2, "b.zip")], ["ppo"]),
        ([(1, "a.zip"), (1, "b.zip")], ["ppo (trained_agent=a.zip)", "ppo (trained_agent=b.zip)"]),
    ],
    ids=["a model for each seed", "one seed from two models"],
)
def test_first_weights_part_runs_only_where_a_seed_repeats(starts, labels):
    runs = [
        RunData(
            folder=RunFolder(Path("run"), "CartPole-v1"),
            algo="ppo",
            env="CartPole-v1",
            seed=seed,
            status="finished",
            budget=100,
            settings={},
            overridden=set(),
            free_options={"trained_agent": model},
        )
        for seed, model in starts
    ]
    assert [group.label for group in compare(map(FoundRun, runs)).groups] == labels


def test_an_unreadable_run_is_noted(flawed_runs):
    assert flawed_runs.notes["logs/a2c/CartPole-v1_5"].startswith("cannot be read")


def test_runs_below_a_number_of_steps_can_be_left_out():
    fake_run(1, seed=0)
    fake_run(1, seed=0, algo="dqn", timesteps=50, total_timesteps=50)
    assert labels(min_timesteps=100) == ["a2c"]


def test_the_median_can_be_shown_beside_the_mean(zoo):
    for seed, score in enumerate([1, 2, 6]):
        fake_run(score, seed)
    header, _, row = zoo("all_plots -median -min -1").out.splitlines()[:3]
    assert (header.split("|")[-2].strip(), row.split("|")[-2].strip()) == ("Median score", "2.00")


def test_unfinished_runs_count_up_to_a_step_that_they_reached():
    fake_run(10, seed=1)
    fake_run(10, seed=2, status="failed", timesteps=60)
    fake_run(10, seed=3, timesteps=50)
    assert Report(".", "-max 50").groups["CartPole-v1", "a2c"]["scores"] == [5, 5, 5]


# Across envs


@pytest.fixture(scope="module")
def two_games(tmp_path_factory):
    """In human-normalised scores, a2c has 1 on Breakout and 0 on Pong, and dqn has 2 and 1."""
    directory = tmp_path_factory.mktemp("two_games")
    with chdir(directory):
        for seed in (1, 2):
            for algo, breakout_score, pong_score in [("a2c", 30.5, -20.7), ("dqn", 59.3, 14.6)]:
                fake_run(breakout_score, seed, "Breakout-v5", algo)
                fake_run(pong_score, seed, "ALE/Pong-v5", algo, hp={"gamma": 0.9}, overridden=[])
        fake_run(1, seed=1, env="Breakout-v5", algo="qrdqn")
    return Report(directory)


def test_atari_scores_are_human_normalised(two_games):
    assert two_games.groups["Breakout-v5", "dqn"]["human_normalised"] == pytest.approx(2)


def test_each_method_gets_an_interquartile_mean_across_envs(two_games):
    means = two_games.data["across_envs"]["interquartile_means"]
    assert means == {"a2c": pytest.approx([0.5] * 3), "dqn": pytest.approx([1.5] * 3)}


def test_each_pair_of_methods_gets_a_probability_of_improvement(two_games):
    assert two_games.data["across_envs"]["improvements"] == [["a2c", "dqn", 0, 0, 0]]


def test_a_method_that_lacks_an_env_is_noted(two_games):
    assert "no data on ALE/Pong-v5" in two_games.notes["qrdqn"]


def test_the_comparison_across_envs_is_plotted(two_games):
    assert Image.open(two_games.folder / "across_envs.png").width == 1000


# The page

ODD_LABEL = "=1+1<script>$x^$"
ODD_ENV = "_<i>Toy</i>-v0"


class Page(HTMLParser):
    """The tags and the texts of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def values_of(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.tags if name == tag]


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    """Its labels, env and video have names that would mean something in HTML, a URL, a plot or a spreadsheet."""
    directory = tmp_path_factory.mktemp("odd_names")
    with chdir(directory):
        videos = fake_run(1, seed=1, env=ODD_ENV) / "videos"
        videos.mkdir()
        (videos / "a #1.mp4").touch()
        fake_run(1, seed=1, env=ODD_ENV, root="other")
    return Report(directory, f"-f logs other -l {ODD_LABEL} _b")


@pytest.fixture
def page(odd_names):
    return Page(odd_names.text_of("index.html"))


def test_folders_with_different_labels_are_not_pooled(odd_names):
    assert len(odd_names.groups) == 2


def test_names_stay_text_on_the_page(page):
    assert {ODD_ENV, f"{ODD_LABEL} a2c"} <= set(page.texts)
    tags = [tag for tag, _ in page.tags]
    assert "i" not in tags
    assert tags.count("script") == 2  # Plotly's and ours.


def test_the_page_loads_no_other_file(page):
    assert page.values_of("link", "href") == ["data:,"]
    assert not any("src" in attributes for _, attributes in page.tags)


def test_the_page_links_to_the_runs_videos(odd_names, page):
    (link,) = [target for target in page.values_of("a", "href") if not target.startswith("#")]
    assert (odd_names.folder / unquote(link)).is_file()


def test_a_label_is_no_formula_in_a_spreadsheet(odd_names):
    first_row = next(csv.DictReader(odd_names.text_of("scores.csv").splitlines()))
    assert first_row["label"] == f"'{ODD_LABEL} a2c"


# Curves


def curve_over_time(score):
    run = read_run(RunFolder.at(fake_run(score, seed=0)))
    return training_curve(run, "time", "reward", max_timesteps=40, window=2)


def draw(curves):
    axes = Figure().subplots()
    figures.draw_chart(axes, charts.Chart("Reward", "Time", [charts.mean_line("a2c", charts.LineStyle("C0"), curves)]))
    return axes


def test_a_training_curve_is_a_moving_average():
    curve = curve_over_time(score=10)
    np.testing.assert_allclose(curve.x, [0.1, 0.2, 0.3, 0.4])
    np.testing.assert_allclose(curve.y, [1, 1.5, 2.5, 3.5])


def test_one_run_is_drawn_without_a_band():
    axes = draw([curve_over_time(score=10)])
    (line,) = axes.lines
    assert line.get_ydata()[-1] == 3.5
    assert len(axes.collections) == 0


def test_two_runs_are_drawn_as_their_mean_with_a_band():
    axes = draw([curve_over_time(score=10), curve_over_time(score=30)])
    (line,) = axes.lines
    assert line.get_ydata()[-1] == 7
    assert len(axes.collections) == 1


# Choosing runs, and the commands that plot


@pytest.fixture
def mountain_cars():
    fake_run(1, seed=1, env="MountainCar-v0")
    fake_run(2, seed=1, env="MountainCarContinuous-v0")


@pytest.mark.parametrize("env", ["MountainCar-v0", "MountainCar"])
def test_an_env_is_not_confused_with_one_whose_name_contains_it(mountain_cars, env):
    assert list(Report(".", f"-e {env} -a A2C").groups) == [("MountainCar-v0", "a2c")]


def test_plot_train_saves_a_picture_where_there_is_no_display(mountain_cars, zoo):
    assert "logs/training_curves.png" in zoo("plot_train -a a2c -e MountainCar-v0 -x time -w 3 --figsize 4 3").out
    assert Image.open("logs/training_curves.png").size == (400, 300)


def test_plot_train_refuses_an_env_without_runs(mountain_cars, refused):
    assert "no data: no runs of Acrobot-v1" in refused("plot_train -e Acrobot-v1")


def test_plot_train_refuses_to_plot_successes_that_were_never_reported(mountain_cars, zoo):
    assert "no data" in zoo("plot_train -y success", status=2).err


def test_plot_from_file_points_to_report(refused):
    assert "rl_zoo.report" in refused("plot_from_file -i results.pkl")


@pytest.fixture
def nearly_full_disk(monkeypatch):
    """Leave room for all of a report but its page."""
    touch = Path.touch

    def touch_unless_it_is_the_page(path, **options):
        if "index.html" in path.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        touch(path, **options)

    monkeypatch.setattr(Path, "touch", touch_unless_it_is_the_page)


def test_a_report_that_does_not_fit_on_the_disk_fails_and_leaves_no_file(nearly_full_disk, zoo):
    fake_run(1, seed=0)
    assert "index.html: No space left on device" in zoo("report -o out", status=1).err
    assert list(Path("out").iterdir()) == []


def test_all_plots_writes_a_report(mountain_cars, zoo):
    zoo("all_plots -a a2c -e MountainCar -f logs/ -o out --no-display")
    assert Path("out/index.html").is_file()


# RL Baselines3 Zoo's runs


@needs_published_agents
def test_a_zoo3_run_is_scored_by_its_last_evaluation():
    groups = Report(".", f"-f {PUBLISHED}").groups.values()
    for run in PUBLISHED.glob("*/*_1"):
        (group,) = [group for group in groups if group["paths"] == [str(run)]]
        last_evaluation = np.load(run / "evaluations.npz")["results"][-1]
        assert group["mean"] == pytest.approx(last_evaluation.mean())


@needs_published_agents
def test_zoo3_runs_are_listed_as_finished(zoo):
    assert zoo(f"runs -f {PUBLISHED}").out.count("finished") == 10


# The command `runs`


@pytest.fixture
def finished_dead_and_live_runs():
    with subprocess.Popen(["true"]) as ended_process:
        pass
    fake_run(1, seed=1, best_mean_reward=1234.5, name="mine")
    fake_run(1, seed=2, status="running", timesteps=50, pid=ended_process.pid)
    fake_run(1, seed=3, algo="dqn", status="running")


def listed_rows(zoo):
    _header, *lines = zoo("runs").out.splitlines()
    return [line.split() for line in lines]


def test_runs_has_a_row_for_a_run(finished_dead_and_live_runs, zoo):
    assert listed_rows(zoo)[0][:8] == [
        "logs/a2c/CartPole-v1_1",
        "finished",
        "100",
        "100%",
        "0",
        "1.00",
        "1,234.50",
        "1",
    ]
    assert listed_rows(zoo)[0][-1] == "mine"


def test_runs_tells_a_dead_run_from_a_live_one(finished_dead_and_live_runs, zoo):
    _finished, dead, live = listed_rows(zoo)
    assert dead[1:4] == ["died", "50", "50%"]
    assert live[1:4] == ["running", "100", "100%"]


def test_runs_filters_its_json(finished_dead_and_live_runs, zoo):
    (record,) = json.loads(zoo("runs --json --algo a2c --env CartPole-v1 --status died").out)
    assert (record["seed"], record["path"]) == (2, "logs/a2c/CartPole-v1_2")


def test_runs_refuses_a_missing_folder(refused):
    assert "no folder nowhere" in refused("runs -f nowhere")


def test_runs_finds_a_name_without_importing_numpy(finished_dead_and_live_runs, python):
    process = python("-X", "importtime", "-m", "rl_zoo.runs", "--name", "mine")
    assert process.stdout.count("\n") == 2
    assert " numpy" not in process.stderr
