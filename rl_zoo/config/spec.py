"""The typed, frozen descriptions of what a command is to do. Every default of ours is written here, once.

Most fields are named after their flags, whose help texts in `rl_zoo/cli/` explain them.
"""

from dataclasses import dataclass, replace
from typing import Literal

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.metrics import Metric, parse_metrics
from rl_zoo.config.roles import Role, option, roles_of
from rl_zoo.config.values import EMPTY, Component, FrozenMap, Live

VecBackend = Literal["auto", "dummy", "subproc", "workers", "native"]

AUTO_POLICY = "auto"
"""As `policy`, this is settled from the observation space, once the env has been made."""


@dataclass(frozen=True, kw_only=True)
class Hyperparams:
    """The hyperparameters of a run: an entry of a table, merged with flags and overrides, and checked.

    `docs/reference.md` shows the docstrings of these fields to users.
    """

    policy: str | ImportPath | Live = AUTO_POLICY
    """An SB3 alias such as `MlpPolicy`, or a class by dotted name. PPO also has `ImpalaPolicy`, IMPALA's network.

    `auto` takes `MultiInputPolicy` for Dict observations, `CnnPolicy` for images of at least 36 by 36, and otherwise
    `MlpPolicy`.
    """
    n_timesteps: int
    """The training budget, in steps of all envs together. `-n` sets it too."""
    n_envs: int = 1
    """The number of training envs. For `ars`, more than 1 means worker processes, which write no Monitor rows."""
    frame_stack: int | None = None
    """The number of consecutive observations that are stacked into one."""
    normalize: FrozenMap | None = None
    """`true` to normalise observations and rewards, or the arguments of `VecNormalize`. It takes the run's `gamma`.

    Of Dict observations, the Box keys are normalised, unless `norm_obs_keys` names others.
    """
    env_wrapper: tuple[Component, ...] = ()
    """The Gymnasium wrappers around each env, innermost first."""
    vec_env_wrapper: tuple[Component, ...] = ()
    """The SB3 wrappers around the vector env, innermost first. A batched env takes Gymnasium's vector wrappers too."""
    callback: tuple[Component, ...] = ()
    """The SB3 callbacks to train with."""
    env_kwargs: FrozenMap = EMPTY
    """The arguments of the env's constructor. Evaluation and play inherit them."""
    monitor_kwargs: FrozenMap = EMPTY
    """The arguments of SB3's `Monitor`, such as `info_keywords`."""
    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = None
    """The kind of noise that an off-policy algorithm adds to its actions, to explore."""
    noise_std: float | None = None
    """The standard deviation of the action noise."""
    arguments: FrozenMap = EMPTY
    """Every other key of the entry, such as `learning_rate`, and the algorithm's defaults for those that it lacks.

    `rl_zoo/algorithms/build.py` passes them to the algorithm's constructor as keyword arguments. On the way, it turns
    each `Decay` into an SB3 schedule and thaws the other values.
    """


@dataclass(frozen=True)
class EnvSpec:
    """Everything that is needed to build a vector env, for training, evaluation or play."""

    id: str
    packages: tuple[str, ...] = ()
    """The modules to import first, which register the env."""
    kwargs: FrozenMap = EMPTY
    n_envs: int = 1
    backend: VecBackend = "dummy"
    monitor_kwargs: FrozenMap = EMPTY
    metrics: tuple[Metric, ...] = ()
    wrappers: tuple[Component, ...] = ()
    vec_wrappers: tuple[Component, ...] = ()
    normalize: FrozenMap | None = None
    """The arguments of `VecNormalize`, or None for no normalisation."""
    frame_stack: int | None = None
    groups: int = 1
    """The number of groups in which the envs take turns to step."""
    training: bool = True
    """Whether an agent learns from this env, rather than being evaluated or played in it."""
    has_replay_buffer: bool = False
    """Whether the agent learns from a replay buffer, which needs normalisation to come last."""
    uses_masks: bool = False
    """Whether the agent needs the env's action masks."""
    collected_in_batches: bool = False
    """Whether our on-policy core steps the env, which takes a batched env's arrays, tensors and reset steps."""
    trained_by_zoo3: bool = False
    """Whether the env is for an agent that RL Zoo trained, which needs RL Zoo's own Atari preprocessing."""


