"""Carries out `benchmark`: it scores every agent under a folder, and writes the scores as Markdown and CSV."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import make_printer, warn
from rl_zoo.errors import HubError, InputError, blame, describe
from rl_zoo.runs.files import numbered_folders, write_text
from rl_zoo.runs.finding import find_runs
from rl_zoo.runs.model_choice import PUBLISHED_FOLDER
from rl_zoo.text_tables import csv_text, markdown_table
from rl_zoo.workflows.playing.loading import load_agent, read_agent
from rl_zoo.workflows.playing.scoring import score_steps
from rl_zoo.workflows.playing.sessions import is_deterministic, play_session


class _Score(NamedTuple):
    """The result of one agent. The fields are the columns of both files."""

    algo: str
    env_id: str
    mean_reward: float
    std_reward: float
    n_timesteps: int
    eval_timesteps: int
    eval_episodes: int
    run: str


class _Failure(NamedTuple):
    """An agent that could not be played. The fields are the columns of its table in the Markdown file."""

    run: str
    reason: str


def benchmark(spec: PlaySpec) -> None:
    """Score each agent that can be played, and list the others with the reason."""
    echo = make_printer(spec.verbose)
    root = _agents_folder(spec)
    if spec.folder and root.name == PUBLISHED_FOLDER and not spec.no_hub:
        _download_missing_agents(root, spec)
    runs = find_runs(root)
    if not runs:
        raise InputError(f"no runs under {root}")
    if spec.test_mode:
        runs = runs[:1]

    output_folder = Path(spec.output_folder or Path(RunSpec.log_folder, "benchmark")).expanduser()
    markdown_path = output_folder / "benchmark.md"
    csv_path = output_folder / "benchmark.csv"
    with blame("--benchmark-dir"):
        output_folder.mkdir(parents=True, exist_ok=True)

    scores: list[_Score] = []
    failures: list[_Failure] = []
    for run in runs:
        name = str(run.path.relative_to(root))
        try:
            score = _score_agent(replace(spec, path=str(run.path), verbose=0), name)
            scores.append(score)
            echo(f"{name}: {score.mean_reward:.2f} +/- {score.std_reward:.2f} over {score.eval_episodes} episodes")
        except Exception as error:
            reason = describe(error)
            failures.append(_Failure(name, reason))
            warn(f"{name} is left out: {reason}")
        # The files are written after each agent, so that stopping loses no score.
        write_text(markdown_path, _as_markdown(scores, failures, spec))
        write_text(csv_path, _as_csv(scores, failures))

    echo(f"Scored {len(scores)} of {len(runs)} agents. Saved {markdown_path} and {csv_path}")
    if not scores:
        raise InputError(f"no agent under {root} could be played")


def _agents_folder(spec: PlaySpec) -> Path:
    """The folder that was asked for. By default it is the log folder, or if that has no runs the published agents."""
    if spec.folder:
        return Path(spec.folder).expanduser()
    log_folder = Path(RunSpec.log_folder)
    if Path(PUBLISHED_FOLDER).is_dir() and not find_runs(log_folder):
        return Path(PUBLISHED_FOLDER)
    return log_folder


def _download_missing_agents(root: Path, spec: PlaySpec) -> None:
    """Download the published agents that `root` lacks. Failures are only warnings, since the rest can be scored."""
    from rl_zoo.saving.hub.download import download, published_agents  # The Hub's client is slow to import.

    try:
        agents = published_agents()
        if spec.test_mode:
            agents = agents[:1]
        for algo, env_id in agents:
            try:
                if not numbered_folders(root / algo, env_id):
                    download(replace(spec, algo=algo, env=env_id))
            except InputError as error:
                warn(describe(error))
    except HubError as error:
        warn(f"scoring only the agents that are here: {error}")


def _score_agent(spec: PlaySpec, run_name: str) -> _Score:
    if read_agent(spec).saved_by == "sb3":
        raise InputError("its model holds no settings, so its env and wrappers are not known; use evaluate with --env")
    agent = load_agent(spec)
    with play_session(agent, spec, spec.n_envs) as env:
        scores = score_steps(agent.model, env, spec.n_timesteps, is_deterministic(agent, spec))
    return _Score(
        algo=agent.algo,
        env_id=agent.env_id,
        mean_reward=scores.mean_reward,
        std_reward=scores.std_reward,
        n_timesteps=agent.timesteps,
        eval_timesteps=sum(scores.lengths),
        eval_episodes=scores.episodes,
        run=run_name,
    )


def _as_markdown(scores: Sequence[_Score], failures: Sequence[_Failure], spec: PlaySpec) -> str:
    blocks = [
        "# Scores\n",
        f"Raw scores of whole episodes, over at least {spec.n_timesteps:,} steps from seed {spec.seed}."
        " `std_reward` is that of the episodes of one training run.\n",
        markdown_table(_Score._fields, scores),
    ]
    if failures:
        blocks += ["## Could not be played\n", markdown_table(_Failure._fields, failures)]
    return "\n".join(blocks)


def _as_csv(scores: Sequence[_Score], failures: Sequence[_Failure]) -> str:
    """One table for both. A score leaves the column `error` empty, and a failure all columns before `run`."""
    rows: list[Sequence[object]] = [[*_Score._fields, "error"]]
    rows += [[*score, None] for score in scores]
    empty_cells = [None] * _Score._fields.index("run")
    rows += [[*empty_cells, failure.run, failure.reason] for failure in failures]
    return csv_text(rows)
