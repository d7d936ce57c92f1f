import json
import threading
from collections import deque
from types import SimpleNamespace

import numpy as np
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from toy_wrappers import Average

from rl_zoo.snapshot import AttributeState, capture, capture_attributes, restore, restore_attributes, unsaved_attributes

leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.sets(st.integers(), max_size=1),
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


def test_what_sb3_sets_on_a_callback_is_left_out_only_there():
    callback = toys.StopAt(3)
    callback.locals = {"step": 1}
    assert "locals" not in capture_attributes(callback)
    assert capture_attributes(SimpleNamespace(parent=1, locals=2)) == {"parent": 1, "locals": 2}


def test_restoring_a_users_object_leaves_the_one_that_it_replaces_alone():
    first_level = Average(np.zeros(1), count=1)
    restored = restore(capture(Average(np.zeros(1), count=5)), first_level)
    assert (restored.count, first_level.count) == (5, 1)


def test_what_was_changed_in_place_is_restored_in_place():
    old = SimpleNamespace(shared=[1], rebound=[1])
    state = AttributeState(old, {})
    old.shared.append(2)
    old.rebound = [3]
    shared, constant = [1], [1]
    new = SimpleNamespace(shared=shared, rebound=constant)
    AttributeState(new, {}).restore(new, state.capture(old))
    assert (shared, new.rebound, constant) == ([1, 2], [3], [1])


def test_an_object_with_nothing_to_be_restored_onto_is_named():
    old = SimpleNamespace(average=Average(np.zeros(1)))
    assert restore_attributes(SimpleNamespace(average=None), capture_attributes(old)) == ["average"]


def test_code_and_constants_are_not_named_as_unsaved():
    callback = toys.Spy(print)
    vars(callback).update(space=toys.Counter.action_space, hooks=[len, abs], lock=threading.Lock())
    callback.network = torch.nn.Linear(1, 1)
    assert unsaved_attributes(callback) == ["network"]
