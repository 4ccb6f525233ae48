"""Measure search and lookups beside tantivy and bm25s, and quality on the Cranfield collection.

TEXTS is a directory with `cranfield/`, and English books or sentences as `*-0.txt` and `eng*.txt.gz`.
Requires `pip install tantivy bm25s`. The peers' indexes are kept in --directory, and reused.
"""

import gc
import gzip
import json
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from random import Random
from statistics import mean, quantiles
from typing import Any

import click

import mapfold
from compare import INPUTS_AND_FASTEST_PEERS
from peers.queries import index_with_bm25s, index_with_tantivy, open_tantivy
from timing import (
    BENCHMARK_DIRECTORY,
    MAPFOLD,
    measure_command,
    prefetch_files,
    print_header,
    print_row,
    reset_directory,
)

PARTS = ("cranfield", "synthetic", "real", "lookup")
FILE_COUNT = 50
REAL_DOCUMENT_COUNT = 100_000
QUERY_COUNT, WARM_UP_COUNT, BATCH_QUERY_COUNT = 500, 20, 10_000
QUERY_KINDS: dict[str, Callable[[list[str], Random], str]] = {
    "1 word": lambda words, random: random.choice(words),
    "3 words": lambda words, random: " ".join(random.sample(words, 3)),
    "8 words": lambda words, random: " ".join(random.sample(words, 8)),
    "AND": lambda words, random: " AND ".join(random.sample(words, 2)),
    "phrase": lambda words, random: '"{} {}"'.format(*words[random.randrange(len(words) - 1) :]),
    "prefix": lambda words, random: f"{random.choice([word for word in words if len(word) > 3] or words)[:4]}*",
}


def read_cranfield_records(path: Path) -> list[str]:
    """Return the texts in file order. The judgements refer to queries by ordinal, because their `.I` ids have gaps."""
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    return [" ".join(record.split(".W", 1)[1].split()) for record in re.split(r"(?m)^\.I \d+", text)[1:]]


def evaluate_rankings(rankings: Sequence[Sequence[str]], judgements: Path) -> list[str]:
    """Return mean average precision and precision at 10. Judgements with grade -1 are not relevant."""
    relevant = defaultdict[int, set[str]](set)
    for query, document, grade in map(str.split, judgements.read_text().splitlines()):
        relevant[int(query)] |= {document} if grade != "-1" else set()
    average_precisions, precisions_at_10 = [], []
    for query_id, ranking in enumerate(rankings, 1):
        ranks = [rank for rank, document in enumerate(ranking, 1) if document in relevant[query_id]]
        average_precisions.append(
            sum(hit_count / rank for hit_count, rank in enumerate(ranks, 1)) / len(relevant[query_id])
        )
        precisions_at_10.append(sum(rank <= 10 for rank in ranks) / 10)
    return [f"{mean(average_precisions):.3f}", f"{mean(precisions_at_10):.3f}"]


def measure_latencies(run_query: Callable[[Any], object], queries: Sequence[Any]) -> tuple[float, float]:
    """Return the mean and the 95th percentile of CPU milliseconds. The first `WARM_UP_COUNT` queries do not count."""
    gc.collect()
    durations = []
    for query in queries:
        start_time = time.process_time()
        run_query(query)
        durations.append(1000 * (time.process_time() - start_time))
    return mean(durations[WARM_UP_COUNT:]), quantiles(durations[WARM_UP_COUNT:], n=20)[-1]


def open_mapfold(dataset: str) -> Callable[..., list[str]]:
    published = mapfold.open(dataset)
    return lambda query, top=10: published.search(query, top)["doc_id"].to_pylist()


def benchmark_cranfield(cranfield: Path, directory: Path) -> None:
    documents = [(str(n), text) for n, text in enumerate(read_cranfield_records(next(cranfield.glob("cran.all*"))), 1)]
    queries = [" ".join(re.findall(r"\w+", query)) for query in read_cranfield_records(cranfield / "cran.qry")]
    (directory / "cranfield.tsv").write_text("".join(f"{doc_id}\t{text}\n" for doc_id, text in documents))
    print_header("Index", "MAP", "P@10", "ms a query")
    for stem, tokenizer in ((None, "default"), ("english", "en_stem")):
        label = mapfold.run("document_index", directory / "cranfield.tsv", stem=stem).label
        index_with_tantivy([documents], peer_directory := str(reset_directory(directory / tokenizer)), tokenizer)
        for name, search in (
            (f"mapfold, stem={stem}", open_mapfold(label)),
            (f"tantivy, {tokenizer}", open_tantivy(peer_directory)),
        ):
            latency, _ = measure_latencies(search, queries)
            rankings = [[hit if isinstance(hit, str) else hit[0] for hit in search(query, 1000)] for query in queries]
            print_row(name, *evaluate_rankings(rankings, cranfield / "cranqrel"), f"{latency:.2f}")


