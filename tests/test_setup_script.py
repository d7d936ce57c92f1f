"""What scripts/setup.sh asks of pip. A stand-in for Python notes each request, and installs nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

CPU = "file:///indexes/cpu"
CUDA_12 = "file:///indexes/cu126"
PROJECT = "--editable ."

# It fails a request that has the text of FAIL_ON in it.
STAND_IN = """#!/bin/sh
case "$*" in
  "-m venv .venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/pip ;;
  "-m pip "*"${FAIL_ON:-nothing}"*) exit 1 ;;
  "-m pip "*) echo "$*" >> requests.txt ;;
esac
"""


def new_torch_from(index):
    return f"--no-deps --index-url {index} --force-reinstall torch"


@pytest.fixture
def setup_sh(tmp_path):
    """Run the script in an empty checkout, check its exit status, and return what it had pip install."""
    Path("scripts").mkdir()
    for name in ("scripts/setup.sh", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    stand_in = tmp_path / "python"
    stand_in.write_text(STAND_IN)
    stand_in.chmod(0o755)

    def run(*arguments, status=0, **variables):
        requests = Path("requests.txt")
        requests.write_text("")
        env = {"PATH": os.environ["PATH"], "PYTHON": str(stand_in), **variables}
        done = subprocess.run(["scripts/setup.sh", *arguments], env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        pinned_install = "-m pip install --quiet --constraint constraints.txt "
        return [line.removeprefix(pinned_install) for line in requests.read_text().splitlines()]

    return run


def test_without_an_index_torch_comes_with_the_rest(setup_sh):
    assert setup_sh("box2d,mujoco") == ["--editable .[box2d,mujoco]"]


def test_the_index_supplies_torch_and_nothing_else(setup_sh):
    assert setup_sh(TORCH_INDEX=CPU) == [new_torch_from(CPU), PROJECT]


@pytest.mark.parametrize("variables", [{}, {"TORCH_INDEX": CPU}], ids=["no index", "the same index"])
def test_a_second_run_installs_nothing(setup_sh, variables):
    setup_sh(TORCH_INDEX=CPU)
    assert setup_sh(**variables) == []


@pytest.mark.parametrize("first_index", ["", CPU], ids=["from PyPI", "from an index"])
def test_another_index_replaces_torch(setup_sh, first_index):
    setup_sh(TORCH_INDEX=first_index)
    assert setup_sh(TORCH_INDEX=CUDA_12) == [new_torch_from(CUDA_12), PROJECT]


def test_a_newly_pinned_torch_comes_from_the_remembered_index(setup_sh):
    setup_sh(TORCH_INDEX=CPU)
    Path("constraints.txt").write_text("torch==2.99.0\n")
    assert setup_sh() == [f"--no-deps --index-url {CPU} torch", PROJECT]


def test_an_index_without_torch_does_not_fall_back_to_pypi(setup_sh):
    assert setup_sh(TORCH_INDEX=CPU, FAIL_ON=CPU, status=1) == []


def test_an_index_without_torch_is_not_remembered(setup_sh):
    setup_sh(TORCH_INDEX=CPU, FAIL_ON=CPU, status=1)
    assert setup_sh() == [PROJECT]


def test_a_change_of_index_that_broke_off_is_completed(setup_sh):
    setup_sh(TORCH_INDEX=CPU)
    setup_sh(TORCH_INDEX=CUDA_12, FAIL_ON=PROJECT, status=1)
    assert setup_sh() == [f"--no-deps --index-url {CUDA_12} torch", PROJECT]
