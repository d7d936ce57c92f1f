"""The README of a Hub repo."""

import shlex

from huggingface_hub import EvalResult, ModelCardData

from rl_zoo.config.export import plain, table_text, without_unset
from rl_zoo.config.literals import format_literal
from rl_zoo.config.roles import Role
from rl_zoo.config.spec import PlaySpec, RunSpec, options_with_role
from rl_zoo.envs.atari_protocol import describe_protocol
from rl_zoo.runs import repo as layout
from rl_zoo.runs.scores import Scores
from rl_zoo.saving.hub import client as hub
from rl_zoo.text_tables import code_block, markdown_text
from rl_zoo.workflows.playing.loading import Agent
from rl_zoo.workflows.playing.sessions import is_deterministic

_TASK = "reinforcement-learning"


def hyperparams_file(agent: Agent) -> str:
    """For `-conf`."""
    return table_text({agent.env_id: without_unset(plain(agent._saved.settings["hp"]))})


def model_card(agent: Agent, choice: PlaySpec, repo: str, scores: Scores, has_video: bool) -> str:
    name, (algo, env_id) = type(agent.model).__name__, agent._saved.trained_as
    reward = f"{scores.mean_reward:.2f} +/- {scores.std_reward:.2f}"
    result = EvalResult(_TASK, agent.env_id, agent.env_id, "mean_reward", reward, _TASK, metric_name="mean_reward")
    tags = [agent.env_id, "deep-reinforcement-learning", _TASK, "stable-baselines3", "rl_zoo"]
    metadata = ModelCardData(library_name="stable-baselines3", tags=tags, model_name=name, eval_results=[result])

    organization, repo_name = repo.split("/")
    which = ["--algo", algo, "--env", env_id]
    source = ["-orga", organization]
    if repo_name != hub.model_name(algo, env_id):
        source += ["-name", repo_name]
    changes = [f"{key}:{format_literal(value)}" for key, value in choice.env_kwargs.items()]
    changes = ["--env-kwargs", *changes] if changes else []
    actions = "deterministic" if is_deterministic(agent, choice) else "stochastic"
    scoring = ["--episodes", scores.episodes, "--seed", choice.seed, "--n-envs", choice.n_envs, f"--{actions}"]
    playing = _commands(
        ["load_from_hub", *which, *source], ["enjoy", *which, *changes], ["evaluate", *which, *scoring, *changes]
    )
    paragraphs = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {markdown_text(name)} playing {markdown_text(agent.env_id)}",
        f"Trained for {agent.timesteps:,} steps with {'rl_zoo' if agent._saved.is_ours else 'RL Baselines3 Zoo'}.",
        f"**Mean reward {reward}** (standard deviation) over {scores.episodes} whole episodes, with {actions} actions.",
        markdown_text(describe_protocol(agent._env_spec)),
        f"[Watch it play]({layout.VIDEO})" if has_video else "",
        "## Play it",
        code_block(playing, "bash"),
        "## Train it again",
        code_block(_training_command(agent), "bash"),
        _caveat(agent),
        f"`{layout.HYPERPARAMS}` is in this repo:",
        code_block(hyperparams_file(agent), "yaml"),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _commands(*commands: list) -> str:
    return "\n".join(shlex.join(["python", "-m", f"rl_zoo.{name}", *map(str, rest)]) for name, *rest in commands)


def _training_command(agent: Agent) -> str:
    settings = agent._saved.settings
    words = ["train", "--algo", agent.algo, "--env", agent.env_id, "-conf", layout.HYPERPARAMS]
    for name in options_with_role(Role.LEARNING, Role.ROUNDING):
        if settings.get(name) not in (None, 1 if name == "env_groups" else getattr(RunSpec, name)):
            words.append(f"{name}={settings[name]}")
    if settings["gym_packages"]:
        words += ["--gym-packages", *settings["gym_packages"]]
    return _commands(words)


def _caveat(agent: Agent) -> str:
    settings = agent._saved.settings
    if settings["live"]:
        return f"Only descriptions of its {markdown_text(', '.join(settings['live']))} were saved; supply your own."
    return "It started from another agent's weights, which this leaves out." if settings.get("trained_agent") else ""
