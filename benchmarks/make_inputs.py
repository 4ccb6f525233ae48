"""Generate seeded benchmark inputs for every job. Usage: make_inputs.py DIRECTORY SCALE SEED KIND..."""

import os
import sys
from itertools import cycle
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.random import Generator


def generate_words(rng: Generator, count: int, min_length: int, max_length: int) -> pa.Array:
    lengths = np.clip(
        (np.log2(np.arange(count) + 2) / 2.4 + rng.normal(1.5, 1.2, count)).astype(int), min_length, max_length
    )
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    letters = rng.integers(97, 123, offsets[-1], dtype=np.uint8)
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))


def sample_zipf(rng: Generator, rank_count: int, count: int) -> Any:
    return (np.exp(rng.random(count) * np.log(rank_count)) - 1).astype(np.int64)


def concat_strings(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(
        *[p if isinstance(p, str) else pc.cast(pa.array(p), pa.string()) for p in parts], ""
    )


def join_groups(values: pa.Array, offsets: Any) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values), " ")


def write_lines(path: Path, lines: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = concat_strings(lines, "\n")
    size = np.frombuffer(lines.buffers()[1], np.int32)[len(lines)]
    path.write_bytes(lines.buffers()[2][:size].to_pybytes())


def generate_text(input_root: Path, rng: Generator, scale: float) -> None:
    vocabulary = generate_words(rng, 500_000, 1, 14)
    for file_index in range(max(1, int(50 * scale))):
        tokens = vocabulary.take(sample_zipf(rng, 500_000, 1_000_000))
        write_lines(input_root / "text" / f"book-{file_index:04}.txt", join_groups(tokens, np.arange(0, 1_000_001, 10)))
        docs = join_groups(tokens, np.arange(0, 1_000_001, 200))
        write_lines(
            input_root / "docs" / f"docs-{file_index:04}.tsv",
            concat_strings("d", np.arange(5000) + file_index * 5000, "\t", docs),
        )


def generate_urls(input_root: Path, rng: Generator, scale: float) -> None:
    names, paths = generate_words(rng, 500_000, 4, 12), generate_words(rng, 5_000, 3, 12)
    hosts = concat_strings(
        pa.array(["www.", "", "m.", "blog."]).take(rng.integers(0, 4, 500_000)),
        names,
        pa.array([".com", ".net", ".com.cn", ".co.uk"]).take(rng.integers(0, 4, 500_000)),
    )
    for file_index in range(max(1, int(20 * scale))):
        url_count = 1_000_000
        write_lines(
            input_root / "urls" / f"urls-{file_index:04}.txt",
            concat_strings(
                "http://",
                hosts.take(sample_zipf(rng, 500_000, url_count)),
                "/",
                paths.take(sample_zipf(rng, 5_000, url_count)),
                "/",
                rng.integers(0, 10**10, url_count),
                ".html",
            ),
        )


def generate_ints(input_root: Path, rng: Generator, scale: float) -> None:
    for file_index in range(max(1, int(20 * scale))):
        write_lines(input_root / "ints" / f"ints-{file_index:04}.txt", rng.integers(0, 2**31 - 1, 5_000_000))


def generate_friends(input_root: Path, rng: Generator, scale: float) -> None:
    person_count = int(200_000 * scale)
    sources = (person_count * rng.random(person_count * 8) ** 1.5).astype(np.int64)
    targets = np.where(
        rng.random(sources.size) < 0.7,
        (sources + rng.integers(1, 60, sources.size)) % person_count,
        (person_count * rng.random(sources.size) ** 1.5).astype(np.int64),
    )
    edges = np.unique(
        np.concatenate([sources * person_count + targets, targets * person_count + sources])[
            np.tile(sources != targets, 2)
        ]
    )
    person_ids, first_indices = np.unique(edges // person_count, return_index=True)
    write_lines(
        input_root / "friends" / "friends.txt",
        concat_strings(
            "u",
            person_ids,
            " ",
            join_groups(concat_strings("u", edges % person_count), np.append(first_indices, edges.size)),
        ),
    )


def generate_matrix(input_root: Path, rng: Generator, scale: float) -> None:
    side_length = int(10_000 * scale**0.5)
    (input_root / "matrix").mkdir(parents=True, exist_ok=True)
    np.save(input_root / "matrix" / "grid.npy", rng.random((side_length, side_length)))


def write_point_files(directory: Path, suffix: str, options: str, rng: Generator, scale: float) -> None:
    cluster_centers = np.column_stack(
        [np.degrees(np.arcsin(rng.uniform(-0.8, 0.93, 20_000))), rng.uniform(-180, 180, 20_000)]
    )

    def generate_points(kind: str, first_id: int, count: int, spread: float) -> pa.Table:
        coordinates = cluster_centers[(20_000 * rng.random(count) ** 1.5).astype(int)] + rng.normal(
            0, spread, (count, 2)
        )
        return pa.table(
            {
                "type": pa.repeat(kind, count),
                "id": np.arange(first_id, first_id + count),
                "lat": coordinates[:, 0].round(6),
                "lon": ((coordinates[:, 1] + 180) % 360 - 180).round(6),
            }
        )

    directory.mkdir(parents=True, exist_ok=True)
    file_specs = [("hotel", 0, 1_000_000, 0.03)] + [
        ("landmark", index * 5_000_000, 5_000_000, 0.3) for index in range(max(1, int(10 * scale)))
    ]
    for file_index, file_spec in enumerate(file_specs):
        duckdb.register("points", generate_points(*file_spec))
        duckdb.sql(f"copy points to '{directory}/places-{file_index:04}.{suffix}' ({options})")


def generate_geo(input_root: Path, rng: Generator, scale: float) -> None:
    write_point_files(input_root / "geo", "txt", "header false, delimiter ' '", rng, scale)


def generate_geo_parquet(input_root: Path, rng: Generator, scale: float) -> None:
    write_point_files(input_root / "geo_parquet", "parquet", "format parquet", rng, scale)


def generate_source(input_root: Path, rng: Generator, scale: float) -> None:
    """Concatenate the installed Python files that are valid UTF-8 into files of 6 MB, starting at a random one."""
    paths = sorted({path for prefix in (sys.prefix, sys.base_prefix) for path in Path(prefix).rglob("*.py")})
    first_index = rng.integers(len(paths))
    contents = (path.read_bytes() for path in cycle(paths[first_index:] + paths[:first_index]) if path.is_file())
    texts = (text for text in contents if b"\0" not in text and text.decode(errors="ignore").encode() == text)
    (input_root / "source").mkdir(parents=True, exist_ok=True)
    for file_index in range(max(1, int(50 * scale))):
        with (input_root / "source" / f"source-{file_index:04}.txt").open("wb") as file:
            while file.tell() < 6_000_000:
                file.write(next(texts))


def generate_crawl(input_root: Path, rng: Generator, scale: float) -> None:
    """Append random query strings to the real URLs in the file that CRAWL_SEEDS names."""
    urls = pa.array(url for url in Path(os.environ["CRAWL_SEEDS"]).read_text().split() if url.startswith("http"))
    for file_index in range(max(1, int(10 * scale))):
        url_indices, page_numbers = rng.integers(0, len(urls), 10**6), rng.integers(0, 10**6, 10**6)
        write_lines(
            input_root / "crawl" / f"crawl-{file_index:04}.txt",
            concat_strings(urls.take(url_indices), "?page=", page_numbers),
        )


def generate_city(input_root: Path, rng: Generator, scale: float) -> None:
    """One dense city, in which a hotel has hundreds of landmarks within 1 km."""
    (input_root / "city").mkdir(parents=True, exist_ok=True)
    for kind, count in {"hotel": 20_000, "landmark": int(200_000 * scale)}.items():
        coordinates = {"lat": rng.normal(31.2, 0.07, count), "lon": rng.normal(121.5, 0.08, count)}
        points = pa.table({"type": pa.repeat(kind, count), "id": np.arange(count), **coordinates})
        pq.write_table(points, input_root / "city" / f"{kind}s.parquet")


GENERATORS = {
    "text": generate_text,
    "urls": generate_urls,
    "ints": generate_ints,
    "friends": generate_friends,
    "matrix": generate_matrix,
    "geo": generate_geo,
    "geo_parquet": generate_geo_parquet,
    "source": generate_source,
    "crawl": generate_crawl,
    "city": generate_city,
}

if __name__ == "__main__":
    directory, scale, seed, *kinds = sys.argv[1:]
    for kind in kinds:
        GENERATORS[kind](Path(directory), np.random.default_rng(int(seed)), float(scale))
