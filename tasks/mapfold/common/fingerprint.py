"""Fingerprints: hashes of all the values that determine a result."""

import json
from typing import Any

import xxhash


def compute_fingerprint(*values: Any) -> str:
    """Return the XXH3-128 digest of JSON-serializable `values`."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())
