"""Runs the commands and examples of the README and docs/, each page in its own order, on small budgets."""

import importlib
import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# What a page takes for granted.
BEFORE = {
    "playing.md": ["train --env Alien-v5 --save-freq 24"],
    "sharing.md": ["train --env CartPole-v1", "push_to_hub --env CartPole-v1 -orga sb3"],
}
# A command that reads the page's YAML block.
WITH_YAML = {
    "experiments.md": "train experiment=mine.yaml n_jobs=1 seeds=[1]",
    "settings.md": "train --env Pendulum-v1 -conf mine.yaml",
    "tuning.md": "tune --env CartPole-v1 --search-space mine.yaml",
}
SHORT_GAMES = "--env-kwargs max_episode_steps:20"
SMALL = {
    "benchmark": "-n 5",
    "enjoy": "-n 5",
    "evaluate": "--episodes 2 --n-envs 2",
    "push_to_hub": "-n 3 --episodes 1",
    "record_training": "-n 3",
    "record_video": "-n 3",
    "train": f"--eval-episodes 1 --n-eval-envs 1 --n-jobs 1 --device cpu {SHORT_GAMES}",
    "tune": f"--eval-episodes 1 --n-jobs 1 --n-trials 2 --confirm-seeds 1 --no-optim-plots {SHORT_GAMES}",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """Without `python -m rl_zoo.`. One for torchrun runs as a single rank; e2e/test_clusters.py has several."""
    lines = "\n".join(blocks(page, "bash")).replace("\\\n", "").replace("&&", "\n")
    return re.findall(r"-m rl_zoo\.([^#\n]+)", lines)


def shrunk(command):
    name, *words = shlex.split(command)
    words += SMALL.get(name, "").split()
    if name in ("train", "tune"):
        words += [f"hp.n_timesteps={48 if ' -n ' in command else 24}", "hp.n_envs=3"]
        words += [] if "sac" in command else ["hp.n_steps=4"]
        words += ["--print-config"] if "slurm" in command else []
    return name, *words


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands(page, zoo, hub):
    assert len(blocks(page, "yaml")) == (page in WITH_YAML)
    for text in blocks(page, "yaml"):
        Path("mine.yaml").write_text(text, encoding="utf-8")
    for command in [*BEFORE.get(page, []), *commands(page), *filter(None, [WITH_YAML.get(page)])]:
        zoo(*shrunk(command))
    assert {json.loads(path.read_bytes())["status"] for path in Path("logs").rglob("run.json")} == {"finished"}


def test_the_python_examples():
    for example in (example for page in PAGES for example in blocks(page, "python")):
        Path("example.py").write_text(example, encoding="utf-8")
        runpy.run_path("example.py")
    assert Path("cartpole.zip").is_file() and Path("logs/ppo/Pendulum-v1_1/best_model.zip").is_file()


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("results")


def test_the_entries_marked_as_verified_are_those_with_results(results):
    marked = {
        (table.stem, env)
        for table in ROOT.glob("hyperparams/*.yml")
        for env in re.findall(r"(?m)^(\S+):.*# verified$", table.read_text(encoding="utf-8"))
    }
    listed = re.findall(r"(?m)^\| ([a-z]\w+) \| (\S+-v\d) \|", PAGES["results.md"].read_text(encoding="utf-8"))
    assert marked == set(listed) == {(entry.algo, entry.env) for entry in results.ENTRIES}


def test_the_results_are_regenerated_from_runs(results):
    Path("docs/images").mkdir(parents=True)
    Path("docs/results.md").write_text("Before\n\n| old |\n|---|\n\nAfter\n\n| kept |\n")
    results.regenerate([results.Entry("ppo", "CartPole-v1", 499.0)], Path("logs"), Path("docs"))
    before, table, *after = Path("docs/results.md").read_text().split("\n\n")
    assert (before, after) == ("Before", ["After", "| kept |\n"])
    algo, env, steps, score, _, published, _ = table.splitlines()[-1].strip("| ").split(" | ")
    assert (algo, env, steps, published) == ("ppo", "CartPole-v1", "100,096", "499.0") and 200 < float(score) <= 500
    assert Path("docs/images/results.png").read_bytes().startswith(b"\x89PNG")
