"""The three index jobs on other tools."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from peers.tools import (
    build_duckdb_line_scan,
    create_spark_session,
    iter_lines,
    list_files,
    register_peer,
    run_clickhouse_query,
    run_duckdb_query,
    scan_polars_lines,
)


@register_peer("file_index", "clickhouse")
def run_file_index_on_clickhouse(input_directory: str, output_directory: str) -> None:
    run_clickhouse_query(
        f"select arrayJoin(splitByChar(' ', line)) word, _file, count() from file('{input_directory}/*', LineAsString) group by all order by 1, 2",
        output_directory,
    )


@register_peer("file_index", "duckdb")
def run_file_index_on_duckdb(input_directory: str, output_directory: str) -> None:
    run_duckdb_query(
        f"select word, filename, count(*) from (select unnest(string_split(text, ' ')) word, filename from {build_duckdb_line_scan(input_directory)}) group by all order by 1, 2",
        output_directory,
    )


@register_peer("file_index", "polars")
def run_file_index_on_polars(input_directory: str, output_directory: str) -> None:
    pl, lines = scan_polars_lines(f"{input_directory}/*", include_file_paths="file")
    words = lines.select(pl.col("file").cast(pl.Categorical), word=pl.col("text").str.split(" ")).explode("word")
    words.group_by("word", "file").len().sort("word", "file").sink_parquet(f"{output_directory}/result.parquet")


@register_peer("file_index", "spark")
def run_file_index_on_spark(input_directory: str, output_directory: str) -> None:
    session, F = create_spark_session()
    words = session.read.text(input_directory).select(
        F.explode(F.split("value", " ")).alias("word"), F.input_file_name().alias("file")
    )
    words.groupBy("word", "file").count().sort("word", "file").write.parquet(f"{output_directory}/result")


@register_peer("document_index", "duckdb")
def run_document_index_on_duckdb(input_directory: str, output_directory: str) -> None:
    docs = f"read_csv('{input_directory}/*', columns={{'doc': 'varchar', 'text': 'varchar'}}, delim='\t', quote='', escape='', auto_detect=false)"
    tokens = "string_split(regexp_replace(translate(text, '''-', '  '), '[^a-zA-Z ]', '', 'g'), ' ')"
    run_duckdb_query(
        f"select word, doc, count(*) from (select unnest({tokens}) word, doc from {docs}) where word != '' group by all order by 1, 2",
        output_directory,
    )


@register_peer("document_index", "polars")
def run_document_index_on_polars(input_directory: str, output_directory: str) -> None:
    import polars as pl

    docs = pl.scan_csv(
        f"{input_directory}/*",
        has_header=False,
        separator="\t",
        quote_char=None,
        schema={"doc": pl.String, "text": pl.String},
    )
    words = docs.select(
        "doc", word=pl.col("text").str.replace_all("['-]", " ").str.replace_all("[^a-zA-Z ]", "").str.split(" ")
    ).explode("word")
    words.filter(pl.col("word") != "").group_by("word", "doc").len().sort("word", "doc").sink_parquet(
        f"{output_directory}/result.parquet"
    )


@register_peer("document_index", "spark")
def run_document_index_on_spark(input_directory: str, output_directory: str) -> None:
    session, F = create_spark_session()
    docs = session.read.csv(input_directory, sep="\t", quote="", schema="doc string, text string")
    words = docs.select(
        "doc",
        F.explode(F.split(F.regexp_replace(F.translate("text", "'-", "  "), "[^a-zA-Z ]", ""), " ")).alias("word"),
    )
    words.where("word != ''").groupBy("word", "doc").count().sort("word", "doc").write.parquet(
        f"{output_directory}/result"
    )


def build_tantivy_index(
    input_directory: str,
    output_directory: str,
    index_option: str,
    read_documents: Callable[[str], Iterable[Sequence[str]]],
    tokenizer: str = "whitespace",
) -> None:
    import tantivy

    schema = (
        tantivy.SchemaBuilder()
        .add_text_field("id", stored=True, tokenizer_name="raw")
        .add_text_field("text", tokenizer_name=tokenizer, index_option=index_option)
        .build()
    )
    writer = tantivy.Index(schema, path=output_directory).writer(heap_size=2_000_000_000)
    for path in list_files(input_directory):
        for doc_id, text in read_documents(path):
            writer.add_document(tantivy.Document(id=doc_id, text=text))
    writer.commit()
    writer.wait_merging_threads()


def read_whole_file(path: str) -> list[tuple[str, str]]:
    return [(path, Path(path).read_text())]


@register_peer("document_index", "tantivy")
def run_document_index_on_tantivy(input_directory: str, output_directory: str) -> None:
    build_tantivy_index(
        input_directory, output_directory, "position", lambda path: (line.split("\t", 1) for line in iter_lines(path))
    )


@register_peer("file_index", "tantivy")
def run_file_index_on_tantivy(input_directory: str, output_directory: str) -> None:
    build_tantivy_index(input_directory, output_directory, "freq", read_whole_file)


@register_peer("positional_index", "tantivy")
def run_positional_index_on_tantivy(input_directory: str, output_directory: str) -> None:
    build_tantivy_index(input_directory, output_directory, "position", read_whole_file)


@register_peer("file_index", "tantivy_words")
def run_file_index_on_tantivy_words(input_directory: str, output_directory: str) -> None:
    build_tantivy_index(input_directory, output_directory, "freq", read_whole_file, "default")


@register_peer("positional_index", "tantivy_words")
def run_positional_index_on_tantivy_words(input_directory: str, output_directory: str) -> None:
    build_tantivy_index(input_directory, output_directory, "position", read_whole_file, "default")


@register_peer("positional_index", "duckdb")
def run_positional_index_on_duckdb(input_directory: str, output_directory: str) -> None:
    run_duckdb_query(
        f"""select unnest(words) word, filename, line, generate_subscripts(words, 1) - 1 as position from (
               select filename, unnest(lines) as text, generate_subscripts(lines, 1) line, string_split(text, ' ') words
               from (select filename, string_split(rtrim(content, chr(10)), chr(10)) lines from read_text('{input_directory}/*'))) order by all""",
        output_directory,
    )


@register_peer("positional_index", "polars")
def run_positional_index_on_polars(input_directory: str, output_directory: str) -> None:
    pl = scan_polars_lines(f"{input_directory}/*")[0]
    lines = pl.concat(
        scan_polars_lines(path, row_index_name="line", row_index_offset=1)[1].with_columns(
            file=pl.lit(path, pl.Enum(list_files(input_directory)))
        )
        for path in list_files(input_directory)
    )
    words = lines.select("file", "line", word=pl.col("text").str.split(" ")).with_columns(
        position=pl.int_ranges(pl.col("word").list.len(), dtype=pl.UInt32)
    )
    postings = words.explode("word", "position").select("word", "file", "line", "position")
    postings.sort("word", maintain_order=True).sink_parquet(f"{output_directory}/result.parquet")
