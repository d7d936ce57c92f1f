"""`--vec-env workers` and `--vec-env native`, each against `dummy`."""

from benchmarks.measuring import compare
from rl_zoo.cpu_count import usable_cores


def scaling(turns: int) -> None:
    """Print how near `--vec-env workers` comes to being as many times faster as there are cores."""
    n_cores = usable_cores()
    n_envs = 4 * n_cores
    entry = f"hp.policy=MlpPolicy hp.n_envs={n_envs} hp.n_steps=256 hp.batch_size={n_envs * 64} hp.n_epochs=1"
    flags = f"--env benchmarks.busy:Busy-v0 -n {n_envs * 256 * 3} --device cpu"
    command = ["rl_zoo.train", *flags.split(), *entry.split()]
    results = compare({backend: [*command, "--vec-env", backend] for backend in ("dummy", "workers")}, turns)
    dummy = results["dummy"].steps_per_second
    workers = results["workers"].steps_per_second
    print("| Cores | Envs | dummy, steps/s | workers | Share of linear scaling |\n|---|---|---|---|---|")
    print(f"| {n_cores} | {n_envs} | {dummy:,.0f} | {workers:,.0f} | {workers / dummy / n_cores:.0%} |")


def batched(turns: int) -> None:
    """Print the speed and the memory of CartPole's batched form, beside those of as many single envs."""

    def command(backend: str, n_envs: int, n_rollouts: int) -> list[str]:
        entry = f"hp.n_envs={n_envs} hp.n_steps=32 hp.batch_size=1024 hp.n_epochs=2"
        flags = f"--env CartPole-v1 --vec-env {backend} -n {n_envs * 32 * n_rollouts} --device cpu"
        return ["rl_zoo.train", *flags.split(), *entry.split()]

    trainers = {
        "`dummy`, 1,024 envs": command("dummy", 1024, n_rollouts=5),
        "`native`, 1,024 envs": command("native", 1024, n_rollouts=30),
        "`native`, 10,240 envs": command("native", 10_240, n_rollouts=4),
    }
    results = compare(trainers, turns)
    baseline = next(iter(results.values())).steps_per_second
    print("| PPO on CartPole-v1 | Steps/s | Ratio | Peak MB |\n|---|---|---|---|")
    for name, result in results.items():
        speed = result.steps_per_second
        print(f"| {name} | {speed:,.0f} | {speed / baseline:.1f}x | {result.peak_megabytes:,.0f} |")
