"""The typed, frozen description of a run. Every default of ours is written here, once."""

from dataclasses import dataclass, replace
from typing import Literal

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.values import EMPTY, Component, FrozenMap, Live

VecBackend = Literal["dummy", "subproc"]
# Besides the hyperparameters, these decide what is learned, and how its score is to be read.
FIXED_OPTIONS = ("seed", "core", "loop", "env_groups", "bfloat16", "eval_env_kwargs", "eval_episodes", "n_eval_envs")


@dataclass(frozen=True)
class Hyperparams:
    """One entry of a table. The keys that are not fields here are the algorithm's own `arguments`."""

    policy: str | ImportPath | Live
    n_timesteps: int
    n_envs: int = 1
    frame_stack: int | None = None
    normalize: FrozenMap | None = None
    env_wrapper: tuple[Component, ...] = ()
    vec_env_wrapper: tuple[Component, ...] = ()
    callback: tuple[Component, ...] = ()
    env_kwargs: FrozenMap = EMPTY
    monitor_kwargs: FrozenMap = EMPTY
    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = None
    noise_std: float | None = None
    arguments: FrozenMap = EMPTY


@dataclass(frozen=True)
class EnvSpec:
    """All that is needed to build a vector env, for training, evaluation or play."""

    id: str
    packages: tuple[str, ...] = ()
    kwargs: FrozenMap = EMPTY
    n_envs: int = 1
    backend: VecBackend = "dummy"
    monitor_kwargs: FrozenMap = EMPTY
    wrappers: tuple[Component, ...] = ()
    vec_wrappers: tuple[Component, ...] = ()
    normalize: FrozenMap | None = None
    frame_stack: int | None = None
    groups: int = 1
    training: bool = True
    trained_by_zoo3: bool = False


@dataclass(frozen=True)
class RunSpec:
    """Fields are named after their flags, and are the keys of Hydra overrides."""

    hp: Hyperparams
    algo: str = "ppo"
    env: str = "CartPole-v1"
    seed: int = -1
    name: str | None = None
    conf_file: str | None = None
    trained_agent: str | None = None
    trust_code: bool = False
    truncate_last_trajectory: bool = True
    core: Literal["auto", "fast", "sb3"] = "auto"
    loop: Literal["sync", "sebulba"] = "sync"
    env_groups: int | None = None
    kernels: bool = True
    cuda_graphs: bool = True
    compile: bool = False
    bfloat16: bool = False
    device: str = "auto"
    learner_device: str | None = None
    num_threads: int = -1
    vec_env: VecBackend = "dummy"
    gym_packages: tuple[str, ...] = ()
    eval_env_kwargs: FrozenMap = EMPTY
    eval_freq: int = 25_000
    eval_episodes: int = 5
    n_eval_envs: int = 1
    save_freq: int = -1
    keep_checkpoints: int | None = None
    state_interval: float | None = None
    save_replay_buffer: bool = False
    log_folder: str = "logs"
    uuid: bool = False
    tensorboard_log: str | None = None
    log_interval: int = -1
    verbose: int = 1
    progress: bool = False
    track: bool = False
    wandb_project_name: str = "sb3"
    wandb_entity: str | None = None
    wandb_group: str | None = None
    wandb_tags: tuple[str, ...] = ()
    upload_to: str | None = None

    @property
    def training_env(self) -> EnvSpec:
        hp, normalize = self.hp, self.hp.normalize
        if normalize is not None and "gamma" in hp.arguments:
            normalize = normalize | {"gamma": hp.arguments["gamma"]}
        return EnvSpec(
            id=self.env,
            packages=self.gym_packages,
            kwargs=hp.env_kwargs,
            n_envs=hp.n_envs,
            backend=self.vec_env,
            monitor_kwargs=hp.monitor_kwargs,
            wrappers=hp.env_wrapper,
            vec_wrappers=hp.vec_env_wrapper,
            normalize=normalize,
            frame_stack=hp.frame_stack,
            groups=self.env_groups or 1,
        )

    @property
    def evaluation_env(self) -> EnvSpec:
        kwargs = self.hp.env_kwargs | self.eval_env_kwargs
        return replace(self.training_env, kwargs=kwargs, n_envs=self.n_eval_envs, groups=1, training=False)


@dataclass(frozen=True)
class PlaySpec:
    """Which saved agent to load, and how to play, record or share it."""

    path: str | None = None
    algo: str = RunSpec.algo
    env: str = RunSpec.env
    folder: str | None = None
    exp_id: int = 0
    load_best: bool = False
    load_checkpoint: int | None = None
    load_last_checkpoint: bool = False
    trust_code: bool = False
    deterministic: bool | None = None
    seed: int = 0
    n_envs: int = 1
    env_kwargs: FrozenMap = EMPTY
    gym_packages: tuple[str, ...] = ()
    device: str = "auto"
    num_threads: int = -1
    verbose: int = 1
    episodes: int = 10
    n_timesteps: int = 1000
    no_render: bool = False
    norm_reward: bool = False
    reward_log: str | None = None
    progress: bool = False
    output_folder: str | None = None
    gif: bool = False
    organization: str | None = None
    repo_name: str | None = None
    commit_message: str = "Upload an agent"
    dry_run: str | None = None
    force: bool = False
    no_hub: bool = False
    test_mode: bool = False


@dataclass(frozen=True)
class TuneSpec:
    """How to search. It is never saved, since `storage` may hold a password."""

    envs: tuple[str, ...] = ()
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
class ListSpec:
    folder: str = RunSpec.log_folder
    algo: str | None = None
    env: str | None = None
    status: Literal["running", "finished", "interrupted", "failed", "died", "unknown"] | None = None
    name: str | None = None
    json: bool = False


@dataclass(frozen=True)
class ReportSpec:
    """Which runs to compare, and how to draw them."""

    folders: tuple[str, ...] = (RunSpec.log_folder,)
    labels: tuple[str, ...] = ()
    algos: tuple[str, ...] = ()
    envs: tuple[str, ...] = ()
    name: str | None = None
    max_timesteps: int | None = None
    output: str | None = None
    key: Literal["results", "successes", "training"] | None = None
    x_axis: Literal["steps", "episodes", "time"] = "steps"
    y_axis: Literal["reward", "length", "success"] = "reward"
    episode_window: int | None = None
    figsize: tuple[float, float] = (7, 4.5)
    fontsize: float = 10