@dataclass(frozen=True)
class RunSpec:
    """One training run: its hyperparameters in `hp`, and its options.

    An option is named after its flag, and that name is also its key in a Hydra override. Each declares its role, which
    says what it can change: see `roles.py`.
    """

    hp: Hyperparams
    algo: str = option("ppo", Role.TASK)
    env: str = option("CartPole-v1", Role.TASK)
    seed: int = option(-1, Role.LEARNING)
    name: str | None = option(None, Role.OUTPUT)
    conf_file: str | None = option(None, Role.INPUT)
    trained_agent: str | None = option(None, Role.INPUT)
    trust_code: bool = option(False, Role.INPUT)
    truncate_last_trajectory: bool = option(True, Role.INPUT)
    core: Literal["auto", "fast", "sb3"] = option("auto", Role.LEARNING)
    loop: Literal["sync", "sebulba"] = option("sync", Role.LEARNING, needs_core=True)
    env_groups: int | None = option(None, Role.LEARNING, needs_core=True)
    kernels: bool = option(True, Role.ROUNDING)
    cuda_graphs: bool = option(True, Role.ROUNDING)
    compile: bool = option(False, Role.ROUNDING, needs_core=True)
    bfloat16: bool = option(False, Role.LEARNING, needs_core=True)
    device: str = option("auto", Role.HARDWARE)
    learner_device: str | None = option(None, Role.HARDWARE, needs_core=True)
    num_threads: int = option(-1, Role.HARDWARE)
    vec_env: VecBackend = option("auto", Role.HARDWARE)
    gym_packages: tuple[str, ...] = option((), Role.INPUT)
    eval_env_kwargs: FrozenMap = option(EMPTY, Role.TASK)
    metrics: tuple[str, ...] = option((), Role.SCORING)
    eval_freq: int | None = option(None, Role.OUTPUT)
    eval_episodes: int = option(5, Role.SCORING)
    n_eval_envs: int | None = option(None, Role.SCORING)
    save_freq: int = option(-1, Role.OUTPUT)
    keep_checkpoints: int | None = option(None, Role.OUTPUT)
    state_interval: float | None = option(None, Role.OUTPUT)
    save_replay_buffer: bool = option(False, Role.OUTPUT)
    log_folder: str = option("logs", Role.OUTPUT)
    uuid: bool = option(False, Role.OUTPUT)
    tensorboard_log: str | None = option(None, Role.OUTPUT)
    log_interval: int = option(-1, Role.OUTPUT)
    verbose: int = option(1, Role.OUTPUT)
    progress: bool = option(False, Role.OUTPUT)
    track: bool = option(False, Role.OUTPUT)
    wandb_project_name: str = option("sb3", Role.OUTPUT)
    wandb_entity: str | None = option(None, Role.OUTPUT)
    wandb_group: str | None = option(None, Role.OUTPUT)
    wandb_tags: tuple[str, ...] = option((), Role.OUTPUT)
    upload_to: str | None = option(None, Role.OUTPUT)

    @property
    def training_env(self) -> EnvSpec:
        """The vector env that the agent learns from."""
        hp = self.hp
        normalize = hp.normalize
        if normalize is not None and "gamma" in hp.arguments:
            # VecNormalize scales rewards by the spread of the discounted return, so it needs the agent's discount.
            normalize = normalize | {"gamma": hp.arguments["gamma"]}
        return EnvSpec(
            id=self.env,
            packages=self.gym_packages,
            kwargs=hp.env_kwargs,
            n_envs=hp.n_envs,
            backend=self.vec_env,
            monitor_kwargs=hp.monitor_kwargs,
            metrics=parse_metrics(self.metrics),
            wrappers=hp.env_wrapper,
            vec_wrappers=hp.vec_env_wrapper,
            normalize=normalize,
            frame_stack=hp.frame_stack,
            groups=self.env_groups or 1,
        )

    @property
    def evaluates(self) -> bool:
        """Whether the agent is evaluated at all. With `eval_freq` at None, the run spaces its evaluations itself."""
        return self.eval_freq is None or self.eval_freq > 0

    @property
    def evaluation_env(self) -> EnvSpec:
        """The vector env in which the agent is evaluated during training."""
        kwargs = self.hp.env_kwargs | self.eval_env_kwargs
        return replace(self.training_env, kwargs=kwargs, n_envs=self.n_eval_envs or 1, groups=1, training=False)


def options_with_role(*roles: Role) -> tuple[str, ...]:
    """Return the names of the options of `RunSpec` that have one of `roles`."""
    return tuple(name for name, role in roles_of(RunSpec).items() if role in roles)


