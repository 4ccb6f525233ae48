"""A link is one end of an edge, as the integer `person << PERSON_SHIFT | neighbor << 2 | direction_flags`."""

import numpy as np

from mapfold.kernels.jit import Array, compile_kernel

OUTGOING, INCOMING, ANY_DIRECTION = 1, 2, 3
"""The direction flags. An edge is outgoing for the person who lists the other."""

INDEX_BITS = 30
INDEX_MASK = (1 << INDEX_BITS) - 1
PERSON_SHIFT = INDEX_BITS + 2


def encode_links(people: Array, neighbors: Array, direction_flags: int) -> Array:
    return np.asarray(people.astype(np.int64) << PERSON_SHIFT | neighbors << 2 | direction_flags)


def decode_links(links: Array) -> tuple[Array, Array, Array]:
    return links >> PERSON_SHIFT, (links >> 2 & INDEX_MASK).astype(np.int32), (links & ANY_DIRECTION).astype(np.uint8)


def merge_links(links: Array) -> Array:
    """Return the distinct links in order, each with the flags of all its copies. This overwrites `links`."""
    links.sort()
    return links[: _merge_sorted_links(links)]


@compile_kernel
def renumber_links(links: Array, counts: Array, base_rows: Array, person_indices: Array) -> None:
    """Replace the name indices of a split by person indices. `base_rows` has the split's offset for each list."""
    start = 0
    for base_row, count in zip(base_rows, counts):  # noqa: B905
        person = np.int64(person_indices[base_row + (links[start] >> PERSON_SHIFT)])
        for index in range(start, start + count):
            neighbor = np.int64(person_indices[base_row + (links[index] >> 2 & INDEX_MASK)])
            links[index] = person << PERSON_SHIFT | neighbor << 2 | links[index] & ANY_DIRECTION
        start += count


@compile_kernel
def _merge_sorted_links(links: Array) -> int:
    count, previous = 0, -1
    for link in links:
        is_new = link >> 2 != previous >> 2
        count, previous = count + is_new, link if is_new else link | previous
        links[np.uint64(count - 1)] = previous
    return count
