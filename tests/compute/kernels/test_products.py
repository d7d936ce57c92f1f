"""The hand-vectorised matrix product against NumPy's. As a script, this file runs the comparison once."""

import platform

import numba
import numpy as np
import pytest

from rl_zoo.compute.kernels.vectors import multiply


@numba.njit
def compiled_multiply(out, left, right, accumulate):
    multiply(out, left, right, accumulate)


def compare_products_with_numpys():
    random = np.random.default_rng(0)
    for _ in range(50):
        n_rows = random.integers(1, 20)
        depth = random.integers(1, 70)
        n_columns = 32 * random.integers(1, 6)
        accumulate = bool(random.integers(2))
        left = random.standard_normal((depth, n_rows), np.float32).T
        right = random.standard_normal((depth, n_columns), np.float32)
        # With a row to spare, which a tile that overhangs the product must leave as it is.
        out = random.standard_normal((n_rows + 1, n_columns), np.float32)

        expected = out.copy()
        if accumulate:
            expected[:n_rows] += left @ right
        else:
            expected[:n_rows] = left @ right
        compiled_multiply(out[:n_rows], left, right, accumulate)
        np.testing.assert_allclose(out, expected, atol=1e-4)


def test_products_equal_numpys():
    compare_products_with_numpys()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has several sets of vector instructions")
def test_products_equal_numpys_on_a_processor_without_avx(python, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")  # numba reads this as it is imported, hence the new process.
    assert python(__file__).stdout == "equal\n"


if __name__ == "__main__":
    compare_products_with_numpys()
    print("equal")
