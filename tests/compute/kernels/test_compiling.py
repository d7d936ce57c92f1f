"""The kernels' cache, which only new processes show."""

import shutil
from pathlib import Path

import pytest

import rl_zoo
from rl_zoo.compute.kernels.compiling import kernel

CALL_A_KERNEL = """
import numpy as np
from rl_zoo.compute.kernels.optimizers import squared_norm
print(squared_norm(np.float32([3, 4])))
"""
PRINT_THE_CACHE_KEY = "from rl_zoo.compute.kernels import compiling; print(compiling._DIGEST)"


@pytest.fixture
def compiles(python, monkeypatch, tmp_path):
    """Calls a kernel in a new process, with a cache of this test's own, and returns whether it had to compile."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def call():
        process = python("-c", CALL_A_KERNEL)
        assert process.stdout == "25.0\n"
        return "Compiling CPU kernels" in process.stderr

    return call


@pytest.fixture
def package_copy(tmp_path):
    """A copy of the package in the working directory, where `python -c` finds it first."""
    source = Path(rl_zoo.__file__).parent
    return shutil.copytree(source, tmp_path / "rl_zoo", ignore=shutil.ignore_patterns("__pycache__"))


def test_a_kernel_is_compiled_only_when_the_cache_has_no_whole_copy(compiles, tmp_path):
    assert [compiles(), compiles()] == [True, False]
    for path in tmp_path.glob("cache/**/*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [compiles(), compiles()] == [True, False]


def test_it_runs_with_neither_a_cache_nor_a_c_compiler(package_copy, python, monkeypatch):
    blocker = package_copy / "compute/kernels/__pycache__"
    blocker.touch()  # A file in a folder's place stops root too.
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME", "PATH"):
        monkeypatch.setenv(name, str(blocker / "folder"))
    process = python("-c", CALL_A_KERNEL)
    assert process.stdout == "25.0\n"
    assert "set NUMBA_CACHE_DIR" in process.stderr


def test_the_cache_key_follows_kernels_in_any_package(package_copy, python):
    keys = {python("-c", PRINT_THE_CACHE_KEY).stdout}
    for name in ("algorithms/ppo/kernels.py", "algorithms/on_policy/kernels/minibatches.py"):
        with (package_copy / name).open("a") as file:
            file.write("# An edit.\n")
        keys.add(python("-c", PRINT_THE_CACHE_KEY).stdout)
    assert len(keys) == 3


def test_a_kernel_that_the_cache_key_would_miss_is_refused():
    def stray():
        pass

    stray.__module__ = "rl_zoo.algorithms.ppo.losses"
    with pytest.raises(TypeError, match="named kernels"):
        kernel(stray)
