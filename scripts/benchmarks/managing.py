"""Times `runs`, `report` and the dashboard on many runs and on long ones, and measures the logs of a fast run."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from rl_zoo.runs.progress import STEP_COLUMN, ProgressFile, read_progress
from rl_zoo.runs.record import RunRecord

_N_RUNS = 1000
_N_EPISODES = 1_000_000
_SECONDS_TO_START_CHROMIUM = 3  # It goes on starting after the driver has answered.
_ZOO = [sys.executable, "-m", "rl_zoo"]


def managing_runs() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        _timed(["train", "--env", "CartPole-v1", "--seed", "1", "--verbose", "0", "-f", str(root / "one")])
        run = root / "one/ppo/CartPole-v1_1"
        share = _seconds_to_log(run) / RunRecord.read(run / "run.json").training_seconds
        print(f"Writing progress.csv takes {share:.1%} of PPO's training on CartPole")

        for number in range(1, _N_RUNS + 1):
            shutil.copytree(run, root / f"many/ppo/CartPole-v1_{number}", copy_function=os.link)
        print(f"runs, {_N_RUNS:,} runs: {_timed(['runs', '-f', str(root / 'many')])[0]:.2f} s")
        with _dashboard(root / "many") as url:
            print(f"The dashboard's first page, {_N_RUNS:,} runs: {_seconds_to_show(url, 'tbody tr'):.2f} s")

        for n_runs in (1, 5, 20):
            folder = root / f"long{n_runs}"
            _make_long_runs(run, folder, n_runs)
            seconds, megabytes = _timed(["report", "-f", str(folder)])
            print(f"report, {n_runs} runs of {_N_EPISODES:,} episodes: {seconds:.1f} s, {megabytes:.0f} MB")
        with _dashboard(root / "long1") as url:
            seconds = _seconds_to_show(url + "run?run=ppo/CartPole-v1_1", "[data-drawn] .scatterlayer path")
            print(f"The page of one such run: {seconds:.2f} s")


def _seconds_to_log(run: Path) -> float:
    """Write the run's rows again, by themselves. The drift of a machine's speed would hide them within a run."""
    table = read_progress(run / "progress.csv")
    rows = [{str(key): value for key, value in row.dropna().items()} for _, row in table.iterrows()]
    file = ProgressFile(run / "again.csv", budget=100_000, timesteps=0)
    start = time.perf_counter()
    for row in rows:
        file.add(int(row[STEP_COLUMN]), row)
    return time.perf_counter() - start


def _make_long_runs(run: Path, folder: Path, n_runs: int) -> None:
    rewards = np.random.default_rng(0).normal(size=_N_EPISODES)
    rows = "".join(f"{reward:.6f},10,{index / 100:.6f}\n" for index, reward in enumerate(rewards))
    for seed in range(1, n_runs + 1):
        copy = shutil.copytree(run, folder / f"ppo/CartPole-v1_{seed}", ignore=shutil.ignore_patterns("*.monitor.csv"))
        (copy / "0.monitor.csv").write_text('#{"t_start": 0}\nr,l,t\n' + rows)
        (copy / "run.json").write_text((run / "run.json").read_text().replace('"seed": 1,', f'"seed": {seed},'))


def _timed(arguments: list[str]) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of a command."""
    # A child's peak starts at its parent's size, so a small process starts it and reports on it.
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", starter, *_ZOO, *arguments])
    return time.perf_counter() - start, int(kilobytes) / 1024


@contextmanager
def _dashboard(folder: Path) -> Iterator[str]:
    command = [*_ZOO, "dashboard", "-f", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout is not None
        try:
            yield next(word for word in process.stdout.readline().split() if word.startswith("http://"))
        finally:
            process.terminate()


def _seconds_to_show(url: str, selector: str) -> float:
    """The time from asking a fresh Chromium for `url`, until it has painted an element that matches `selector`."""
    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--window-size=1300,1600")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:  # Chromium will not start as root with its sandbox.
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        time.sleep(_SECONDS_TO_START_CHROMIUM)
        start = time.perf_counter()
        browser.get(url)
        WebDriverWait(browser, timeout=60, poll_frequency=0.05).until(
            lambda _: browser.execute_script("return document.querySelector(arguments[0]) !== null", selector)
        )
        browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        return time.perf_counter() - start
