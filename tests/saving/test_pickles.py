"""What is read from a pickle as data equals what `pickle` itself would give."""

import pickle

import numpy as np
import pytest
import toys
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rl_zoo.saving.pickles import read_stand_ins, to_data

DTYPES = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes()
SPACES = {f"{name} observations": space for name, space in toys.OBSERVATIONS.items()}
SPACES |= {f"{name} actions": space for name, space in toys.ACTIONS.items() if name != "text"}


@given(array=arrays.arrays(DTYPES, arrays.array_shapes()), protocol=st.integers(3, 5))
def test_arrays_read_as_pickle_reads_them(array, protocol):
    value = {"C order": array, "Fortran order": array.T, "scalar": [array.flat[0]]}
    np.testing.assert_equal(to_data(read_stand_ins(pickle.dumps(value, protocol))), value)


@pytest.mark.parametrize("name", SPACES)
def test_spaces_read_as_pickle_reads_them(name):
    space = SPACES[name]
    space.seed(0)  # This gives it a random generator, which has to be left out.
    assert repr(to_data(read_stand_ins(pickle.dumps(space)))) == repr(space)


@given(
    array=arrays.arrays(DTYPES, arrays.array_shapes(min_dims=3, max_dims=4)), protocol=st.integers(3, 5), data=st.data()
)
def test_an_array_with_its_axes_in_any_order_reads_as_it_was(array, protocol, data):
    transposed = array.transpose(data.draw(st.permutations(range(array.ndim))))
    np.testing.assert_equal(to_data(read_stand_ins(pickle.dumps(transposed, protocol))), transposed)


def test_a_box_with_transposed_bounds_keeps_them():
    high = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4).transpose(2, 0, 1)
    box = spaces.Box(-high, high)
    assert to_data(read_stand_ins(pickle.dumps(box, protocol=5))) == box


def test_a_discrete_space_is_read_by_a_gymnasium_whose_discrete_takes_no_dtype(monkeypatch):
    """That is Gymnasium 1.2.0."""
    discrete = spaces.Discrete
    content = pickle.dumps(discrete(3, start=1))
    monkeypatch.setattr(spaces, "Discrete", lambda n, seed=None, start=0: discrete(n, seed, start))
    assert to_data(read_stand_ins(content)) == discrete(3, start=1)
