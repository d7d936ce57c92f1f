"""SB3 does not write an algorithm's name into its model file. `identify_algorithm` tells it from what is there."""

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.errors import InputError
from rl_zoo.saving.sb3_zip import Sb3Zip

# An attribute that each algorithm saves. A file is of the first one whose attribute and kind of policy it has.
_TELLING_ATTRIBUTES = {
    "ppo_lstm": "clip_range",
    "ppo": "clip_range",
    "maskable_ppo": "clip_range",
    "trpo": "cg_max_steps",
    "a2c": "normalize_advantage",
    "ars": "n_delta",
    "dqn": "exploration_rate",
    "qrdqn": "exploration_rate",
    "sac": "target_entropy",
    "tqc": "target_entropy",
    "crossq": "target_entropy",
    "td3": "policy_delay",
    "ddpg": "policy_delay",
}


def identify_algorithm(file: Sb3Zip, requested: str | None) -> str:
    """Return the algorithm to load `file` with: the `requested` one if it can take the policy, or else the file's own.

    As in RL Zoo, one algorithm may go on from the policy of another, such as A2C from PPO's.
    """
    found = _find_algorithm(file)
    if requested is None:
        if found is None:
            raise InputError("holds no settings, and its algorithm is none that we know; name it with --algo")
        return found
    is_comparable = found is not None and requested in _TELLING_ATTRIBUTES
    if is_comparable and _policy_classes(requested).isdisjoint(_policy_classes(str(found))):
        raise InputError(f"was trained with {found}, not {requested}")
    return requested


def _find_algorithm(file: Sb3Zip) -> str | None:
    for name, attribute in _TELLING_ATTRIBUTES.items():
        if attribute in file.data and issubclass(file.policy_class, tuple(_policy_classes(name))):
            # DDPG is TD3 with no delay of the policy's updates, and no noise on the target's actions.
            is_ddpg = name == "td3" and file.data["policy_delay"] == 1 and file.data["target_noise_clip"] == 0
            return "ddpg" if is_ddpg else name
    return None


def _policy_classes(algo: str) -> set[type]:
    return set(algorithm_class(algo).policy_aliases.values())
