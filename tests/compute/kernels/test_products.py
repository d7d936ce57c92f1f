"""The hand-vectorised matrix product against NumPy's. As a script, this file runs the comparison once."""

import platform

import numba
import numpy as np
import pytest

from rl_zoo.compute.kernels.transposing import transpose_each
from rl_zoo.compute.kernels.vectors import multiply, nonzero_columns


@numba.njit
def compiled_multiply(out, left, right, rows, terms, accumulate):
    multiply(out, left, right, rows, terms, accumulate)


@numba.njit
def compiled_nonzero_columns(matrix):
    n_columns = matrix.shape[1]
    return nonzero_columns(matrix, np.ones((1, n_columns + 16), np.float32), np.empty(n_columns, np.intp))


def compare_products_with_numpys():
    random = np.random.default_rng(0)
    for _ in range(50):
        n_rows = random.integers(1, 20)
        depth = random.integers(1, 70)
        n_columns = 32 * random.integers(1, 6)
        accumulate = bool(random.integers(2))
        left = random.standard_normal((depth, n_rows), np.float32).T
        right = random.standard_normal((depth, n_columns), np.float32)
        out = random.standard_normal((n_rows, n_columns), np.float32)
        rows = np.flatnonzero(random.random(n_rows) < random.choice([0, 0.6, 0.6, 1]))
        terms = np.flatnonzero(random.random(depth) < random.choice([0, 0.6, 0.6, 1]))

        expected = out.copy()
        if not accumulate:
            expected[rows] = 0
        expected[rows] += left[rows][:, terms] @ right[terms]
        compiled_multiply(out, left, right, rows, terms, accumulate)
        np.testing.assert_allclose(out, expected, atol=1e-4)


def test_products_equal_numpys():
    compare_products_with_numpys()


def test_a_column_is_zero_only_if_each_of_its_numbers_is():
    matrix = np.zeros((3, 32), np.float32)
    matrix[:, 1] = [1, -1, 0]  # They sum to zero.
    matrix[2, 5] = 1e-30  # Its square is zero.
    matrix[0, 17] = np.nan
    matrix[1, 20] = -0.0
    matrix[1, 31] = -2
    assert compiled_nonzero_columns(matrix).tolist() == [1, 5, 17, 31]


@pytest.mark.parametrize(("n_rows", "n_columns"), [(8, 8), (9, 32), (49, 15), (64, 49)])
def test_a_transposition_fills_its_target_and_nothing_else(n_rows, n_columns):
    sources = np.random.default_rng(0).standard_normal((2, n_rows, n_columns), np.float32)
    room = np.zeros((2, n_columns + 8, n_rows + 8), np.float32)
    expected = room.copy()
    expected[:, :n_columns, :n_rows] = sources.transpose(0, 2, 1)
    transpose_each(sources, room[:, :n_columns, :n_rows])
    np.testing.assert_array_equal(room, expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has several sets of vector instructions")
def test_products_equal_numpys_on_a_processor_without_avx(python, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")  # numba reads this as it is imported, hence the new process.
    assert python(__file__).stdout == "equal\n"


if __name__ == "__main__":
    compare_products_with_numpys()
    print("equal")
