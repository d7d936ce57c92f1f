import platform
import shutil
from pathlib import Path

import pytest

import rl_zoo.compute.kernels

NORM = """
import numpy as np
from rl_zoo.compute.kernels.parameters import squared_norm
print(squared_norm(np.float32([3, 4])))
"""
PRODUCTS = """
import numba, numpy as np
from rl_zoo.compute.kernels.vectors import multiply
run, random = numba.njit(lambda out, left, right, add: multiply(out, left, right, add)), np.random.default_rng(0)
for _ in range(50):
    rows, depth, columns = random.integers(1, 20), random.integers(1, 70), 32 * random.integers(1, 6)
    shapes = (depth, rows), (depth, columns), (rows + 1, columns)
    left, right, out = (random.normal(size=shape).astype("f") for shape in shapes)
    add, before = bool(random.integers(2)), out.copy()
    run(out[:-1], left.T, right, add)
    before[:-1] = left.T @ right + add * before[:-1]
    np.testing.assert_allclose(out, before, atol=1e-4)
print("equal")
"""


def test_the_first_run_explains_the_wait_and_a_damaged_cache_is_made_again(python, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    first, second = python("-c", NORM), python("-c", NORM)
    for path in tmp_path.glob("cache/**/*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    runs = first, second, python("-c", NORM), python("-c", NORM)
    assert ["Compiling CPU kernels" in run.stderr for run in runs] == [True, False, True, False]
    assert {run.stdout for run in runs} == {"25.0\n"}


def test_it_runs_with_nowhere_to_cache_and_no_compiler(python, monkeypatch, tmp_path):
    shutil.copytree(Path(rl_zoo.__file__).parent, "rl_zoo", ignore=shutil.ignore_patterns("__pycache__"))
    blocker = tmp_path / "rl_zoo/compute/kernels/__pycache__"
    blocker.touch()  # A file in a folder's place stops root too.
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME", "PATH"):
        monkeypatch.setenv(name, str(blocker / "folder"))
    run = python("-c", NORM)
    assert run.stdout == "25.0\n" and "set NUMBA_CACHE_DIR" in run.stderr


@pytest.mark.parametrize("processor", ["this one", "generic"])
def test_products_equal_numpys(processor, python, monkeypatch):
    if processor == "generic":
        if platform.machine() != "x86_64":
            pytest.skip("only x86 has several sets of vector instructions")
        monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert python("-c", PRODUCTS).stdout == "equal\n"
