"""A set of offsets as bits, which takes less memory than an array of them."""

import numpy as np

from mapfold.kernels.jit import Array, compile_kernel, count_bits
from mapfold.kernels.spans import append_bit_indices

U64 = np.uint64


class BitVector:
    def __init__(self, words: Array) -> None:
        self._words, self._ranks = words, np.zeros(len(words) + 1, np.uint32)
        _compute_word_ranks(words, self._ranks)

    def __len__(self) -> int:
        """Return the number of set bits."""
        return int(self._ranks[-1])

    def rank(self, offsets: Array) -> Array:
        """Return the number of set bits before each of `offsets`."""
        ranks = np.empty(len(offsets), np.int64)
        _compute_ranks(self._words, self._ranks, offsets, ranks)
        return ranks

    def select(self, start: int = 0, stop: int | None = None) -> Array:
        """Return the offsets of the set bits whose ranks are in `start:stop`."""
        stop = len(self) if stop is None else min(stop, len(self))
        first_word = int(self._ranks.searchsorted(np.uint32(start), side="right")) - 1
        first_rank = int(self._ranks[first_word])
        offsets = np.empty(stop - first_rank + 64, np.uint32)
        _list_bits(self._words, first_word, stop - first_rank, offsets)
        return offsets[start - first_rank : stop - first_rank]


@compile_kernel
def _compute_word_ranks(words: Array, ranks: Array) -> None:
    total = 0
    for index in range(len(words)):
        ranks[index + 1] = total = total + count_bits(words[index])


@compile_kernel
def _compute_ranks(words: Array, word_ranks: Array, offsets: Array, ranks: Array) -> None:
    for index in range(len(offsets)):
        word_index, bit_index = U64(offsets[index] >> 6), U64(offsets[index] & 63)
        ranks[index] = word_ranks[word_index] + count_bits(words[word_index] & (U64(1) << bit_index) - U64(1))


@compile_kernel
def _list_bits(words: Array, word_index: int, min_count: int, offsets: Array) -> None:
    count = 0
    while count < min_count:
        count = append_bit_indices(words[U64(word_index)], 64 * word_index, offsets, count)
        word_index += 1
