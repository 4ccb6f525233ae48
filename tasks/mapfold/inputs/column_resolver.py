"""Finds a job's columns among those of a file, by the requested names or by their usual ones."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from mapfold.common.errors import BadInput
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import KEPT_PREFIX, FileFormat, Layout
from mapfold.inputs.record_spec import ID_LIKE_PATTERN, Column, RecordSpec, normalize_name
from mapfold.spec.params import TableParams

MAX_COLUMN_COUNT = 100_000
MAX_LISTED_COLUMNS = 20
PART_SEPARATOR = "#"
"""The further parts of a concatenated column `text` are the columns `text#1`, `text#2` and so on."""

FORMAT_NAMES = {"jsonl": "JSON Lines", "parquet": "Parquet"}


class ColumnResolver:
    def __init__(self, file: InputFile, spec: RecordSpec, params: TableParams) -> None:
        self._file, self._spec, self._params = file, spec, params
        self.requested_names: dict[str, list[str]] = {
            column.name: names for column in spec.columns if (names := getattr(params, column.param))
        }
        self._partition_values = parse_partition_values(file.path)

    def match_columns(self, names: Sequence[str], *, allows_numbers: bool = True) -> dict[str, list[int]]:
        """Return the indices in `names` that match each column. A column without a match is omitted."""
        matches = {column.name: self._match_column(column, names, allows_numbers) for column in self._spec.columns}
        return {name: indices for name, indices in matches.items() if indices}

    def get_partition_columns(self) -> dict[str, str]:
        """Return the values that `name=value` directories give to the job's columns."""
        names = list(self._partition_values)
        matches = self.match_columns(names, allows_numbers=False)
        return {column: self._partition_values[names[indices[-1]]] for column, indices in matches.items()}

    def is_header(self, fields: Sequence[str]) -> bool:
        matches = self.match_columns(fields, allows_numbers=False)
        return bool(matches) and len(matches.keys() | self.get_partition_columns()) == len(self._spec.columns)

    def build_layout(
        self, file_format: FileFormat, names: Sequence[str], line: int, format_name: str = "", **fields: Any
    ) -> Layout:
        """Resolve every column among `names`, the header at `line`. `fields` are further fields of the layout."""
        location = f"{self._file.name}:{line}"
        if len(names) > MAX_COLUMN_COUNT:
            raise BadInput(f"{location}: {len(names):,} columns exceed the limit of {MAX_COLUMN_COUNT:,}.")
        matches = self.match_columns(names)
        constants = {name: value for name, value in self.get_partition_columns().items() if name not in matches}
        used_indices = {index for indices in matches.values() for index in indices}
        unused_indices = [index for index, name in enumerate(names) if name and index not in used_indices]
        missing = [column for column in self._spec.columns if column.name not in matches | constants.keys()]
        is_unambiguous = len(self._spec.columns) == 1 or self._params.header
        if len(missing) == len(unused_indices) == 1 and missing[0].name not in self.requested_names and is_unambiguous:
            matches[missing.pop().name] = [unused_indices.pop()]
        if missing:
            format_name = format_name or FORMAT_NAMES.get(file_format, "table")
            expected = " and ".join(
                "/".join(self.requested_names.get(column.name, [column.name])) for column in missing
            )
            raise BadInput(
                f"{location}: cannot find {expected} among the {format_name} columns "
                f"{', '.join(names)[:500]}. Set {' and '.join(f'`{column.param}`' for column in missing)} to a name or "
                "to a number from 1; if the fields are split wrongly, set `delimiter` or `header`."
            )
        indices, list_columns = {}, []
        for column in (column for column in self._spec.columns if column.name in matches):
            first_index, *further_indices = matches[column.name]
            self._check_unambiguous(column, [names[index] for index in matches[column.name]], location)
            indices[column.name] = first_index
            indices |= {f"{column.name}{PART_SEPARATOR}{n}": index for n, index in enumerate(further_indices, 1)}
            if normalize_name(names[first_index]) in column.list_names.split():
                list_columns.append(column.name)
        kept_indices, partition_names = self._match_kept_names(names), list(self._partition_values)
        for name, index in self._match_kept_names(partition_names).items():
            if name not in kept_indices:
                constants[name] = self._partition_values[partition_names[index]]
        indices |= kept_indices
        unused_indices = [index for index in unused_indices if index not in kept_indices.values()]
        labels = {name: names[index] for name, index in indices.items()}
        return Layout(
            file_format,
            columns=labels if file_format in FORMAT_NAMES else indices,
            constants=constants or None,
            labels=labels,
            unused_columns=[names[index][:100] for index in unused_indices[:MAX_LISTED_COLUMNS]] or None,
            details={"list_columns": list_columns} if list_columns else {},
            **fields,
        )

    def _match_kept_names(self, names: Sequence[str]) -> dict[str, int]:
        return {
            KEPT_PREFIX + name: indices[0]
            for name in self._spec.kept_names
            if (indices := _match_requested_name(name, names, list(map(normalize_name, names)), allows_numbers=False))
        }

    def _match_column(self, column: Column, names: Sequence[str], allows_numbers: bool) -> list[int]:
        normalized_names = list(map(normalize_name, names))
        if column.name in self.requested_names:
            matches = (
                _match_requested_name(requested, names, normalized_names, allows_numbers)
                for requested in self.requested_names[column.name]
            )
            if column.title_names:
                return list(dict.fromkeys(index for indices in matches for index in indices))
            return next(filter(None, matches), [])
        usual_indices = [index for index, name in enumerate(normalized_names) if name in column.ranks]
        if column.title_names:
            title_indices = [index for index, name in enumerate(normalized_names) if name in column.title_names.split()]
            # Beside a column of an unknown name, which may be the body, a title alone does not suffice.
            return title_indices + usual_indices if usual_indices or len(names) <= len(self._spec.columns) else []
        if usual_indices:
            best_rank = min(column.ranks[normalized_names[index]] for index in usual_indices)
            return [index for index in usual_indices if column.ranks[normalized_names[index]] == best_rank]
        if not column.fallback_names:
            return []
        id_indices = [index for index, name in enumerate(names) if ID_LIKE_PATTERN.fullmatch(name)]
        if id_indices:
            return [0] if id_indices[0] == 0 else id_indices
        return [index for index, name in enumerate(normalized_names) if name in column.fallback_names.split()]

    def _check_unambiguous(self, column: Column, names: Sequence[str], location: str) -> None:
        if len(names) > (len(set(names)) if column.title_names else 1):
            raise BadInput(
                f"{location}: several columns could be the {column.name}: {', '.join(names)[:200]}. "
                f"Set `{column.param}` to a name or to a number from 1."
            )


def _match_requested_name(
    requested: str, names: Sequence[str], normalized_names: Sequence[str], allows_numbers: bool
) -> list[int]:
    if requested.isdecimal() and not allows_numbers:
        return []
    indices = [index for index, name in enumerate(names) if name == requested]
    indices = indices or [index for index, name in enumerate(normalized_names) if name == normalize_name(requested)]
    if not indices and requested.isdecimal() and 0 < int(requested) <= len(names):
        return [int(requested) - 1]
    return indices


def parse_partition_values(path: str) -> dict[str, str]:
    pairs = (directory.split("=", 1) for directory in path.split("/")[:-1] if "=" in directory)
    return {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
