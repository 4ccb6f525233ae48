"""Several files in one buffer, so that a kernel can read them all. Each block is read and verified on first use."""

import mmap
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from mapfold.kernels.jit import Array, compile_kernel
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.checksums import BLOCK_SIZE

MAX_LOADED_SIZE = 1 << 30


class BlockCache:
    """The blocks are copies. A mapped file could change after it was verified, and may be in an object store."""

    def __init__(self, files: Sequence[CheckedFile]) -> None:
        self._files = files
        self._block_offsets = list(accumulate((-(-file.size // BLOCK_SIZE) for file in files), initial=0))
        self.file_starts = np.array(self._block_offsets[:-1], np.int64) * BLOCK_SIZE
        self._reset()

    def load_ranges(self, starts: Array, item_counts: Array, max_item_size: int, indices: Array) -> Array:
        """Return the padded buffer, in which the ranges that `indices` selects are valid."""
        if self._loaded_size > MAX_LOADED_SIZE:
            self._reset()
        if _mark_required_blocks(starts, item_counts, max_item_size, indices, self._is_loaded, self._is_required):
            for block in np.flatnonzero(self._is_required).tolist():
                self._load_block(block)
        return self._data

    def _reset(self) -> None:
        block_count = self._block_offsets[-1]
        buffer = mmap.mmap(-1, (block_count + 1) * BLOCK_SIZE, mmap.MAP_PRIVATE | mmap.MAP_NORESERVE)
        with suppress(AttributeError, OSError):  # Linux only
            buffer.madvise(mmap.MADV_HUGEPAGE)
        self._data, self._loaded_size = np.frombuffer(buffer, np.uint8), 0
        self._is_loaded, self._is_required = np.zeros((2, block_count), np.bool_)

    def _load_block(self, block: int) -> None:
        file_index = bisect_right(self._block_offsets, block) - 1
        file, start = self._files[file_index], (block - self._block_offsets[file_index]) * BLOCK_SIZE
        content = file.read_range(start, min(start + BLOCK_SIZE, file.size))
        self._data[block * BLOCK_SIZE :][: len(content)] = np.frombuffer(content, np.uint8)
        self._is_loaded[block], self._loaded_size = True, self._loaded_size + len(content)


@compile_kernel
def _mark_required_blocks(
    starts: Array, item_counts: Array, max_item_size: int, indices: Array, is_loaded: Array, is_required: Array
) -> bool:
    """Mark the blocks that the ranges may touch and that are not loaded. Return whether there are any."""
    is_required[:] = False
    for index in indices:
        last_block = min((starts[index] + item_counts[index] * max_item_size) // BLOCK_SIZE, len(is_loaded) - 1)
        for block in range(starts[index] // BLOCK_SIZE, last_block + 1):
            is_required[block] = not is_loaded[block]
    return bool(is_required.any())
