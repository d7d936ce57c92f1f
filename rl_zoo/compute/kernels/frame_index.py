"""Finds what repeats within and between images, at each of the Nature CNN's convolutions.

The first convolution has a kernel of 8x8 pixels and a stride of 4, so each of its windows is made of 2x2 whole *cells*
of 4x4 pixels. Equal cells get the same id. A window of the first convolution is then 2x2 ids and gets an id itself, and
so on upwards. None of this depends on the weights.
"""

import numpy as np

from rl_zoo.compute.kernels.windows import WindowShape, WindowTable

CELL_SIZE = 4

# The first is measured in cells, and the others in outputs of the convolution below.
CONVOLUTION_SHAPES = (
    WindowShape(height=2, width=2, stride_y=1, stride_x=1),
    WindowShape(height=4, width=4, stride_y=2, stride_x=2),
    WindowShape(height=3, width=3, stride_y=1, stride_x=1),
)


class FrameIndex:
    """The distinct cells of up to `max_frames` images, and the distinct windows of each convolution.

    A frame here is one observation (channels, height, width), with all its stacked channels.

    Attributes:
        tables: A table for each convolution. The windows of the first hold ids of cells, and those of the others hold
            ids from the table before.
        n_frames: The number of images that were added since the index was last cleared.
    """

    def __init__(self, image_shape: tuple[int, ...], max_frames: int) -> None:
        channels, height, width = image_shape
        self.max_frames = max_frames
        self.n_frames = 0
        cells_per_row = width // CELL_SIZE
        self._used_width = cells_per_row * CELL_SIZE  # No window reaches the pixels beyond the last whole cell.

        # Cells are numbered as windows too. With the channels last, a cell's row is 4 * channels bytes on end, which
        # are read as `channels` int32 values.
        cell_shape = WindowShape(height=CELL_SIZE, width=channels, stride_y=CELL_SIZE, stride_x=channels)
        self._cells = WindowTable(cell_shape, (height, cells_per_row * channels), max_frames)

        self.tables: list[WindowTable] = []
        grid = self._cells.output_grid
        for shape in CONVOLUTION_SHAPES:
            table = WindowTable(shape, grid, max_frames)
            self.tables.append(table)
            grid = table.output_grid
        self.n_positions = grid[0] * grid[1]  # Of the last convolution's output: 7 * 7 for Atari.

    def clear(self) -> None:
        """Forgets all images, so that ids start from 0 again."""
        self.n_frames = 0
        for table in (self._cells, *self.tables):
            table.clear()

    def add(self, images: np.ndarray, are_unrelated: bool = False) -> np.ndarray:
        """Numbers the cells and windows of `images` (n_images, channels, height, width).

        Returns the ids (n_images, n_positions) of the last convolution's windows, which describe each image in full.
        `are_unrelated` says that the images do not follow those of the last call, as in `WindowTable.assign_ids`.
        """
        n_images, _, height, _ = images.shape
        self.n_frames += n_images
        channels_last = images.transpose(0, 2, 3, 1)[:, :, : self._used_width]
        # Always a copy: the table keeps it until the next call, by when the env may have overwritten `images`.
        pixels = np.array(channels_last, np.uint8, order="C")
        ids = self._cells.assign_ids(pixels.reshape(n_images, height, -1).view(np.int32), are_unrelated)
        for table in self.tables:
            ids = table.assign_ids(ids, are_unrelated)
        return ids.reshape(n_images, self.n_positions)

    def cell_pixels(self) -> np.ndarray:
        """Returns the bytes (n_cells, 4 * 4 * channels) of each distinct cell, in the order (y, x, channel)."""
        return self._cells.contents[: self._cells.count].view(np.uint8)
