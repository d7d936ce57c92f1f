import json
from collections import deque
from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rl_zoo.snapshot import AttributeState, capture, capture_attributes, restore, restore_attributes

leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.floats(width=32).map(np.float32),
    st.integers(0, 255).map(np.uint8),
)
trees = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.lists(inner, max_size=3).map(lambda items: deque(items, 5)),
        st.dictionaries(st.sampled_from(["dict", "tensor", "$array", 0, (1, 2)]), inner, max_size=3),
    ),
)


@given(trees)
def test_a_value_survives_json_with_its_types(tree):
    assert repr(restore(json.loads(json.dumps(capture(tree))))) == repr(tree)


@given(arrays.arrays(arrays.integer_dtypes(endianness="="), arrays.array_shapes(min_dims=0)))
def test_tensors_are_restored_in_place(array):
    present = torch.zeros_like(torch.from_numpy(array))
    assert restore(capture([torch.from_numpy(array)]), [present])[0] is present
    assert np.array_equal(present, array)


def test_what_is_not_data_is_left_as_it_is():
    loop = []
    loop.append(loop)
    old = SimpleNamespace(count=3, random=np.random.default_rng(1), hook=print, mixed=[1, print], loop=loop)
    new = SimpleNamespace(count=0, random=np.random.default_rng(2), hook=len, mixed=[])
    restore_attributes(new, capture_attributes(old))
    assert (new.count, new.random.random(), new.hook, new.mixed) == (3, old.random.random(), len, [])


def test_a_named_key_survives_the_renaming_of_its_attribute():
    old = SimpleNamespace(_count=3)
    state = AttributeState(old, {"count": "_count"}).capture(old)
    new = SimpleNamespace(steps_seen=0)
    AttributeState(new, {"count": "steps_seen"}).restore(new, state)
    assert vars(new) == {"steps_seen": 3}


def test_all_attributes_of_a_users_class_are_saved_even_if_unchanged():
    class RandomProjection:
        def __init__(self):
            self.matrix = np.random.default_rng().normal(size=3)

    old, new = RandomProjection(), RandomProjection()
    AttributeState(new, {}).restore(new, AttributeState(old, {}).capture(old))
    assert np.array_equal(new.matrix, old.matrix)
