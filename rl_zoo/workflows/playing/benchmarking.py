"""Scores every agent under a folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import make_printer, warn
from rl_zoo.errors import HubError, InputError, blame, describe
from rl_zoo.runs.files import numbered_folders, write_text
from rl_zoo.runs.finding import PUBLISHED_FOLDER, find_runs
from rl_zoo.text_tables import csv_text, markdown_table
from rl_zoo.workflows.playing.loading import load_agent
from rl_zoo.workflows.playing.scoring import score_steps
from rl_zoo.workflows.playing.sessions import is_deterministic, session

_COLUMNS = ("algo", "env_id", "mean_reward", "std_reward", "n_timesteps", "eval_timesteps", "eval_episodes", "run")


def benchmark(choice: PlaySpec) -> None:
    say = make_printer(choice.verbose)
    has_published = Path(PUBLISHED_FOLDER).is_dir() and not find_runs(Path(RunSpec.log_folder))
    root = Path(choice.folder or (PUBLISHED_FOLDER if has_published else RunSpec.log_folder)).expanduser()
    if choice.folder and root.name == PUBLISHED_FOLDER and not choice.no_hub:
        _fetch_missing(root, choice)
    runs = find_runs(root)[: 1 if choice.test_mode else None]
    if not runs:
        raise InputError(f"no runs under {root}")
    output = Path(choice.output_folder or Path(RunSpec.log_folder, "benchmark")).expanduser()
    with blame("--benchmark-dir"):
        output.mkdir(parents=True, exist_ok=True)

    rows, failures = [], []
    for run in runs:
        name = str(run.path.relative_to(root))
        try:
            rows.append([*_score(replace(choice, path=str(run.path), verbose=0)), name])
            say(f"{name}: {rows[-1][2]:.2f} +/- {rows[-1][3]:.2f} over {rows[-1][6]} episodes")
        except Exception as error:
            failures.append([name, describe(error)])
            warn(f"{name} is left out: {failures[-1][1]}")
        # After each agent, so that stopping loses none.
        _write(output, rows, failures, choice)
    say(f"Scored {len(rows)} of {len(runs)} agents. Saved {output / 'benchmark.md'} and {output / 'benchmark.csv'}")
    if not rows:
        raise InputError(f"no agent under {root} could be played")


def _score(choice: PlaySpec) -> list[Any]:
    agent = load_agent(choice)
    with session(agent, choice, choice.n_envs) as env:
        scores = score_steps(agent.model, env, choice.n_timesteps, is_deterministic(agent, choice))
    figures = scores.mean_reward, scores.std_reward, agent.timesteps, sum(scores.lengths), scores.episodes
    return [agent.algo, agent.env_id, *figures]


def _write(output: Path, rows: list[list[Any]], failures: list[list[str]], choice: PlaySpec) -> None:
    text = (
        f"# Scores\n\nRaw scores of whole episodes, over at least {choice.n_timesteps:,} steps from seed {choice.seed}."
        f" `std_reward` is that of the episodes of one training run.\n\n{markdown_table(_COLUMNS, rows)}"
    )
    if failures:
        text += f"\n## Could not be played\n\n{markdown_table(('run', 'reason'), failures)}"
    write_text(output / "benchmark.md", text)
    blanks = [None] * (len(_COLUMNS) - 1)
    table: list[list[Any]] = [
        [*_COLUMNS, "error"],
        *([*row, None] for row in rows),
        *([*blanks, *failure] for failure in failures),
    ]
    write_text(output / "benchmark.csv", csv_text(table))


def _fetch_missing(root: Path, choice: PlaySpec) -> None:
    from rl_zoo.saving.hub.download import download, published_agents

    try:
        for algo, env_id in published_agents()[: 1 if choice.test_mode else None]:
            try:
                if not numbered_folders(root / algo, env_id):
                    download(replace(choice, algo=algo, env=env_id))
            except InputError as error:
                warn(describe(error))
    except HubError as error:
        warn(f"scoring only the agents that are here: {error}")
