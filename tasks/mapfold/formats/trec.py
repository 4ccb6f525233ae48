"""Renders ranked results as a TREC run: lines `QUERY Q0 DOC RANK SCORE mapfold`."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import BadCall
from mapfold.formats.text import Chunks, iter_string_buffers, join_columns, to_strings


def render_trec(batches: Iterable[pa.Table]) -> Chunks:
    """Each batch has the rows of `search_many`."""
    for batch in batches:
        if "score" not in batch.column_names:
            raise BadCall("The format trec needs scores, which `positional_index` does not have. Use another format.")
        query_ids, doc_ids = to_strings(batch["query_id"]), to_strings(batch[2])
        for ids in (query_ids, doc_ids):
            for invalid_id in ids.filter(pc.match_substring_regex(ids, r"^$|[\s\pZ\v\x1c-\x1f\x85]")).to_pylist():
                raise BadCall(
                    f"The format trec cannot hold the id {invalid_id!r}, which is empty or has whitespace. Use tsv."
                )
        fields = [query_ids, "Q0", doc_ids, batch["rank"], batch["score"], "mapfold\n"]
        yield from iter_string_buffers(join_columns(fields, " "))
