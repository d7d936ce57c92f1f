"""Runs the commands and examples of the README and docs/, each page in its own order, on small budgets."""

import importlib
import json
import re
import runpy
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rl_zoo import api

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# The commands that a page takes to have been run already.
PREREQUISITES = {
    "deploying.md": ["train --env CartPole-v1"],
    "playing.md": ["train --env Alien-v5 --save-freq 24"],
    "sharing.md": ["train --env CartPole-v1", "push_to_hub --env CartPole-v1 -orga sb3"],
}
# For each page that has a YAML block, a command that reads it from mine.yaml.
YAML_COMMANDS = {
    "experiments.md": "train experiment=mine.yaml n_jobs=1 seeds=[1]",
    "own-env.md": "train --algo maskable_ppo --env examples/courier.py:Courier -conf mine.yaml",
    "settings.md": "train --env Pendulum-v1 -conf mine.yaml",
    "tuning.md": "tune --env CartPole-v1 --search-space mine.yaml",
}
SHORT_EPISODES = "--env-kwargs max_episode_steps:8"  # Each env finishes one, so that there is something to plot.
# The flags that are appended to a command to make it quick.
QUICK_FLAGS = {
    "benchmark": "-n 5",
    "check_env": "-n 100",
    "enjoy": "-n 5",
    "evaluate": "--episodes 2 --n-envs 2",
    "export": "-n 20",
    "push_to_hub": "-n 3 --episodes 1",
    "record_training": "-n 3",
    "record_video": "-n 3",
    "train": f"--eval-episodes 1 --n-eval-envs 1 --n-jobs 1 --device cpu {SHORT_EPISODES}",
    "tune": f"--eval-episodes 1 --n-jobs 1 --n-trials 2 --confirm-seeds 1 --no-optim-plots {SHORT_EPISODES}",
}

LOCAL_LINK = re.compile(r"\]\((?!http)(?P<path>[^)#]*)#?(?P<anchor>[^)]*)\)")


def text_of(path):
    return path.read_text(encoding="utf-8")


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(PAGES[page]), re.DOTALL)


def commands_of(page):
    """Our commands in a page's bash blocks, each from what follows `-m rl_zoo.`.

    So one for torchrun runs as a single rank; e2e/test_clusters.py has several.
    """
    script = "\n".join(code_blocks(page, "bash"))
    one_command_a_line = script.replace("\\\n", "").replace("&&", "\n")
    return re.findall(r"-m rl_zoo\.([^#\n]+)", one_command_a_line)


def made_quick(command):
    """The words of `command`, followed by the flags and overrides that shrink its work."""
    name, *arguments = shlex.split(command)
    if not (name.startswith("record") and "--episodes" in arguments):
        arguments += QUICK_FLAGS.get(name, "").split()
    if name in ("train", "tune"):
        # A command with `-n` may extend an earlier run, so its budget has to be the larger one.
        budget = 24 * (1 + (" -n " in command) + ("--resume" in command))
        arguments += [f"hp.n_timesteps={budget}", "hp.n_envs=3"]
        if "sac" not in command:
            arguments.append("hp.n_steps=4")
        if "slurm" in command:
            arguments.append("--print-config")
    return [name, *arguments]


@pytest.fixture
def examples(monkeypatch):
    """A copy of examples/ in the working directory, as a reader has in the checkout."""
    monkeypatch.syspath_prepend(Path.cwd())
    yield Path(shutil.copytree(ROOT / "examples", "examples"))
    for name in [name for name in sys.modules if name.startswith(("examples", "courier"))]:
        del sys.modules[name]


