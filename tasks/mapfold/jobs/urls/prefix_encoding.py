"""Removes the scheme and domain from URLs during the shuffle, which roughly halves the map output.

The prefix is replaced by one marker byte that is invalid in UTF-8.
"""

import numpy as np
import pyarrow as pa

from mapfold.jobs.urls.domains import HTTP, HTTPS
from mapfold.kernels.jit import Array, allocate_padded, compile_kernel, store_word, to_signed
from mapfold.kernels.spans import Spans, copy_forward
from mapfold.shuffle.packed_reader import PackedBatch

HTTP_MARKER_BYTE, HTTPS_MARKER_BYTE = 0xFE, 0xFF
LETTER_S = ord("s")


def encode_urls(urls: Spans, verbatim_lengths: Array) -> Spans:
    """Replace each URL's prefix with its marker. See `Domains` for `verbatim_lengths`.

    This modifies `urls.data` in place, so the caller must record rejects first.
    """
    starts = urls.starts.copy()
    _encode_prefixes(urls.data, starts, verbatim_lengths)
    return Spans(urls.data, starts, urls.ends)


def decode_urls(batch: PackedBatch) -> pa.StringArray:
    assert batch.item_lengths is not None
    domains = Spans.from_arrow(batch.keys)[batch.key_indices]
    max_size = batch.offsets[-1] - batch.offsets[0] + (domains.lengths + np.int64(8)) @ batch.counts
    data, offsets = allocate_padded(int(max_size)), np.zeros(len(batch.item_lengths) + 1, np.uint32)
    encoded = batch.data[batch.offsets[0] :]
    _decode_prefixes(
        encoded, batch.item_lengths, batch.counts, domains.data, domains.starts, domains.ends, data, offsets
    )
    return pa.StringArray.from_buffers(len(batch.item_lengths), pa.py_buffer(offsets), pa.py_buffer(data))


@compile_kernel
def _encode_prefixes(data: Array, starts: Array, verbatim_lengths: Array) -> None:
    for row in range(len(starts)):
        if verbatim_lengths[row]:
            is_https = data[starts[row] + np.uint32(4)] == LETTER_S
            starts[row] += 6 + is_https + verbatim_lengths[row]
            data[starts[row]] = HTTP_MARKER_BYTE + is_https


@compile_kernel
def _decode_prefixes(
    encoded: Array,
    lengths: Array,
    counts: Array,
    domain_data: Array,
    starts: Array,
    ends: Array,
    data: Array,
    offsets: Array,
) -> None:
    read_offset = write_offset = url_index = 0
    for row in range(len(counts)):
        start, length = to_signed(starts[row]), to_signed(ends[row] - starts[row])
        for _ in range(counts[row]):
            first_byte, end = encoded[np.uint64(read_offset)], read_offset + lengths[np.uint64(url_index)]
            if first_byte >= HTTP_MARKER_BYTE:
                store_word(data, write_offset, HTTPS if first_byte == HTTPS_MARKER_BYTE else HTTP)
                write_offset += 7 + (first_byte == HTTPS_MARKER_BYTE)
                copy_forward(domain_data, start, length, data, write_offset)
                read_offset, write_offset = read_offset + 1, write_offset + length
            copy_forward(encoded, read_offset, end - read_offset, data, write_offset)
            read_offset, write_offset = end, write_offset + end - read_offset
            url_index += 1
            offsets[np.uint64(url_index)] = write_offset
