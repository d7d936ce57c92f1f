"""The numbers that each setting may take.

Names, types and defaults are read from signatures, but no annotation states a range, so ranges are listed here.
A range holds wherever its name appears: for an algorithm, a policy, a wrapper or a command.
"""

import math
from dataclasses import dataclass

from rl_zoo.config.settings import SettingError


@dataclass(frozen=True)
class Range:
    """An interval of numbers. It includes both of its ends, unless `excludes_low` is set."""

    low: float
    high: float = math.inf
    excludes_low: bool = False

    def __contains__(self, number: float) -> bool:
        if self.excludes_low and number == self.low:
            return False
        return self.low <= number <= self.high

    def __str__(self) -> str:
        text = f"above {self.low}" if self.excludes_low else f"at least {self.low}"
        if self.high < math.inf:
            text += f" and at most {self.high}"
        return text


_FRACTION = Range(0, 1)
_POSITIVE_FRACTION = Range(0, 1, excludes_low=True)
_NON_NEGATIVE = Range(0)
_POSITIVE = Range(0, excludes_low=True)
_COUNT = Range(1)
_MINUS_ONE_OR_MORE = Range(-1)  # For a count in which -1 has a meaning of its own.

RANGES = {
    # Our keys of a hyperparameter entry.
    "n_timesteps": _COUNT,
    "n_envs": _COUNT,
    "frame_stack": _COUNT,
    "noise_std": _NON_NEGATIVE,
    # Most algorithms.
    "learning_rate": _NON_NEGATIVE,
    "gamma": _FRACTION,
    "batch_size": _COUNT,
    "n_steps": _COUNT,
    "max_grad_norm": _POSITIVE,
    "sde_sample_freq": _MINUS_ONE_OR_MORE,
    "stats_window_size": _COUNT,
    # On-policy algorithms.
    "gae_lambda": _FRACTION,
    "n_epochs": _COUNT,
    "micro_batch_size": _COUNT,
    "clip_range": _NON_NEGATIVE,
    "clip_range_vf": _POSITIVE,
    "vf_coef": _NON_NEGATIVE,
    "target_kl": _POSITIVE,
    "rms_prop_eps": _POSITIVE,
    "cg_damping": _NON_NEGATIVE,
    "cg_max_steps": _COUNT,
    "line_search_max_iter": _COUNT,
    "line_search_shrinking_factor": _POSITIVE_FRACTION,
    "n_critic_updates": _NON_NEGATIVE,
    "sub_sampling_factor": _COUNT,
    # Off-policy algorithms.
    "buffer_size": _COUNT,
    "learning_starts": _NON_NEGATIVE,
    "train_freq": _COUNT,
    "gradient_steps": _MINUS_ONE_OR_MORE,
    "tau": _FRACTION,
    "target_update_interval": _COUNT,
    "policy_delay": _COUNT,
    "target_policy_noise": _NON_NEGATIVE,
    "target_noise_clip": _NON_NEGATIVE,
    "exploration_fraction": _POSITIVE_FRACTION,
    "exploration_initial_eps": _FRACTION,
    "exploration_final_eps": _FRACTION,
    "top_quantiles_to_drop_per_net": _NON_NEGATIVE,
    "n_sampled_goal": _NON_NEGATIVE,
    # ARS.
    "n_delta": _COUNT,
    "n_top": _COUNT,
    "delta_std": _POSITIVE,
    "n_eval_episodes": _COUNT,
    # Policies.
    "n_quantiles": _COUNT,
    "n_critics": _COUNT,
    "lstm_hidden_size": _COUNT,
    "n_lstm_layers": _COUNT,
    # Wrappers.
    "clip_obs": _POSITIVE,
    "epsilon": _POSITIVE,
    "action_repeat_probability": _FRACTION,
    "noop_max": _NON_NEGATIVE,
    "frame_skip": _COUNT,
    "screen_size": _COUNT,
    "skip": _COUNT,
    "horizon": _COUNT,
    "delay": _COUNT,
    "n_successes": _COUNT,
    "smoothing_coef": _FRACTION,
    # Training and playing.
    "seed": Range(-1, 2**32 - 1),
    "verbose": _NON_NEGATIVE,
    "num_threads": _MINUS_ONE_OR_MORE,
    "env_groups": _COUNT,
    "eval_episodes": _COUNT,
    "n_eval_envs": _COUNT,
    "keep_checkpoints": _COUNT,
    "exp_id": _MINUS_ONE_OR_MORE,
    "steps": _COUNT,
    "episodes": _COUNT,
    "video_episodes": _COUNT,
    # Tuning.
    "n_jobs": _COUNT,
    "n_trials": _NON_NEGATIVE,
    "n_startup_trials": _NON_NEGATIVE,
    "max_total_trials": _COUNT,
    "n_evaluations": _COUNT,
    "seeds_per_trial": _COUNT,
    "confirm_seeds": _NON_NEGATIVE,
    "timeout": _POSITIVE,
    # Reports.
    "kept_checkpoints": _NON_NEGATIVE,
    "port": Range(0, 65535),
    "max_timesteps": _COUNT,
    "episode_window": _COUNT,
    "fontsize": _COUNT,
}

# These are limits, and infinity turns a limit off.
_MAY_BE_INFINITE = ("max_grad_norm", "target_kl", "clip_range", "clip_range_vf", "clip_obs", "clip_reward")


def check_range(name: str, number: float) -> None:
    """Raise a `SettingError` if the setting `name` cannot take `number`."""
    if number in (math.inf, -math.inf) and name not in _MAY_BE_INFINITE:
        raise SettingError(f"must be finite, got {number}")
    if name in RANGES and number not in RANGES[name]:
        raise SettingError(f"must be {RANGES[name]}, got {number}")
