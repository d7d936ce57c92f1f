"""`SharedFrames` behaves as the plain array that it stands in for."""

import copy
import pickle

import numpy as np
import pytest

from rl_zoo.compute.shared_frames import SharedFrames

SHAPE = (6, 2, 3, 4, 5)
STEPS = np.array([4, 0, 4])
ENVS = np.array([1, 0, 0])
INDICES = {
    "a step": np.s_[2],
    "the last step": np.s_[-1],
    "steps": np.s_[1:5:2],
    "no steps": np.s_[:0],
    "a batch": np.s_[STEPS, ENVS, :],
    "a frame": np.s_[2, 1, -1],
    "arrays apart": np.s_[STEPS, :, ENVS],
    "a mask of transitions": np.eye(6, 2, dtype=bool),
    "a mask of pixels": np.arange(720).reshape(SHAPE) % 7 == 0,
    "a pixel": np.s_[-1, 1, 2, 3, 4],
    "a crop": np.s_[1:3, 0, :, 1:3, ::2],
    "a crop of a batch": np.s_[STEPS, ENVS, :, 1:3],
    "pixels of a step": np.s_[3, :, :, ENVS],
    "an ellipsis first": np.s_[..., 0],
    "an ellipsis last": np.s_[2, ...],
    "a new axis": np.s_[2, None],
}


@pytest.fixture
def plain():
    images = np.random.default_rng(0).integers(256, size=SHAPE, dtype=np.uint8)
    images[1, :, :, 2:] = 0  # NumPy's strings of bytes, which a pickle goes through, treat final zeros as padding.
    return images


@pytest.fixture
def shared(plain):
    images = SharedFrames(SHAPE)
    images[:] = plain
    return images


@pytest.mark.parametrize("name", INDICES)
def test_it_reads_as_an_array(name, shared, plain):
    np.testing.assert_array_equal(shared[INDICES[name]], plain[INDICES[name]], strict=True)


@pytest.mark.parametrize("name", INDICES)
def test_it_is_written_as_an_array(name, shared, plain):
    index = INDICES[name]
    shared[index] = plain[index] = 255 - plain[index]
    np.testing.assert_array_equal(np.asarray(shared), plain, strict=True)


@pytest.mark.parametrize("index", [6, -7, np.s_[6, 0, 0, 0], np.s_[-7, 0, 0, 0]])
def test_a_step_that_it_lacks_is_an_index_error(index, shared):
    with pytest.raises(IndexError):
        shared[index]


def test_it_describes_itself_as_an_array(shared, plain):
    for name in ("shape", "dtype", "ndim", "size", "nbytes"):
        assert getattr(shared, name) == getattr(plain, name)
    assert len(shared) == len(plain)


def test_it_computes_as_an_array(shared, plain):
    assert (shared / 255).sum() == (plain / 255).sum()
    assert shared.mean() == plain.mean()


def test_a_write_that_would_be_lost_is_an_error(shared):
    with pytest.raises(ValueError, match="read-only"):
        shared[2][0] = 1


def test_arithmetic_in_place_is_an_error(shared):
    with pytest.raises(TypeError):
        shared += 1


def test_a_batch_is_the_caller_s_own(shared, plain):
    shared[STEPS, ENVS][:] = 1
    np.testing.assert_array_equal(shared, plain)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_apart(duplicate, shared, plain):
    other = duplicate(shared)
    shared[:] = 1
    np.testing.assert_array_equal(other, plain)


@pytest.mark.parametrize("protocol", [4, 5])
def test_it_unpickles_as_a_plain_array_that_can_be_written(protocol, shared, plain):
    loaded = pickle.loads(pickle.dumps(shared, protocol))
    assert type(loaded) is np.ndarray
    assert loaded.flags.writeable
    np.testing.assert_array_equal(loaded, plain, strict=True)
