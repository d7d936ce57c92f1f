"""HER samples only from finished episodes, so one has to end before the first update."""

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.checking import shortest_first_episode
from rl_zoo.errors import InputError

# How far past the warm-up an episode is played, to find the value that would do.
_MAX_EXTRA_STEPS = 10_000


def check_her_warm_up(spec: RunSpec, model: BaseAlgorithm, env: VecEnv) -> None:
    """Refuse a run whose first update would find no finished episode.

    The episodes are played rather than read off the time limit, since they may end sooner or have none.
    """
    warm_up = _steps_before_first_sample(model, spec.hp.n_timesteps)
    if warm_up is None:
        return
    max_steps = warm_up + _MAX_EXTRA_STEPS
    length = shortest_first_episode(env, spec.seed, short_enough=warm_up, max_steps=max_steps)
    if length is None or length <= warm_up:
        return
    if length == max_steps:
        raise InputError(
            f"HER needs finished episodes, but {spec.env} ended none in {_MAX_EXTRA_STEPS:,} steps; "
            "give it a time limit with --env-kwargs max_episode_steps:N"
        )
    n_envs = env.num_envs
    in_each_env = f" in each of {n_envs} envs" if n_envs > 1 else ""
    raise InputError(
        f"HER needs a finished episode before its first update, and one of {spec.env} takes {length} steps"
        f"{in_each_env}; set learning_starts to {length * n_envs} or more"
    )


def _steps_before_first_sample(model: BaseAlgorithm, budget: int) -> int | None:
    """The steps of each env before HER first samples. None without HER, or if that sample cannot come too soon."""
    if not isinstance(model, OffPolicyAlgorithm) or not isinstance(model.replay_buffer, HerReplayBuffer):
        return None
    has_episodes = model.replay_buffer.ep_length.any()  # They came with `-i`.
    train_freq = model.train_freq
    assert isinstance(train_freq, TrainFreq)
    if has_episodes or train_freq.unit == TrainFrequencyUnit.EPISODE or model.gradient_steps == 0:
        return None
    # SB3 collects in rounds, and updates after each round that ends beyond `learning_starts`.
    steps_per_round = train_freq.frequency * model.n_envs
    rounds_without_update = model.learning_starts // steps_per_round
    if rounds_without_update * steps_per_round >= budget:
        return None
    return (rounds_without_update + 1) * train_freq.frequency