@dataclass(frozen=True)
class PlaySpec:
    """Which saved agent to load, and how to play, record or share it. Each command reads only some of the fields."""

    # Choosing an agent. `path` is a run folder or a model file, and takes the place of the next four.
    path: str | None = None
    algo: str = RunSpec.algo
    env: str = RunSpec.env
    folder: str | None = None
    exp_id: int = 0
    load_best: bool = False
    load_checkpoint: int | None = None
    load_last_checkpoint: bool = False
    trust_code: bool = False

    # Playing. With `deterministic` at None, the env decides.
    deterministic: bool | None = None
    seed: int = 0
    n_envs: int = 1
    env_kwargs: FrozenMap = EMPTY
    gym_packages: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    device: str = "auto"
    num_threads: int = -1
    verbose: int = 1
    episodes: int = 10
    all_checkpoints: bool = False
    n_timesteps: int = 1000
    no_render: bool = False
    norm_reward: bool = False
    reward_log: str | None = None
    progress: bool = False

    # Recording.
    output_folder: str | None = None
    gif: bool = False
    width: int | None = None
    checkpoints: tuple[str, ...] = ()
    video_episodes: int | None = None  # In place of `n_timesteps`.

    # Exporting.
    output: str | None = None

    # Pushing to the Hub, and fetching from it.
    organization: str | None = None
    repo_name: str | None = None
    commit_message: str = "Upload an agent"
    dry_run: str | None = None
    force: bool = False

    # Fetching from CleanRL's repos, by its own flags.
    exp_name: str | None = None
    hf_entity: str = "cleanrl"
    hf_repository: str | None = None

    # Benchmarking.
    no_hub: bool = False
    test_mode: bool = False

    # The options that the user has given. The underscore keeps this from being an option itself.
    _stated: frozenset[str] = frozenset()

    def stated(self, option: Literal["algo", "env"]) -> str | None:
        """The option's value if the user has given it. Its default says nothing about a file."""
        return getattr(self, option) if option in self._stated else None

    @property
    def names_cleanrl_repo(self) -> bool:
        return bool(self.exp_name or self.hf_repository)


@dataclass(frozen=True)
class TuneSpec:
    """How a study searches. `train` reads a few of these too: `n_jobs`, and those that find a trial to train.

    It is never saved, since `storage` may hold a password.
    """

    envs: tuple[str, ...] = ()
    objective: str = "reward"
    direction: Literal["min", "max"] = "max"
    search_space: str | None = None
    n_trials: int = 500
    max_total_trials: int | None = None
    timeout: float | None = None
    n_jobs: int = 1
    sampler: Literal["random", "tpe", "gp", "auto"] = "tpe"
    pruner: Literal["median", "halving", "hyperband", "none"] = "median"
    n_startup_trials: int = 10
    n_evaluations: int | None = None
    seeds_per_trial: int = 1
    confirm_seeds: int = 5
    storage: str | None = None
    study_name: str | None = None
    trial_id: str | None = None
    optimization_log_path: str | None = None
    no_optim_plots: bool = False


@dataclass(frozen=True)
class CheckSpec:
    """How long `check_env` plays. Its other options are those of the run that would train on the env."""

    steps: int = 10_000
    timeout: float = 10


@dataclass(frozen=True)
class ListSpec:
    """Which runs the command `runs` deals with, and how. Each of its forms reads only some of the fields."""

    folder: str = RunSpec.log_folder
    algo: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    status: Literal["running", "finished", "interrupted", "failed", "died", "unknown"] | None = None
    name: str | None = None
    tag: tuple[str, ...] = ()

    # Listing.
    sort: str | None = None
    reverse: bool = False
    watch: bool = False
    json: bool = False

    # Tagging and pruning.
    remove: bool = False
    kept_checkpoints: int = 1
    yes: bool = False


@dataclass(frozen=True)
class DashboardSpec:
    """Which folder the dashboard shows, and to whom."""

    folder: str = RunSpec.log_folder
    port: int = 8650
    host: str = "127.0.0.1"
    allow_host: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReportSpec:
    """Which runs to compare, and how to draw them."""

    folders: tuple[str, ...] = (RunSpec.log_folder,)
    labels: tuple[str, ...] = ()
    algos: tuple[str, ...] = ()
    envs: tuple[str, ...] = ()
    name: str | None = None
    tags: tuple[str, ...] = ()
    min_timesteps: int | None = None
    max_timesteps: int | None = None
    median: bool = False
    output: str | None = None
    key: str | None = None
    x_axis: Literal["steps", "episodes", "time"] = "steps"
    y_axis: str = "reward"
    episode_window: int | None = None
    figsize: tuple[float, float] = (7, 4.5)
    fontsize: float = 10
