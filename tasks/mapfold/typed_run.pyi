# The signatures of `mapfold.run`, for editors and type checkers. `make docs` generates this file.
import datetime
import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

from mapfold.published import Published
from mapfold.spec.job import Job

type _Item = str | int | os.PathLike[str]

class _Options(TypedDict, total=False):
    exclude: _Item | Sequence[_Item] | None
    root: _Item | None
    encoding: _Item | None
    max_rejects: int | None
    classic: bool | None
    dataset: _Item | None
    force: bool | None
    memory: str | int | None
    workers: int | None
    split_size: str | int | None
    partitions: int | None
    date: str | datetime.date | None

class _PositionalIndexOptions(_Options, total=False):
    tokenizer: Literal["words", "whitespace", "letters", "jieba"] | None
    lowercase: bool | None
    stem: _Item | None
    stopwords: _Item | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]]
        | None
    )
    segment_size: str | int | None

class _FileIndexOptions(_Options, total=False):
    tokenizer: Literal["words", "whitespace", "letters", "jieba"] | None
    lowercase: bool | None
    stem: _Item | None
    stopwords: _Item | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]]
        | None
    )
    segment_size: str | int | None

class _DocumentIndexOptions(_Options, total=False):
    tokenizer: Literal["words", "whitespace", "letters", "jieba"] | None
    lowercase: bool | None
    stem: _Item | None
    stopwords: _Item | None
    document_unit: Literal["record", "file"] | None
    header: bool | None
    delimiter: _Item | None
    id_column: _Item | Sequence[_Item] | None
    text_column: _Item | Sequence[_Item] | None
    keep_columns: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]]
        | None
    )
    segment_size: str | int | None

class _UrlsByDomainOptions(_Options, total=False):
    group_by: Literal["host", "site"] | None
    dedupe: bool | None
    header: bool | None
    delimiter: _Item | None
    column: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]]
        | None
    )
    segment_size: str | int | None

class _BitsetOptions(_Options, total=False):
    header: bool | None
    delimiter: _Item | None
    column: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "roaring", "java"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "roaring", "java"]]
        | None
    )

class _BloomFilterOptions(_Options, total=False):
    scheme: Literal["parquet", "java"] | None
    error_rate: float | None
    capacity: int | None
    bits: int | None
    hashes: int | None
    header: bool | None
    delimiter: _Item | None
    column: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "raw"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "raw"]]
        | None
    )

class _CommonFriendsOptions(_Options, total=False):
    layout: Literal["edges", "adjacency"] | None
    bipartite: bool | None
    direction: Literal["mutual", "listed_by", "lists"] | None
    pairs: Literal["all", "friends", "strangers"] | None
    min_count: int | None
    counts_only: bool | None
    similarity: Literal["jaccard", "adamic_adar"] | None
    top: int | None
    max_pairs: int | None
    header: bool | None
    delimiter: _Item | None
    source_column: _Item | Sequence[_Item] | None
    target_column: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "hadoop"]]
        | None
    )

class _NeighborAverageOptions(_Options, total=False):
    layout: Literal["dense", "cells"] | None
    shape: Any
    band: int | None
    nodata: float | None
    steps: int | None
    edge: Literal["existing", "zero", "wrap", "reflect"] | None
    header: bool | None
    delimiter: _Item | None
    row_column: _Item | Sequence[_Item] | None
    col_column: _Item | Sequence[_Item] | None
    value_column: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "npy", "grid", "geotiff", "asc"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "npy", "grid", "geotiff", "asc"]]
        | None
    )

