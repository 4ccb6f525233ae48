"""The parameters of every job. One model defines the trigger form, the command-line options and the manifest entry."""

import codecs
import difflib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from mapfold.common.errors import BadCall, mask_credentials
from mapfold.common.urls import is_url

BUCKET_COUNT = 4096
"""Map output has this many buckets for any input. A partition is a range of them."""

DATASET_NAME_PATTERN = re.compile(r"[\w-]{1,100}")
DATASET_PREFIX = "dataset:"


def _parse_location(value: Any) -> Any:
    location = str(value) if isinstance(value, os.PathLike) else value
    if not isinstance(location, str) or not is_url(location):
        return location
    if mask_credentials(location) != location:
        raise ValueError("a URL must not contain credentials; set them in the environment or an Airflow connection")
    if "::" in location.rpartition("]")[2] or ".." in location.split("/"):
        raise ValueError("a URL must not contain `..` or `::`")
    return re.sub("^(file|local)://", "", location)


def _wrap_scalar(value: Any) -> Any:
    return [value] if isinstance(value, str | int | os.PathLike) else value


def _split_on_commas(value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return " ".join(map(str, items)).replace(",", " ").split()


Size = Annotated[ByteSize, WithJsonSchema({"type": ["string", "integer"], "format": "size"})]
# An empty path is most likely an unset shell variable, which must not mean the working directory.
Location = Annotated[str, Field(min_length=1), BeforeValidator(_parse_location)]
Locations = Annotated[list[Location], BeforeValidator(_wrap_scalar)]
ColumnNames = Annotated[list[Annotated[str, Field(coerce_numbers_to_str=True)]], BeforeValidator(_wrap_scalar)]
Patterns = Annotated[list[str], BeforeValidator(_wrap_scalar)]
CommaSeparated = BeforeValidator(_split_on_commas)
TableFormat = Literal["tsv", "csv", "jsonl", "parquet"]
HadoopExports = Annotated[list[Literal[TableFormat, "hadoop"]], CommaSeparated]


def option(default: Any, description: str, section: str = "Job", **constraints: Any) -> Any:
    """Declare a parameter. `section` is its heading in the trigger form and the reference page."""
    return Field(default, description=description, json_schema_extra={"section": section}, **constraints)


def define_exports_option() -> Any:
    return option([], "Formats to write into the version's `exports/` directory too.", "Output")


def define_max_pairs_option() -> Any:
    return option(2_000_000_000, "Fail before the work starts if it would process more pairs than this.", ge=1)


def define_column_option(content: str) -> Any:
    description = f"In a table, the column of {content}: names, or numbers from 1. Default: by its usual names."
    return option([], description, "Tables")


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    CLASSIC_DEFAULTS: ClassVar[Mapping[str, object]] = {}
    """The defaults that `classic` selects."""

    INPUT_PARAMS: ClassVar[tuple[str, ...]] = ("input",)

    TABLE_PARAMS: ClassVar[tuple[str, ...]] = ()
    """Further inputs, each of which is a table that a user's SQL reads by that name."""

    SIDE_FILE_PARAMS: ClassVar[tuple[str, ...]] = ()
    """Parameters that name a small text file. Its lines become side data of the same name."""

    READS_SIDECARS: ClassVar[bool] = False
    """Whether the files that georeference a raster, such as its .prj, are inputs too."""

    EXECUTION_PARAMS: ClassVar[set[str]] = {
        "dataset",
        "exclude",
        "force",
        "memory",
        "workers",
        "split_size",
        "partitions",
        "root",
    }
    """Parameters that never change the rows that are computed from a set of files."""

    input: Locations = option(
        [], "Files, directories, globs, URLs or `dataset:NAME`. Default: the job's directory in the inbox.", "Input"
    )
    exclude: Patterns = option(
        [], "Input files to omit: patterns as in `.gitignore`, such as `*.pdf` or `build/`.", "Input"
    )
    root: Location | None = option(
        None, "The directory that file names are relative to. Default: the deepest that has every input.", "Input"
    )
    encoding: str = option("utf-8", "The input's encoding: any Python codec, such as `gb18030` or `utf-16`.", "Input")
    max_rejects: int = option(0, "Bad records allowed. They are stored in the table `rejects`.", "Input", ge=0)
    classic: bool = option(False, "Follow the classic Hadoop program's rules where mapfold's differ.")
    dataset: str | None = option(None, "The name to publish under. Default: the job's name.", "Output")
    exports: Annotated[Sequence[str], CommaSeparated] = define_exports_option()
    force: bool = option(False, "Compute and publish even if nothing has changed.", "Output")
    memory: Size | None = option(
        None, "Memory for one process, such as `1GB`. Default: 512 MiB per worker.", "Resources", ge=1
    )
    workers: int | None = option(None, "Threads in one process. Default: one per core.", "Resources", ge=1, le=1024)
    split_size: Size | None = option(
        None, "Input that one thread maps at a time, such as `16MB`. Default: by memory.", "Resources", ge=1, le=2**30
    )
    partitions: int | None = option(
        None, "The minimum number of reduce partitions. Default: by input size.", "Resources", ge=1, le=BUCKET_COUNT
    )

    def get_inputs(self) -> dict[str, list[str]]:
        """Return the locations to read, by parameter name."""
        return {
            name: locations for name in (*self.INPUT_PARAMS, *self.TABLE_PARAMS) if (locations := getattr(self, name))
        }

    @property
    def reads_inbox(self) -> bool:
        return bool(self.INPUT_PARAMS) and self.get_inputs().keys().isdisjoint(self.INPUT_PARAMS)

    def get_listing_param(self, name: str) -> Any:
        """Return `exclude` or `root`, or None if a user's job has a parameter of its own with that name."""
        return None if self.is_redefined(name) else getattr(self, name)

    @classmethod
    def is_redefined(cls, name: str) -> bool:
        return (
            name in Params.model_fields and cls.model_fields[name].description != Params.model_fields[name].description
        )

    def dump_result_params(self) -> dict[str, Any]:
        """Return the parameters that determine a version's contents, given its input files."""
        execution_params = {name for name in self.EXECUTION_PARAMS if not self.is_redefined(name)}
        return self.model_dump(mode="json", exclude=execution_params.union(self.INPUT_PARAMS, self.TABLE_PARAMS))

    @classmethod
    def check_names(cls, raw_params: Mapping[str, Any]) -> None:
        for name in raw_params.keys() - cls.model_fields.keys():
            matches = difflib.get_close_matches(name, cls.model_fields, n=1)
            hint = f"Did you mean {matches[0]!r}?" if matches else f"The parameters are {', '.join(cls.model_fields)}."
            raise BadCall(f"Unknown parameter {name!r}. {hint}")

    @classmethod
    def parse(cls, raw_params: Mapping[str, Any]) -> Self:
        """Validate `raw_params`, in which None means unset."""
        cls.check_names(raw_params)
        try:
            return cls.model_validate({name: value for name, value in raw_params.items() if value is not None})
        except ValidationError as validation_error:
            messages = (
                (f"Invalid {error['loc'][0]} {error['input']!r}: " if error["loc"] else "")
                + error["msg"].removeprefix("Value error, ")
                for error in validation_error.errors()
            )
            raise BadCall("\n".join(messages)) from None

    @field_validator("dataset")
    @classmethod
    def _validate_dataset(cls, name: str | None) -> str | None:
        if name is not None and not DATASET_NAME_PATTERN.fullmatch(name):
            raise ValueError("use up to 100 letters, digits, _ and -")
        return name

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("not a text codec of Python; try utf-8, utf-16, gb18030 or cp1252") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @model_validator(mode="after")
    def _apply_classic_defaults(self) -> Self:
        if self.classic:
            for name in self.CLASSIC_DEFAULTS.keys() - self.model_fields_set:
                setattr(self, name, self.CLASSIC_DEFAULTS[name])
        return self


class SegmentedParams(Params):
    """The parameters of a job whose versions share segments."""

    EXECUTION_PARAMS: ClassVar[set[str]] = Params.EXECUTION_PARAMS | {"segment_size"}

    segment_size: Size | None = option(
        None,
        "The most input in one segment, unless a single file is larger. Default: by input size.",
        "Resources",
        ge=1,
    )

    @property
    def is_segmented(self) -> bool:
        return True


class TableParams(Params):
    """The parameters of a job that reads tables."""

    header: bool | None = option(None, "Whether text files start with a header. Default: detected per file.", "Tables")
    delimiter: str | None = option(
        None, "Read text files as CSV with this delimiter: a character or `tab`. Default: detected per file.", "Tables"
    )

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, value: str | None) -> str | None:
        delimiter = "\t" if value in ("tab", r"\t") else value
        if delimiter is not None and not re.fullmatch(r"[\x01-\t -!#-~]", delimiter):
            raise ValueError("use one ASCII character that is not a quote, or `tab`")
        return delimiter
