"""Writes the model card of an agent, which is the README of its repo on the Hub."""

import shlex

import stable_baselines3
from huggingface_hub import EvalResult, ModelCardData

from rl_zoo.config.env_ids import as_modules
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

_HUB_TASK = "reinforcement-learning"
_TOOL_NAMES = {"rl_zoo": "rl_zoo", "zoo3": "RL Baselines3 Zoo", "sb3": "Stable-Baselines3", "cleanrl": "CleanRL"}


def hyperparams_file(agent: Agent) -> str:
    """The text of a hyperparameter file whose one entry is the agent's, as `train -conf` takes it."""
    entry = without_unset(plain(agent._saved.settings["hp"]))
    return table_text({agent.env_id: entry})


def model_card(agent: Agent, spec: PlaySpec, repo: str, scores: Scores, has_video: bool) -> str:
    """The card in Markdown: the agent's score, and the commands that play it, score it and train it again."""
    algorithm_name = type(agent.model).__name__
    trained_with = _TOOL_NAMES[agent._saved.saved_by]
    bare_env_id = agent.env_id.rpartition(":")[2]  # The Hub takes no colon in a dataset's name, as in module:Env-v0.
    reward = f"{scores.mean_reward:.2f} +/- {scores.std_reward:.2f}"
    actions = "deterministic" if is_deterministic(agent, spec) else "stochastic"
    paragraphs = [
        _front_matter(bare_env_id, algorithm_name, reward),
        f"# {markdown_text(algorithm_name)} playing {markdown_text(bare_env_id)}",
        f"Trained for {agent.timesteps:,} steps with {trained_with}."
        if agent.timesteps
        else f"Trained with {trained_with}.",
        f"**Mean reward {reward}** (standard deviation) over {scores.episodes} whole episodes, with {actions} actions.",
        markdown_text(describe_protocol(agent._env_spec)),
        f"[Watch it play]({layout.VIDEO})" if has_video else "",
        "## Play it",
        code_block(_playing_commands(agent, spec, repo, scores.episodes), "bash"),
        "## Train it again",
        code_block(_training_command(agent), "bash"),
        _training_caveat(agent),
        f"`{layout.HYPERPARAMS}` is in this repo:",
        code_block(hyperparams_file(agent), "yaml"),
    ]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"


def _front_matter(env_id: str, algorithm_name: str, reward: str) -> str:
    """The YAML block from which the Hub takes a model's tags and its score."""
    result = EvalResult(
        task_type=_HUB_TASK,
        task_name=_HUB_TASK,
        dataset_type=env_id,
        dataset_name=env_id,
        metric_type="mean_reward",
        metric_name="mean_reward",
        metric_value=reward,
    )
    metadata = ModelCardData(
        library_name="stable-baselines3",
        tags=[env_id, "deep-reinforcement-learning", _HUB_TASK, "stable-baselines3", "rl_zoo"],
        model_name=algorithm_name,
        eval_results=[result],
    )
    return f"---\n{metadata.to_yaml()}\n---"


def _playing_commands(agent: Agent, spec: PlaySpec, repo: str, n_episodes: int) -> str:
    """The commands that download the agent, show it, and reproduce the score on the card."""
    algo, env_id = agent._saved.trained_as
    agent_flags = ["--algo", algo, "--env", env_id]

    organization, repo_name = repo.split("/")
    repo_flags = ["-orga", organization]
    if repo_name != hub.model_name(algo, env_id):
        repo_flags += ["-name", repo_name]

    env_flags = []
    if spec.env_kwargs:
        env_flags.append("--env-kwargs")
        env_flags += [f"{key}:{format_literal(value)}" for key, value in spec.env_kwargs.items()]

    scoring_flags = ["--episodes", str(n_episodes), "--seed", str(spec.seed), "--n-envs", str(spec.n_envs)]
    scoring_flags.append("--deterministic" if is_deterministic(agent, spec) else "--stochastic")

    commands = [
        _command_line("load_from_hub", agent_flags + repo_flags),
        _command_line("enjoy", agent_flags + env_flags),
        _command_line("evaluate", agent_flags + scoring_flags + env_flags),
    ]
    return "\n".join(commands)


def _training_command(agent: Agent) -> str:
    """The command that repeats the agent's run, from the hyperparameter file in its repo."""
    arguments = ["--algo", agent.algo, "--env", agent.env_id, "-conf", layout.HYPERPARAMS]
    arguments += [f"{name}={value}" for name, value in _options_to_repeat(agent).items()]
    packages = as_modules(agent._saved.settings["gym_packages"])
    if packages:
        arguments += ["--gym-packages", *packages]
    return _command_line("train", arguments)


def _options_to_repeat(agent: Agent) -> dict[str, object]:
    """The options of the agent's run that affect its weights and are not at their defaults."""
    settings = dict(agent._saved.settings)
    # Release 0.1 saved `auto` as it was given. It stood for SB3's loop then, for every algorithm but PPO.
    if settings.get("core") == "auto" and not isinstance(agent.model, stable_baselines3.PPO):
        settings["core"] = "sb3"

    options = {}
    for name in options_with_role(Role.LEARNING, Role.ROUNDING):
        # An unset `env_groups` is saved as the number that it came to.
        default = 1 if name == "env_groups" else getattr(RunSpec, name)
        if settings.get(name) not in (None, default):
            options[name] = settings[name]
    return options


def _training_caveat(agent: Agent) -> str:
    """What the training command cannot repeat, or nothing if it repeats the whole run."""
    settings = agent._saved.settings
    if agent._saved.saved_by == "sb3":
        return "Its model file did not keep its wrappers, its schedules or its number of envs, which this leaves out."
    if agent._saved.saved_by == "cleanrl":
        return "These are CleanRL's settings in our terms, as far as its file had them, so they train a similar agent."
    if settings["live"]:  # These keys held Python objects.
        keys = markdown_text(", ".join(settings["live"]))
        return f"Only descriptions of its {keys} were saved; supply your own."
    if settings.get("trained_agent"):
        return "It started from another agent's weights, which this leaves out."
    return ""


def _command_line(command: str, arguments: list[str]) -> str:
    return shlex.join(["python", "-m", f"rl_zoo.{command}", *arguments])
