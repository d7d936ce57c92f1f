"""The entries of RL Zoo's tables that are timed."""

import importlib.util
from pathlib import Path
from typing import NamedTuple


class Work(NamedTuple):
    algo: str
    env: str
    steps: int  # A whole number of rollouts.
    changes: tuple[str, ...] = ()  # To RL Zoo's entry, as its -params takes them.
    peers: tuple[str, ...] = ()  # Beside RL Zoo.
    may_take_workers: bool = False  # Whether `--vec-env auto` is worth asking.

    @property
    def title(self) -> str:
        return f"{self.algo.upper()} on {self.env}"

    def flags(self, steps: int) -> list[str]:
        """All but `--env`, in the form that both zoos take."""
        flags = ["--algo", self.algo, "-conf", str(_zoo3_table(self.algo)), "-n", str(steps), "--device", "cpu"]
        if self.changes:
            flags += ["-params", *self.changes]
        return flags


def _zoo3_table(algo: str) -> Path:
    package = importlib.util.find_spec("rl_zoo3")
    if package is None or package.origin is None:
        raise SystemExit('rl_zoo3 is not installed; run: pip install -e ".[dev]"')
    return Path(package.origin).parent / "hyperparams" / f"{algo}.yml"


SMALL_SAC = ("policy_kwargs:dict(net_arch=[64,64])", "batch_size:100")

WORK = {
    "alien": Work("ppo", "Alien-v5", 9 * 1024),
    "breakout": Work("ppo", "Breakout-v5", 9 * 1024),
    "cartpole": Work("ppo", "CartPole-v1", 200 * 256, peers=("SBX",)),
    "pendulum": Work("ppo", "Pendulum-v1", 8 * 4096, peers=("SBX",)),
    "halfcheetah": Work("ppo", "HalfCheetah-v4", 20 * 512, peers=("SBX",)),
    "lunarlander": Work("ppo", "LunarLander-v3", 4 * 16384, peers=("SBX",), may_take_workers=True),
    "a2c-cartpole": Work("a2c", "CartPole-v1", 2000 * 40),
    "a2c-breakout": Work("a2c", "Breakout-v5", 100 * 80),
    "sac-halfcheetah": Work("sac", "HalfCheetah-v4", 11_000, peers=("SBX",)),
    "sac-pendulum": Work("sac", "Pendulum-v1", 3000, SMALL_SAC, peers=("SBX", "RLtools")),
    "td3-halfcheetah": Work("td3", "HalfCheetah-v4", 11_000, peers=("SBX",)),
    "tqc-halfcheetah": Work("tqc", "HalfCheetah-v4", 10_700, peers=("SBX",)),
    "dqn-cartpole": Work("dqn", "CartPole-v1", 40 * 256),
    # The entry plays 100,000 random steps first, which are not timed.
    "dqn-spaceinvaders": Work("dqn", "SpaceInvaders-v5", 6500, ("learning_starts:5000",)),
}
