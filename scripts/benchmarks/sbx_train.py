"""RL Zoo's `train` with SBX's algorithms, which are written in JAX, for `benchmark.py`."""

from typing import Any

import flax.linen
import rl_zoo3.train
import sbx


class PPO(sbx.PPO):
    def __init__(self, *arguments: Any, policy_kwargs: dict[str, Any] | None = None, **settings: Any) -> None:
        if policy_kwargs and (activation := policy_kwargs.get("activation_fn")):  # The entries name torch's.
            policy_kwargs = policy_kwargs | {"activation_fn": getattr(flax.linen, activation.__name__.lower())}
        super().__init__(*arguments, policy_kwargs=policy_kwargs, **settings)


if __name__ == "__main__":
    rl_zoo3.ALGOS.update(ppo=PPO, sac=sbx.SAC, td3=sbx.TD3, tqc=sbx.TQC)
    rl_zoo3.train.train()