PAGES_WITH_COMMANDS = [page for page in PAGES if commands_of(page)]


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS)
def test_each_yaml_block_has_a_command_that_reads_it(page):
    expected = 1 if page in YAML_COMMANDS else 0
    assert len(code_blocks(page, "yaml")) == expected


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS)
def test_the_commands_of_a_page_run_to_their_end(page, zoo, hub, examples, capsys):
    commands = [*PREREQUISITES.get(page, []), *commands_of(page)]
    if page in YAML_COMMANDS:
        Path("mine.yaml").write_text(code_blocks(page, "yaml")[0], encoding="utf-8")
        commands.append(YAML_COMMANDS[page])
    for command in commands:
        zoo(*made_quick(command))
    statuses = {json.loads(record.read_bytes())["status"] for record in Path("logs").rglob("run.json")}
    assert statuses == {"finished"}
    if page == "own-env.md":
        runpy.run_module("examples.courier_deployed")
        assert capsys.readouterr().out.startswith("Route [0, ")
        assert code_blocks(page, "yaml") == [text_of(examples / "courier.yml")]


def test_the_python_examples_run(examples):
    for page in PAGES:
        for example in code_blocks(page, "python"):
            Path("example.py").write_text(example, encoding="utf-8")
            runpy.run_path("example.py")
    assert Path("cartpole.zip").is_file()
    assert Path("logs/ppo/Pendulum-v1_1/best_model.zip").is_file()


def anchors_of(path):
    """The anchors that GitHub makes from a page's headings."""
    headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for link in LOCAL_LINK.finditer(text_of(page)):
        target = page.parent / link["path"] if link["path"] else page
        assert target.is_file()
        if link["anchor"]:
            assert link["anchor"] in anchors_of(target)


# docs/results.md, and the script that writes it


@pytest.fixture
def results_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")  # The script's worker processes import it too.
    return importlib.import_module("results")


def entries_with_results():
    """The algorithm and the env of each row of the page's first table, which has the runs of a whole budget."""
    first_table = re.search(r"(^\|.*\n)+", text_of(PAGES["results.md"]), re.MULTILINE)[0]
    return set(re.findall(r"^\| ([a-z]\w+) \| (\S+-v\d) \|", first_table, re.MULTILINE))


def test_the_entries_marked_as_verified_are_those_with_results():
    marked = set()
    for table in ROOT.glob("hyperparams/*.yml"):
        for env in re.findall(r"^(\S+):.*# verified$", text_of(table), re.MULTILINE):
            marked.add((table.stem, env))
    assert marked == entries_with_results()


def test_the_page_has_the_figures_that_the_script_has_kept(results_script):
    measurements = json.loads((ROOT / "docs/results.json").read_bytes())
    page = text_of(PAGES["results.md"])
    assert measurements.keys() <= {entry.name for entry in results_script.ENTRIES}
    for table in results_script.tables_of(results_script.ENTRIES, measurements):
        assert table in page


def test_the_script_measures_some_entries_and_keeps_the_others(results_script, monkeypatch):
    Path("docs/images").mkdir(parents=True)
    Path("docs/results.md").write_text("Before\n\n| old |\n\n| old |\n\nAfter\n\n| kept |\n")
    Path("docs/results.json").write_text(
        json.dumps({"a2c:Old-v0": {"1": {"steps": 40, "score": 7, "curve": [7] * 40}}})
    )
    old = results_script.Entry("a2c", "Old-v0", published_score=9)
    early = results_script.Entry("ppo", "CartPole-v1", published_curve={2000: 20}, seeds=(1,))
    monkeypatch.setattr(results_script, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    results_script.regenerate([old, early], [early], Path("logs"), Path("docs"), n_jobs=1)

    before, scores, stopped_early, *after = Path("docs/results.md").read_text().split("\n\n")
    assert (before, after) == ("Before", ["After", "| kept |\n"])
    assert scores.endswith("| a2c | Old-v0 | 40 | 7.0 | 7.0 | 9.0 |")
    last_episodes = api.load_run("logs/ppo/CartPole-v1_1").episodes()["reward"][-20:]
    assert stopped_early.endswith(f"| ppo | CartPole-v1 | 2,000 | {round(float(last_episodes.mean()), 1)} | 20.0 |")
    assert Path("docs/images/results.png").read_bytes().startswith(b"\x89PNG")
