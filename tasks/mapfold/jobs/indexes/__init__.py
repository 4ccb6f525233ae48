"""Three inverted indexes that share their tokenizers and posting encoding."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    HadoopExports,
    Location,
    SegmentedParams,
    TableParams,
    define_column_option,
    define_exports_option,
    option,
)

Tokenizer = Literal["words", "whitespace", "letters", "jieba"]
SEARCH_COLUMNS = {"query_id", "rank", "doc_id", "score", "snippet"}


class IndexParams(SegmentedParams):
    CLASSIC_DEFAULTS: ClassVar[Mapping[str, object]] = {"tokenizer": "whitespace"}
    SIDE_FILE_PARAMS: ClassVar[tuple[str, ...]] = ("stopwords",)

    tokenizer: Tokenizer = option(
        "words",
        "`words`: runs of letters, marks and digits, and each Chinese or Japanese character. "
        "`whitespace`: split at whitespace. `letters`: A-Z only, split at space, ' and -. `jieba`: Chinese words.",
    )
    lowercase: bool = option(False, "Convert every token to lowercase.")
    stem: str | None = option(None, "Index stems in this Snowball language, such as `english`. Implies `lowercase`.")
    stopwords: Location | None = option(None, "A file of words to exclude, matched case-insensitively.")
    exports: HadoopExports = define_exports_option()

    @field_validator("tokenizer")
    @classmethod
    def _check_tokenizer_installed(cls, tokenizer: str) -> str:
        if tokenizer == "jieba" and not find_spec("rjieba"):
            raise ValueError(
                "the package rjieba is not installed; "
                'run `pip install ".[jieba]"` in the checkout, or `pip install rjieba`'
            )
        return tokenizer

    @field_validator("stem")
    @classmethod
    def _validate_language(cls, language: str | None) -> str | None:
        import Stemmer

        if language is not None and language.lower() not in Stemmer.algorithms():
            raise ValueError(f"expected one of {', '.join(Stemmer.algorithms())}")
        return language and language.lower()


class DocumentParams(IndexParams, TableParams):
    CLASSIC_DEFAULTS: ClassVar[Mapping[str, object]] = {"tokenizer": "letters"}

    id_column: ColumnNames = define_column_option("ids")
    text_column: ColumnNames = define_column_option("texts")
    document_unit: Literal["record", "file"] = option(
        "record", "`file`: each file is one document, whose id is its name. Of HTML, the visible text is indexed."
    )
    keep_columns: ColumnNames = option([], "Columns to store, which `search` returns beside the score.", "Tables")

    @model_validator(mode="after")
    def _check_keep_columns(self) -> Self:
        if self.document_unit == "file" and (self.keep_columns or self.id_column or self.text_column):
            raise ValueError('with `document_unit="file"`, omit `id_column`, `text_column` and `keep_columns`')
        for name in SEARCH_COLUMNS.intersection(self.keep_columns):
            raise ValueError(f"`keep_columns` cannot have {name!r}, because `search` adds a column of that name")
        return self


POSITIONAL_INDEX = Job(
    name="positional_index",
    summary="The position of every occurrence of each word.",
    details="Reads text files. Publishes `result(word, file, line, position)`; lines count from 1, positions from 0.",
    params=IndexParams,
    package=__name__,
    steps_module="positional",
)

FILE_INDEX = Job(
    name="file_index",
    summary="The frequency of each word in each file.",
    details="Reads text files. Publishes `result(word, file, count)`.",
    params=IndexParams,
    package=__name__,
    steps_module="files",
)

DOCUMENT_INDEX = Job(
    name="document_index",
    summary="The frequency of each word in each document.",
    details="Reads lines of an id, a tab and text, or tables; lines with the same id form one document. "
    "Publishes `result(word, doc_id, count)` and `documents(doc_id, length)`.",
    params=DocumentParams,
    package=__name__,
    steps_module="documents",
)