class _NearbyLandmarksOptions(_Options, total=False):
    hotels: Any
    landmarks: Any
    crs: _Item | None
    layer: _Item | Sequence[_Item] | None
    keep_columns: _Item | Sequence[_Item] | None
    radius_m: float | None
    earth: Literal["sphere", "wgs84"] | None
    nearest: int | None
    counts_only: bool | None
    max_pairs: int | None
    header: bool | None
    delimiter: _Item | None
    type_column: _Item | Sequence[_Item] | None
    id_column: _Item | Sequence[_Item] | None
    lat_column: _Item | Sequence[_Item] | None
    lon_column: _Item | Sequence[_Item] | None
    geometry_column: _Item | Sequence[_Item] | None
    exports: (
        Literal["tsv", "csv", "jsonl", "parquet", "hadoop", "geojson"]
        | Sequence[Literal["tsv", "csv", "jsonl", "parquet", "hadoop", "geojson"]]
        | None
    )

class _PipelineOptions(_Options, total=False):
    tokenizer: Literal["words", "whitespace", "letters", "jieba"] | None
    lowercase: bool | None
    stem: _Item | None
    stopwords: _Item | None
    exports: Any
    segment_size: str | int | None
    document_unit: Literal["record", "file"] | None
    header: bool | None
    delimiter: _Item | None
    id_column: _Item | Sequence[_Item] | None
    text_column: _Item | Sequence[_Item] | None
    keep_columns: _Item | Sequence[_Item] | None
    group_by: Literal["host", "site"] | None
    dedupe: bool | None
    column: _Item | Sequence[_Item] | None
    scheme: Literal["parquet", "java"] | None
    error_rate: float | None
    capacity: int | None
    bits: int | None
    hashes: int | None
    layout: Any
    bipartite: bool | None
    direction: Literal["mutual", "listed_by", "lists"] | None
    pairs: Literal["all", "friends", "strangers"] | None
    min_count: int | None
    counts_only: bool | None
    similarity: Literal["jaccard", "adamic_adar"] | None
    top: int | None
    max_pairs: int | None
    source_column: _Item | Sequence[_Item] | None
    target_column: _Item | Sequence[_Item] | None
    shape: Any
    band: int | None
    nodata: float | None
    steps: int | None
    edge: Literal["existing", "zero", "wrap", "reflect"] | None
    row_column: _Item | Sequence[_Item] | None
    col_column: _Item | Sequence[_Item] | None
    value_column: _Item | Sequence[_Item] | None
    hotels: Any
    landmarks: Any
    crs: _Item | None
    layer: _Item | Sequence[_Item] | None
    radius_m: float | None
    earth: Literal["sphere", "wgs84"] | None
    nearest: int | None
    type_column: _Item | Sequence[_Item] | None
    lat_column: _Item | Sequence[_Item] | None
    lon_column: _Item | Sequence[_Item] | None
    geometry_column: _Item | Sequence[_Item] | None

@overload
def run(
    job: Literal["positional_index"], input: Any = None, **params: Unpack[_PositionalIndexOptions]
) -> Published: ...
@overload
def run(job: Literal["file_index"], input: Any = None, **params: Unpack[_FileIndexOptions]) -> Published: ...
@overload
def run(job: Literal["document_index"], input: Any = None, **params: Unpack[_DocumentIndexOptions]) -> Published: ...
@overload
def run(job: Literal["urls_by_domain"], input: Any = None, **params: Unpack[_UrlsByDomainOptions]) -> Published: ...
@overload
def run(job: Literal["bitset"], input: Any = None, **params: Unpack[_BitsetOptions]) -> Published: ...
@overload
def run(job: Literal["bloom_filter"], input: Any = None, **params: Unpack[_BloomFilterOptions]) -> Published: ...
@overload
def run(job: Literal["common_friends"], input: Any = None, **params: Unpack[_CommonFriendsOptions]) -> Published: ...
@overload
def run(
    job: Literal["neighbor_average"], input: Any = None, **params: Unpack[_NeighborAverageOptions]
) -> Published: ...
@overload
def run(
    job: Literal["nearby_landmarks"], input: Any = None, **params: Unpack[_NearbyLandmarksOptions]
) -> Published: ...
@overload
def run(job: str, input: Any = None, **params: Unpack[_PipelineOptions]) -> Published: ...
@overload
def run(job: Job, input: Any = None, **params: Any) -> Published: ...
