"""What a run tells the user as it starts."""

from collections.abc import Iterator

import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.algorithms.choosing import choose_core
from rl_zoo.algorithms.registry import registered_class_name, takes_masks
from rl_zoo.compute.devices import driver_problem
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.spec import AUTO_POLICY
from rl_zoo.envs.atari_protocol import describe_protocol
from rl_zoo.envs.backends.reporting import backends_of
from rl_zoo.envs.backends.workers import WorkerVecEnv
from rl_zoo.envs.observation_spaces import describe_space
from rl_zoo.runs.folder import RunFolder
from rl_zoo.workflows.training.assembly import Assembly


def introduction(resolved: ResolvedRun, assembly: Assembly, folder: RunFolder) -> Iterator[str]:
    """The lines that say what will be trained and how, and each choice that was made for the user."""
    spec = resolved.spec
    core = assembly.core
    env = assembly.env
    device = core.model.device
    trainer = registered_class_name(spec.algo) or "SB3"
    if core.name == "fast":
        trainer = f"the fast {type(core.model).__name__} core"
    budget = f"{spec.hp.n_timesteps:,} steps"
    yield f"Training {spec.algo} on {spec.env} for {budget} with {trainer}: seed {spec.seed}, {device}"

    obstacle = choose_core(spec).obstacle
    if obstacle and "core" in resolved.automatic:
        yield f"Using SB3's loop, because {obstacle}"
    if spec.device == "auto" and torch.cuda.is_available() and device.type == "cpu":
        yield "Staying on the CPU, where a small MLP trains faster; --device cuda takes the GPU"
    if spec.device == "auto" and driver_problem():
        yield f"Training on the CPU: {driver_problem()}"
    phrases = core.describe()
    if spec.training_env.groups > 1:
        phrases.append(f"envs in {spec.training_env.groups} groups")
    if phrases:
        yield f"Core: {'; '.join(phrases)}"
    n_workers = sum(len(backend.processes) for backend in backends_of(env) if isinstance(backend, WorkerVecEnv))
    if n_workers and spec.vec_env == "auto":
        yield f"Stepping the envs in {n_workers + 1} processes; --vec-env dummy keeps them in one"

    if resolved.like and not resolved.resume:
        yield f"Repeating {resolved.like}, with its settings"
    if spec.trained_agent and not resolved.resume:
        yield f"Starting from {spec.trained_agent}, with its settings"
    if resolved.entry:
        yield f"Hyperparameters: entry {resolved.entry.name} of {resolved.entry.source}"
    if spec.hp.policy == AUTO_POLICY:
        yield f"Policy: {assembly.spec.hp.policy}, for {describe_space(env.observation_space)}"
    yield from _normalized_keys(env)
    if assembly.env_has_masks and not takes_masks(core.model):
        yield f"Hint: this env has action masks, which {spec.algo} ignores; --algo maskable_ppo follows them"
    atari_protocol = describe_protocol(spec.training_env)
    if atari_protocol:
        yield atari_protocol
    yield f"Run folder: {folder.path}"


def _normalized_keys(env: VecEnv) -> Iterator[str]:
    normalizer = unwrap_vec_normalize(env)
    space = env.observation_space
    if normalizer is None or not normalizer.norm_obs or not isinstance(space, spaces.Dict):
        return
    keys = normalizer.norm_obs_keys or []
    yield f"Normalising the observations {', '.join(keys) or 'of no key, since none is a Box'}"
    images = [key for key in keys if len(space[key].shape or ()) == 3]
    if images:
        others = ", ".join(key for key in keys if key not in images)
        yield (
            f"Hint: normalised, the image {images[0]} is a flat vector to the policy. To give it a CNN, set "
            f"normalize: {{norm_obs_keys: [{others}]}}"
        )
