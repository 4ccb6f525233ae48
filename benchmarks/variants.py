"""Generators of input variants with other formats, shapes and key skew. Most derive from the main inputs."""

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np

InputGenerator = Callable[[Path, Path, int], None]
"""(input_root, output_directory, shrink_factor): write a variant at 1 / `shrink_factor` of its full size."""


def build_sql_generator(query: str, file_name: str, options: str = "") -> InputGenerator:
    def generate_input(input_root: Path, output_directory: Path, shrink_factor: int) -> None:
        import duckdb  # imported after the fork, because DuckDB's threads are not fork-safe

        text_options = "FORMAT csv, HEADER false, DELIMITER ' ', QUOTE ''" if file_name.endswith(".txt") else ""
        copy_options = f"({options or text_options})" if options or text_options else ""
        sql = query.replace("INPUTS", str(input_root)).replace("SHRINK", str(shrink_factor))
        duckdb.connect().execute(f"COPY ({sql}) TO '{output_directory / file_name}' {copy_options}")

    return generate_input


def build_concat_generator(kind: str, file_name: str, compress: Callable[[bytes], bytes] = bytes) -> InputGenerator:
    def generate_input(input_root: Path, output_directory: Path, shrink_factor: int) -> None:
        with (output_directory / file_name).open("wb") as target:
            target.writelines(compress(file.read_bytes()) for file in sorted((input_root / kind).iterdir()))

    return generate_input


def build_repeat_generator(book: Path, encoding: str = "utf-8") -> InputGenerator:
    def generate_input(input_root: Path, output_directory: Path, shrink_factor: int) -> None:
        text = book.read_text(encoding="utf-8-sig")
        for file_index in range(50 // shrink_factor):
            (output_directory / f"{file_index:02}.txt").write_bytes(
                text.encode(encoding) * round(6e6 / len(text.encode()))
            )

    return generate_input


def generate_tiny_files(input_root: Path, output_directory: Path, shrink_factor: int) -> None:
    text = b"".join(file.read_bytes() for file in sorted((input_root / "text").iterdir()))
    file_size = len(text) * shrink_factor // 200_000
    for file_index in range(200_000 // shrink_factor):
        (output_directory / str(file_index // 1000)).mkdir(exist_ok=True)
        (output_directory / f"{file_index // 1000}/{file_index}.txt").write_bytes(
            text[file_index * file_size : (file_index + 1) * file_size]
        )


def generate_text_grid(input_root: Path, output_directory: Path, shrink_factor: int) -> None:
    grid = np.load(input_root / "matrix/grid.npy", mmap_mode="r")[:4000, :4000]
    np.savetxt(output_directory / "grid.csv", np.where(grid < 0.05, np.nan, grid), fmt="%.6f", delimiter=",")


URLS_SQL = (
    "SELECT text AS url FROM read_csv('INPUTS/urls/*', columns={'text': 'VARCHAR'}, delim=' ', auto_detect=false)"
)
DOCUMENTS_SQL = (
    "FROM read_csv('INPUTS/docs/*', columns={'id': 'VARCHAR', 'text': 'VARCHAR'}, delim='\t', auto_detect=false)"
)

VARIANT_GENERATORS: dict[str, InputGenerator] = {
    "one_text": build_concat_generator("text", "all.txt"),
    "gzip_text": build_concat_generator("text", "all.txt.gz", lambda content: gzip.compress(content, 1)),
    "tiny_files": generate_tiny_files,
    "one_word": build_sql_generator("SELECT repeat('tea,', 10) FROM range(5000000 // SHRINK)", "a.txt"),
    "docs_csv": build_sql_generator(DOCUMENTS_SQL, "a.csv", "FORCE_QUOTE (text)"),
    "docs_jsonl": build_sql_generator(DOCUMENTS_SQL, "a.jsonl"),
    "docs_parquet": build_sql_generator(DOCUMENTS_SQL, "a.parquet", "ROW_GROUP_SIZE 10000"),
    "docs_one_word": build_sql_generator("SELECT range AS id, 'tea' AS text FROM range(10000000 // SHRINK)", "a.csv"),
    "urls_csv": build_sql_generator(f"SELECT 1 AS rank, url FROM ({URLS_SQL})", "a.csv"),
    "urls_jsonl": build_sql_generator(URLS_SQL, "a.jsonl"),
    "urls_parquet": build_sql_generator(URLS_SQL, "a.parquet"),
    "one_domain": build_sql_generator(f"SELECT 'http://a.example/' || url[12:] FROM ({URLS_SQL})", "a.txt"),
    "urls_twice": build_sql_generator(" UNION ALL ".join([f"({URLS_SQL} LIMIT 10000000 // SHRINK)"] * 2), "a.txt"),
    "one_url": build_sql_generator(
        "SELECT 'http://a.example/the/same/page.html' FROM range(20000000 // SHRINK)", "a.txt"
    ),
    "half_a_domain": build_sql_generator(
        f"SELECT if(hash(url) % 2, 'http://a.example/' || url[12:], url) FROM ({URLS_SQL})", "a.txt"
    ),
    "sparse_ints": build_sql_generator("SELECT hash(range) FROM range(20000000 // SHRINK)", "a.txt"),
    "one_int": build_sql_generator("SELECT 1234567890 FROM range(100000000 // SHRINK)", "a.txt"),
    "hubs": build_sql_generator(
        "SELECT range % 50, hash(range) % 100000 + 50 FROM range(50000 // SHRINK) "
        "UNION ALL SELECT range // 5, hash(range) % 100000 FROM range(250, 500000 // SHRINK)",
        "a.txt",
    ),
    "text_grid": generate_text_grid,
    "cells": build_sql_generator(
        "SELECT range // 4000, range % 4000, hash(range) % 1000 / 8 FROM range(16000000 // SHRINK) "
        "WHERE hash(range) % 10 > 0",
        "a.txt",
    ),
}
