"""Extracts the domains of URLs. The URL parser runs once per distinct origin that is not already canonical."""

import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.kernels.interning import intern_strings
from mapfold.kernels.jit import (
    Array,
    compile_inline,
    compile_kernel,
    count_trailing_zeros,
    find_bytes,
    load_word,
    to_signed,
)
from mapfold.kernels.spans import TAB, Spans

U64 = np.uint64
SLASH, BACKSLASH, QUESTION, HASH, COLON, DOT, DASH = b"/\\?#:.-"
SCHEME_PATTERN = re.compile(r"(?![^:]*\.[^:]*:\d*$)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
"""Does not match `example.com:8080`, which is a host and a port."""

HTTP, HTTPS = (U64(int.from_bytes(prefix, "little")) for prefix in (b"http://", b"https://"))
HTTP_MARKER = "://"
"""Replaces `http://` and `https://` in an origin, because both schemes parse a host identically."""

IS_CANONICAL_HOST_BYTE = np.isin(np.arange(256), list(b"abcdefghijklmnopqrstuvwxyz0123456789-._"))
PRIVATE_TOP_LABELS = {
    "corp",
    "example",
    "home",
    "i2p",
    "internal",
    "intranet",
    "invalid",
    "lan",
    "local",
    "localdomain",
    "localhost",
    "test",
}
CACHE_SIZE = 1 << 19


class Domains(NamedTuple):
    names: Spans
    indices: Array
    """Each URL's index in `names`. A URL without a domain maps to the empty string."""
    verbatim_lengths: Array
    """For each URL, the length of its domain if the URL starts with `http(s)://` and that exact domain; otherwise 0."""


def extract_domains(urls: Spans, group_by: str) -> Domains:
    starts, ends = np.empty_like(urls.starts), np.empty_like(urls.ends)
    _find_origins(urls.data, urls.starts, urls.ends, starts, ends)
    indices, origins = intern_strings(Spans(urls.data, starts, ends))
    needs_parsing = np.empty(len(origins), np.bool_)
    _mark_noncanonical_origins(origins.data, origins.starts, origins.ends, needs_parsing)
    hosts = Spans(origins.data, origins.starts + np.uint32(len(HTTP_MARKER)), origins.ends)
    verbatim_lengths = (hosts.lengths * (~needs_parsing & (group_by == "host"))).take(indices)
    if needs_parsing.any():
        unparsed = origins[needs_parsing].to_arrow().to_pylist()
        full_origins = ("http" * origin.startswith(HTTP_MARKER) + origin for origin in unparsed)
        hosts = hosts.replace(needs_parsing, pa.array(map(parse_host, full_origins), pa.string()))
    elif group_by == "host":
        return Domains(hosts, indices, verbatim_lengths)
    if group_by == "site":
        hosts = Spans.from_arrow(pa.array(map(get_site, hosts.to_arrow().to_pylist()), pa.string()))
    new_indices, domains = intern_strings(hosts)
    return Domains(domains, new_indices[indices], verbatim_lengths)


@lru_cache(CACHE_SIZE)
def parse_host(origin: str) -> str:
    """Return the WHATWG host of `origin`, or an empty string if it is invalid or has no host."""
    import ada_url

    has_scheme = bool(SCHEME_PATTERN.match(origin))
    if not has_scheme and re.match(r"[/\\](?![/\\])", origin):
        return ""
    try:
        host = ada_url.URL(f"{origin}/" if has_scheme else f"http://{origin}/").hostname.removesuffix(".")
    except ValueError:
        return ""
    if re.search("[,;|\"']", host):  # valid by WHATWG, but it is two URLs or a URL with other text
        return ""
    return host if has_scheme or _is_host_without_scheme(origin, host) else ""


def _is_host_without_scheme(origin: str, host: str) -> bool:
    """Distinguish `example.com` from a number such as `3.14`, and from a relative reference such as `index.html`."""
    *labels, top_label = host.split(".")
    if host.startswith("[") or top_label.isdecimal():
        return host.startswith("[") or len(re.findall("[.\u3002\uff0e]", origin)) >= 3
    if not labels or not all(labels):
        return False
    is_marked = bool(re.search(r"^[/\\]{2}|:\d+$", origin)) or labels[0] == "www" or top_label in PRIVATE_TOP_LABELS
    return is_marked or _load_suffix_list().publicsuffix(host, accept_unknown=False) is not None


@lru_cache(CACHE_SIZE)
def get_site(host: str) -> str:
    is_ip_address = host.startswith("[") or host.rpartition(".")[2].isdecimal()
    return host if is_ip_address or not host else _load_suffix_list().privatesuffix(host) or host


@cache
def _load_suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@compile_inline
def _find_delimiter(data: Array, offset: int, end: int) -> int:
    for base in range(offset, end, 64):
        delimiters = find_bytes(data, base, SLASH) | find_bytes(data, base, QUESTION) | find_bytes(data, base, HASH)
        if delimiters:
            return min(base + int(count_trailing_zeros(delimiters)), end)
    return end


@compile_kernel
def _find_origins(data: Array, starts: Array, ends: Array, origin_starts: Array, origin_ends: Array) -> None:
    """Find each URL's origin, the text before the path. The remainder cannot make a WHATWG URL invalid."""
    for index in range(len(starts)):
        start, end = to_signed(starts[index]), to_signed(ends[index])
        first_word = load_word(data, start) if end - start >= 8 else U64(0)
        scheme_length = 5 * (first_word == HTTPS) + 4 * (first_word << U64(8) == HTTP << U64(8))
        offset = start + scheme_length + 1 if scheme_length else _find_delimiter(data, start, end)
        if (
            offset == start
            or data[U64(offset - 1)] == COLON
            or data[U64(offset - 1)] == BACKSLASH
            or data[U64(offset - 1)] == TAB
        ):
            while offset < end and (
                data[U64(offset)] == SLASH or data[U64(offset)] == BACKSLASH or data[U64(offset)] == TAB
            ):
                offset += 1
            offset = _find_delimiter(data, offset, end)
        origin_starts[index] = start + scheme_length
        origin_ends[index] = start if data[U64(start)] == COLON else offset


@compile_kernel
def _mark_noncanonical_origins(data: Array, starts: Array, ends: Array, needs_parsing: Array) -> None:
    """Flag the origins that require the URL parser.

    An HTTP(S) host is canonical if it is lowercase ASCII, contains no `--`, and its last label starts with a letter.
    """
    for index in range(len(starts)):
        label_start, end = to_signed(starts[index]) + len(HTTP_MARKER), to_signed(ends[index])
        is_canonical = data[starts[index]] == COLON
        for offset in range(label_start, end):
            is_canonical &= IS_CANONICAL_HOST_BYTE[data[U64(offset)]]
            is_canonical &= (data[U64(offset)] != DASH) | (data[U64(offset - 1)] != DASH)
            label_start = offset + 1 if data[U64(offset)] == DOT else label_start
        needs_parsing[index] = not (is_canonical and label_start < end and data[U64(label_start)] >= ord("a"))
