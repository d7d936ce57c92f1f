"""MaskablePPO on our core against sb3-contrib's own loop, on small envs that have action masks."""

from benchmarks.measuring import compare

_ENVS = {
    "Taxi-v4, our entry": ["--env", "Taxi-v4", "-n", "40960"],
    "sb3-contrib's InvalidActionEnvDiscrete, defaults": [
        *("--env", "sb3_contrib.common.envs:InvalidActionEnvDiscrete", "-n", "12288"),
        *("--env-kwargs", "dim:20", "n_invalid_actions:10"),
    ],
}


def with_masks(turns: int) -> None:
    for name, flags in _ENVS.items():
        command = ["rl_zoo.train", "--algo", "maskable_ppo", *flags]
        results = compare({core: [*command, "--core", core] for core in ("fast", "sb3")}, turns)
        ours = results["fast"].steps_per_second
        theirs = results["sb3"].steps_per_second
        print(f"{name}: {ours:,.0f} steps/s against {theirs:,.0f}, {ours / theirs:.1f}x")
