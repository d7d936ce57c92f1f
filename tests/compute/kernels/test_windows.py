"""The numbering of windows, on which the shared-patch convolutions rest."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from rl_zoo.compute.kernels.frame_index import FrameIndex
from rl_zoo.compute.kernels.windows import WindowShape, WindowTable, deduplicate, unused_lookup


@st.composite
def numbered_windows(draw):
    """A table that has numbered five random grids in two calls, the ids it gave, and the windows as NumPy cuts them."""
    height = draw(st.integers(1, 3))
    width = draw(st.integers(1, 3))
    stride = draw(st.integers(1, 2))
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    grids = random.integers(-1, draw(st.integers(1, 6)), size=(5, 6, 7), dtype=np.int32)

    table = WindowTable(WindowShape(height, width, stride, stride), input_grid=(6, 7), max_frames=5)
    # In the second call, two grids have a previous one to be compared with and the third has none.
    ids = np.concatenate([table.assign_ids(grids[:2]), table.assign_ids(grids[2:])])
    windows = sliding_window_view(grids, (height, width), axis=(1, 2))[:, ::stride, ::stride]
    return table, ids.ravel(), windows.reshape(-1, height * width)


@given(numbered_windows())
def test_an_id_leads_to_its_windows_contents(numbered):
    table, ids, windows = numbered
    np.testing.assert_array_equal(table.contents[ids], windows)


@given(numbered_windows())
def test_equal_windows_share_one_id(numbered):
    table, _, windows = numbered
    assert table.count == len(np.unique(windows, axis=0))


def test_the_manuals_example_gets_the_ids_that_it_shows():
    cells = np.zeros((1, 4, 5), np.int32)
    cells[0, 2, 3] = 1
    table = WindowTable(WindowShape(2, 2, 1, 1), input_grid=(4, 5), max_frames=1)
    assert table.assign_ids(cells)[0].tolist() == [[0, 0, 0, 0], [0, 0, 1, 2], [0, 0, 3, 4]]


def test_only_layers_whose_windows_do_not_repeat_go_dense():
    # The images differ only in a corner. That leaves most windows of the first two convolutions equal, but the third
    # has a single window, which covers the whole image.
    images = np.zeros((128, 1, 36, 36), np.uint8)
    images[:, 0, 0, 0] = np.arange(128)
    index = FrameIndex((1, 36, 36), max_frames=256)
    index.add(images)
    conv1_count, conv2_count, _ = (table.count for table in index.tables)

    index.add(images[::-1])  # Only a table that has stopped searching takes these for new.
    assert [table.count for table in index.tables] == [conv1_count, conv2_count, 256]


def test_deduplicate_lists_ids_in_order_of_first_appearance():
    inverse, distinct = np.empty((2, 5), np.int32)
    count = deduplicate(np.int32([7, 2, 7, 0, 2]), unused_lookup(8), inverse, distinct)
    assert distinct[:count].tolist() == [7, 2, 0]
    assert inverse.tolist() == [0, 1, 0, 2, 1]


def test_deduplicate_leaves_its_lookup_ready_for_the_next_call():
    lookup = unused_lookup(8)
    deduplicate(np.int32([7, 2, 7, 0, 2]), lookup, *np.empty((2, 5), np.int32))
    np.testing.assert_array_equal(lookup, unused_lookup(8))
