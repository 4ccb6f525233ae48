"""Reads a file of queries: lines of an id, a tab and words, or a table such as BEIR's `queries.jsonl`."""

import re
from pathlib import Path

from mapfold.common.errors import BadInput
from mapfold.inputs.detection import build_table_detectors, detect_layout
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import FIRST_TAB
from mapfold.inputs.read_records import read_records
from mapfold.inputs.record_spec import Column, RecordSpec
from mapfold.inputs.split_data import SplitData
from mapfold.query.input_files import map_input_splits
from mapfold.spec.params import ColumnNames, TableParams

QUERY_SPEC = RecordSpec(
    (Column("id", "id_column", "queryid qid id"), Column("query", "query_column", "query text question title")),
    line_delimiter=FIRST_TAB,
)


class QueryFileParams(TableParams):
    id_column: ColumnNames = []  # noqa: RUF012
    query_column: ColumnNames = []  # noqa: RUF012


def read_queries(path: str) -> list[tuple[str, str]]:
    params = QueryFileParams.parse({"input": path})

    def detect_file_layout(file: InputFile, copy_directory: Path) -> InputFile:
        try:
            return detect_layout(file, build_table_detectors(QUERY_SPEC, params), params.encoding, copy_directory)
        except BadInput as error:  # its remedies are parameters of a job
            cause = re.split(r"\. (?:Set|Convert) | \(set ", str(error))[0]
            raise BadInput(f"{cause}. Use UTF-8 lines ID<TAB>WORDS, or a table with the columns id and text.") from None

    return [pair for pairs in map_input_splits(params, _read_pairs, detect_file_layout) for pair in pairs]


def _read_pairs(split: SplitData) -> list[tuple[str, str]]:
    records = read_records(split)
    query_ids, texts = records.get_ids("id", "string"), records.get_text("query").to_arrow()
    return list(zip(query_ids.to_pylist(), texts.to_pylist(), strict=True))
