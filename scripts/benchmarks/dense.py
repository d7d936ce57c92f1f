"""The shared-patch CNN kernels against our plain torch path."""

from pathlib import Path

from benchmarks.measuring import compare


def against_dense(run: str, turns: int) -> None:
    atari = "policy=CnnPolicy n_envs=8 n_steps=128 n_epochs=4 batch_size=256"
    cases = {
        "Enduro-v5": ["--env", "Enduro-v5"],
        "Random pixels": ["--env", "benchmarks.static:Static-v0", *(f"hp.{setting}" for setting in atari.split())],
        **({run: ["-i", str(Path(run).absolute())]} if run else {}),
    }
    print("| PPO on | Kernels, steps/s | Dense | Ratio |\n|---|---|---|---|")
    for name, flags in cases.items():
        command = ["rl_zoo.train", *flags, "-n", "4096", "--device", "cpu"]
        results = compare({"kernels": command, "dense": [*command, "--no-kernels"]}, turns)
        ours, dense = (result.steps_per_second for result in results.values())
        print(f"| {name} | {ours:,.0f} | {dense:,.0f} | {ours / dense:.2f}x |", flush=True)