def write_real_documents(texts: Path, directory: Path) -> None:
    """Write documents of real sentences, drawn at random, because the texts alone are too small."""
    contents = [path.read_text() for path in sorted(texts.glob("*-0.txt"))]
    contents += read_cranfield_records(next(texts.glob("cranfield/cran.all*")))
    for path in sorted(texts.glob("eng*.txt.gz")):
        contents += [line.partition("\t")[2] for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    sentences = [sentence for text in contents for sentence in re.split(r"(?<=[.!?]) ", " ".join(text.split()))]
    random, file_size = Random(0), REAL_DOCUMENT_COUNT // FILE_COUNT
    for index in range(FILE_COUNT):
        documents = (" ".join(random.choices(sentences, k=random.randint(2, 14))) for _ in range(file_size))
        lines = (f"d{number}\t{text}\n" for number, text in enumerate(documents, index * file_size))
        (directory / f"docs-{index:04}.tsv").write_text("".join(lines))


def iter_documents(paths: Iterable[Path]) -> Iterator[list[str]]:
    return (line.split("\t", 1) for path in paths for line in path.read_text().rstrip("\n").split("\n"))


def draw_queries(paths: Sequence[Path], kind: str, count: int) -> list[str]:
    """Return distinct queries, each from the words of one document."""
    random, queries = Random(f"{kind} {count}"), dict[str, None]()
    texts = [text for _, text in iter_documents(paths[:2])]
    while len(queries) < count:
        if len(words := re.findall(r"[^\W_]+", random.choice(texts).lower())) >= 8:
            queries[QUERY_KINDS[kind](words, random)] = None
    return list(queries)


def build_once(directory: Path, build: Callable[[str], None]) -> Path:
    if not directory.exists():
        build(str(staging_directory := reset_directory(directory.with_suffix(".tmp"))))
        staging_directory.rename(directory)
    return directory


def benchmark_queries(name: str, inputs: Path, segment_count: int, directory: Path, home: Path) -> None:
    paths, dataset = sorted(inputs.iterdir()), f"{name}-{segment_count}"
    batches = list(batched(paths, -(-len(paths) // segment_count), strict=False))
    segment_size = max(sum(path.stat().st_size for path in batch) for batch in batches)
    published = mapfold.run("document_index", inputs, dataset=dataset, segment_size=segment_size)
    tantivy_directory = build_once(
        directory / f"tantivy-{dataset}",
        lambda target: index_with_tantivy(map(iter_documents, batches), target, "default"),
    )
    bm25s_directory = build_once(
        directory / f"bm25s-{name}", lambda target: index_with_bm25s(iter_documents(paths), target)
    )
    size, tantivy_size, _ = map(prefetch_files, (published.path, tantivy_directory, bm25s_directory))
    tantivy_count = len(json.loads((tantivy_directory / "meta.json").read_text())["segments"])
    print(f"\n{name}: {published.manifest['counters']['segments']} segments, and {tantivy_count} in tantivy\n")
    print_header("Top 10", "Mean ms", "tantivy", "Ratio", "p95 ms", "tantivy", "Ratio")
    for kind in QUERY_KINDS:
        queries = draw_queries(paths, kind, WARM_UP_COUNT + QUERY_COUNT)
        searches = open_mapfold(dataset), open_tantivy(str(tantivy_directory))  # with empty caches
        pairs = zip(*(measure_latencies(search, queries) for search in searches), strict=True)
        print_row(kind, *(text for own, peer in pairs for text in (f"{own:.3f}", f"{peer:.3f}", f"{peer / own:.1f}")))
    query_path = home / "queries.tsv"
    query_path.write_text(
        "".join(f"q{n}\t{text}\n" for n, text in enumerate(draw_queries(paths, "8 words", BATCH_QUERY_COUNT)))
    )
    seconds, tantivy_seconds, bm25s_seconds = (
        measure_command(command, home).seconds
        for command in (
            [MAPFOLD, "search", dataset, "--queries", query_path],
            [sys.executable, "-m", "peers.queries", "tantivy", tantivy_directory, query_path],
            [sys.executable, "-m", "peers.queries", "bm25s", bm25s_directory, query_path],
        )
    )
    print(
        f"\n{BATCH_QUERY_COUNT:,} `--queries` of 8 words: {seconds:.1f} s, tantivy {tantivy_seconds:.1f}, "
        f"bm25s {bm25s_seconds:.1f}, ratio {min(tantivy_seconds, bm25s_seconds) / seconds:.1f}"
    )
    print(f"Size: {size / 1e6:.0f} MB, tantivy {tantivy_size / 1e6:.0f}, {size / tantivy_size:.2f} times", flush=True)


def benchmark_lookups(input_root: Path) -> None:
    """Look up distinct keys, drawn evenly from those of the result."""
    print_header("`lookup` in", "Mean ms", "p95 ms")
    for job, (kind, _) in INPUTS_AND_FASTEST_PEERS.items():
        published = mapfold.run(job, input_root / kind)
        prefetch_files(published.path)
        keys = published.query(
            "SELECT key FROM (SELECT DISTINCT #1 AS key FROM (FROM result LIMIT 10_000_000)) "
            f"ORDER BY hash(key) LIMIT {QUERY_COUNT}"
        )["key"].to_pylist()
        print_row(f"`{job}`", *(f"{latency:.2f}" for latency in measure_latencies(published.lookup, keys)))


@click.command(help=__doc__)
@click.argument("texts", type=Path)
@click.option("--directory", type=Path, default=BENCHMARK_DIRECTORY.parent / ".bench", help="For the indexes.")
@click.option("--inputs", type=Path, help="The output of make_inputs.py. Default: inputs-1 in --directory.")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
def main(texts: Path, directory: Path, inputs: Path | None, parts: Sequence[str]) -> None:
    directory, inputs = directory.absolute(), inputs or directory / "inputs-1"
    os.environ["MAPFOLD_HOME"] = str(home := reset_directory(directory / "home"))
    if "cranfield" in parts:
        benchmark_cranfield(texts / "cranfield", home)
    real_inputs = build_once(directory / "real-docs", lambda target: write_real_documents(texts, Path(target)))
    for name, documents in (("synthetic", inputs / "docs"), ("real", real_inputs)):
        for segment_count in (1, 10) if name in parts else ():
            benchmark_queries(name, documents, segment_count, directory, home)
    if "lookup" in parts:
        print()
        benchmark_lookups(inputs)


if __name__ == "__main__":
    main()
