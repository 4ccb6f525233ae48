"""A user's own job, defined by two SQL files, and a pipeline that is one SELECT over named sources."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

from pydantic import create_model

from mapfold.common.errors import BadCall
from mapfold.spec.job import Job, SqlDefinition
from mapfold.spec.params import DATASET_NAME_PATTERN, Locations, Params, TableParams, option

RESERVED_TABLE_NAMES = {"lines", "records", "mapped", "date", "json", *TableParams.model_fields}


class SqlParams(Params):
    DEFINITION: ClassVar[SqlDefinition]


def sql_job(
    name: str,
    summary: str,
    *,
    map_sql: Path,
    reduce_sql: Path,
    key: Sequence[str],
    columns: Mapping[str, str] | None = None,
    params: type[Params] = Params,
    input_format: Literal["lines", "table"] = "lines",
    side_inputs: Sequence[str] = (),
) -> Job:
    """Declare a job. Both SELECTs may use its parameters as `$name`.

    Args:
        map_sql: runs on each split, over `lines(line_id, text, file)` or `records`. A row whose `reject` is not null
            rejects the record `line_id` with that reason.
        reduce_sql: runs over `mapped`, all the rows of the map.
        key: the columns that the result is sorted by.
        columns: the result's column names and their Arrow types, such as `string`. Default: those of `reduce_sql`.
        input_format: with `table`, the map reads `records`, which has the input's own columns and `file`.
        side_inputs: for each name, a parameter that takes a source, and a table that both SELECTs see whole.
    """
    if not DATASET_NAME_PATTERN.fullmatch(name):
        raise BadCall(f"`name` must consist of letters, digits, _ and -; got {name!r}.")
    if isinstance(key, str) or not key or not set(key) <= set(columns or key):
        raise BadCall(
            f"`key` must be a non-empty list of the result's columns; got {key=}, columns={list(columns or ())}."
        )
    if input_format not in ("lines", "table"):
        raise BadCall(f"`input_format` must be lines or table; got {input_format!r}.")
    definition = SqlDefinition(Path(map_sql), Path(reduce_sql), columns or {}, key, input_format)
    details = f"Reads {'lines of text' if input_format == 'lines' else 'tables'}. Publishes `result`."
    return _build_job(name, summary, details, definition, params, side_inputs)


def define_sql_pipeline(
    name: str, sql_path: Path, sources: Sequence[str], key: Sequence[str], presets: Mapping[str, Any]
) -> Job:
    """Each of `presets` that the SQL names as `$name` becomes a parameter."""
    try:
        variable_names = set(re.findall(r"\$(\w+)", sql_path.read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeError) as error:
        raise BadCall(f"sql: {sql_path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if not sources or not key:
        raise BadCall(f"{'key' if sources else 'sources'}: a SQL pipeline requires this.")
    fields: dict[str, Any] = {
        variable: (type(presets[variable]) | None, option(None, f"The value of ${variable}."))
        for variable in sorted(variable_names & presets.keys() - TableParams.model_fields.keys())
    }
    params = create_model("SqlPipelineParams", __base__=Params, **fields)
    definition = SqlDefinition(sql_path, sql_path, {}, key, "sources")
    return _build_job(
        name, f"The rows of {sql_path.name}.", f"Reads {', '.join(sources)}.", definition, params, sources
    )


def _build_job(
    name: str, summary: str, details: str, definition: SqlDefinition, params: type[Params], table_names: Sequence[str]
) -> Job:
    for table_name in table_names:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", table_name) or table_name in {
            *RESERVED_TABLE_NAMES,
            *params.model_fields,
            *dir(params),
        }:
            raise BadCall(f"sources: {table_name!r} is reserved, or is not lowercase letters, digits and _. Rename it.")
    reads_tables = definition.input_format != "lines" or bool(table_names)
    bases: list[Any] = [base for base in (params, *[TableParams] * reads_tables, SqlParams) if base is not Params]
    fields: dict[str, Any] = {
        table_name: (Locations, option([], f"The table `{table_name}`: files, or `dataset:NAME`.", "Input"))
        for table_name in table_names
    }
    model = cast(Any, create_model)(f"{name}_params", __base__=tuple(dict.fromkeys(bases)), **fields)
    model.DEFINITION, model.TABLE_PARAMS = definition, tuple(table_names)
    if definition.input_format == "sources":
        model.INPUT_PARAMS = ()
    return Job(name, summary, details, model, __name__, has_prescan=reads_tables, sql=definition)
