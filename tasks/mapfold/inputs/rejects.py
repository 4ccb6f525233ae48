"""Bad records, which are stored in a table up to `max_rejects`, and are an error beyond that."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mapfold.common.errors import BadInput, mask_credentials
from mapfold.spec.table import Table

REJECTS_TABLE = Table(
    pa.schema({"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "text": pa.string()}), ["file", "line"]
)
BINARY_REASON = "a binary file (it contains a NUL byte; for UTF-16 text, set `encoding`)"
MAX_QUOTED_LENGTH = 80
MAX_LISTED_FILES = 5

type Reject = dict[str, Any]
"""A row of `REJECTS_TABLE`."""


def describe_decode_error(encoding: str) -> str:
    return f"not valid {encoding} (set `encoding` to that of the file, such as gb18030, utf-16 or cp1252)"


def format_reject(reject: Reject) -> str:
    text = mask_credentials(reject["text"][: 10 * MAX_QUOTED_LENGTH])
    quotation = f": {text[:MAX_QUOTED_LENGTH]!r}{'...' * (len(text) > MAX_QUOTED_LENGTH)}" if text else ""
    return f"{reject['file']}:{reject['line']}: {reject['reason']}{quotation}"


def build_limit_error(reject: Reject, max_rejects: int) -> BadInput:
    return BadInput(
        f"{format_reject(reject)}. Correct the input, or increase `max_rejects` (now {max_rejects}) "
        "to store bad records in the table `rejects`."
    )


def build_bad_files_error(rejects: Sequence[Reject], file_count: int, max_rejects: int) -> BadInput:
    listed = "".join(f"\n  {format_reject(reject)}" for reject in rejects[:MAX_LISTED_FILES])
    return BadInput(
        f"{file_count:,} file{'s are' if file_count > 1 else ' is'} not text in the run's `encoding`:{listed}\n"
        + "  ...\n" * (file_count > MAX_LISTED_FILES)
        + f"Set `encoding`, omit files with `exclude`, or increase `max_rejects` (now {max_rejects}) "
        "to list them in the table `rejects`."
    )
