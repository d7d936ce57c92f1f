"""Two runs on one machine, by default against `--num-threads 1` each."""

from collections.abc import Sequence

from benchmarks.measuring import compare

# Each algorithm, and each way in which our core computes, for a few seconds.
NEIGHBOURS = {
    "ppo": "--algo ppo --env CartPole-v1 -n 40000",
    "ppo-large": "--algo ppo --env CartPole-v1 -n 4096 hp.policy_kwargs.net_arch=[256,256]",
    "ppo-atari": "--algo ppo --env Breakout-v5 -n 3072",
    "ppo-torch": "--algo ppo --env CartPole-v1 -n 8192 --no-kernels",
    "ppo-torch-atari": "--algo ppo --env Breakout-v5 -n 768 --no-kernels hp.n_steps=32",
    "ppo-sebulba": "--algo ppo --env CartPole-v1 -n 40000 --loop sebulba",
    "ppo-subproc": "--algo ppo --env CartPole-v1 -n 8192 --vec-env subproc",
    "ppo-workers": "--algo ppo --env LunarLander-v3 -n 49152 --vec-env workers",
    "ppo-sb3": "--algo ppo --env CartPole-v1 -n 6144 --core sb3",
    "a2c": "--algo a2c --env CartPole-v1 -n 40000",
    "ars": "--algo ars --env CartPole-v1 -n 15000",
    "crossq": "--algo crossq --env Pendulum-v1 -n 100 hp.learning_starts=1",
    "ddpg": "--algo ddpg --env Pendulum-v1 -n 600 hp.learning_starts=1",
    "dqn": "--algo dqn --env CartPole-v1 -n 6144 hp.learning_starts=1",
    "dqn-atari": "--algo dqn --env Breakout-v5 -n 500 hp.learning_starts=1 hp.buffer_size=1000",
    "ppo_lstm": "--algo ppo_lstm --env CartPoleNoVel-v1 -n 1280",
    "qrdqn": "--algo qrdqn --env CartPole-v1 -n 6144 hp.learning_starts=1",
    "sac": "--algo sac --env Pendulum-v1 -n 600 hp.learning_starts=1",
    "sac-torch": "--algo sac --env Pendulum-v1 -n 250 hp.learning_starts=1 --no-kernels",
    "sac-sb3": "--algo sac --env Pendulum-v1 -n 200 hp.learning_starts=1 --core sb3",
    "td3": "--algo td3 --env Pendulum-v1 -n 600 hp.learning_starts=1",
    "tqc": "--algo tqc --env Pendulum-v1 -n 500 hp.learning_starts=1",
    "trpo": "--algo trpo --env CartPole-v1 -n 6144",
}


def as_neighbours(names: Sequence[str], turns: int) -> None:
    """Print how much slower two runs are by default than two that were each told to use one thread."""
    print("| Two runs of | By default, steps/s each | With --num-threads 1 | Cost |\n|---|---|---|---|")
    for name in names:
        command = ["rl_zoo.train", *NEIGHBOURS[name].split(), "--device", "cpu"]
        results = compare({"default": command, "one thread": [*command, "--num-threads", "1"]}, turns, n_copies=2)
        default = results["default"].steps_per_second
        one_thread = results["one thread"].steps_per_second
        print(f"| {name} | {default:,.0f} | {one_thread:,.0f} | {one_thread / default:.2f}x |", flush=True)
