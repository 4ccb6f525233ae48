"""The type of an id column."""

from collections.abc import Iterable

from mapfold.inputs.input_file import InputFile


def infer_id_type(files: Iterable[InputFile], *columns: str) -> str:
    """Return `int64` or `uint64` if every file stores all `columns` as such integers, and otherwise `string`."""
    layouts = (file.layout for file in files if file.layout.format != "binary")
    stored_types = {(layout.column_types or {}).get(column, "string") for layout in layouts for column in columns}
    id_types = {
        name if name == "uint64" else "int64" if name.startswith(("int", "uint")) else "string" for name in stored_types
    }
    return id_types.pop() if len(id_types) == 1 else "string"
