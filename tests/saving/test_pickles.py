"""What is read from a pickle as data equals what `pickle` itself would give."""

import pickle

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rl_zoo.saving.pickles import read_inert, to_data

DTYPES = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes()
SPACES = {f"{name} observations": space for name, space in toys.OBSERVATIONS.items()}
SPACES |= {f"{name} actions": space for name, space in toys.ACTIONS.items() if name != "text"}


@given(array=arrays.arrays(DTYPES, arrays.array_shapes()), protocol=st.integers(3, 5))
def test_arrays_read_as_pickle_reads_them(array, protocol):
    value = {"C order": array, "Fortran order": array.T, "scalar": [array.flat[0]]}
    np.testing.assert_equal(to_data(read_inert(pickle.dumps(value, protocol))), value)


@pytest.mark.parametrize("name", SPACES)
def test_spaces_read_as_pickle_reads_them(name):
    space = SPACES[name]
    space.seed(0)  # This gives it a random generator, which has to be left out.
    assert repr(to_data(read_inert(pickle.dumps(space)))) == repr(space)
