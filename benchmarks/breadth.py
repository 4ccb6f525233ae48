"""Time the non-default code paths, the read commands, and each job under a low memory limit."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import click

from compare import JOB_PARAMS, build_run_command, ensure_input, measure_dag_run
from timing import (
    BENCHMARK_DIRECTORY,
    MAPFOLD,
    measure_command,
    prefetch_files,
    print_header,
    print_row,
    reset_directory,
)
from variants import VARIANT_GENERATORS, InputGenerator, build_repeat_generator

# A run is `JOB INPUT NAME=VALUE...`. An indented command uses the dataset that the preceding run published.
PLAN = """
positional_index text
    lookup positional_index abc
    search positional_index '"ab abc"'
    export positional_index --format tsv
    export positional_index --format hadoop
    report positional_index --output HOME/report.html
    run positional_index INPUTS/text/*[0-8].txt --force
    diff positional_index@1 positional_index@2
positional_index english
positional_index chinese
positional_index gb18030 encoding=gb18030
positional_index chinese tokenizer=jieba
file_index text
file_index english
file_index chinese
file_index text tokenizer=whitespace
file_index text tokenizer=letters
file_index text stem=english
file_index one_text
file_index gzip_text
file_index tiny_files
document_index docs
    search document_index 'ab OR abc*'
    export document_index --format jsonl
document_index docs_csv
document_index docs_jsonl
document_index docs_parquet
urls_by_domain urls
    export urls_by_domain --format hadoop
    export urls_by_domain --format csv
    export urls_by_domain --format parquet
urls_by_domain urls group_by=site
urls_by_domain urls dedupe=true
urls_by_domain urls_twice dedupe=true
urls_by_domain urls_csv
urls_by_domain urls_jsonl
urls_by_domain urls_parquet
bitset ints
    export bitset --format roaring
    export bitset --format java
    export bitset --format tsv
    contains bitset --file INPUTS/ints
    run bitset INPUTS/ints/*[0-8].txt --force
    combine xor bitset@1 bitset@2 --dataset either
    diff bitset@1 bitset@2
bitset sparse_ints
bloom_filter urls
    contains bloom_filter --file INPUTS/urls
    export bloom_filter --format raw
bloom_filter urls scheme=java bits=400000000
common_friends friends
    lookup common_friends u500
    export common_friends --format hadoop
common_friends friends top=10
common_friends hubs
common_friends hubs top=10
neighbor_average matrix
    export neighbor_average --format npy
    export neighbor_average --format grid
neighbor_average text_grid
neighbor_average cells layout=cells
nearby_landmarks geo_parquet
    export nearby_landmarks --format hadoop
nearby_landmarks geo_parquet earth=wgs84
nearby_landmarks geo
nearby_landmarks city
nearby_landmarks city nearest=5
nearby_landmarks city counts_only=true
"""
LOW_MEMORY_RUNS = """
positional_index text, positional_index one_word, file_index text, file_index one_word, document_index docs,
document_index docs_one_word, urls_by_domain urls, urls_by_domain half_a_domain, urls_by_domain one_domain,
urls_by_domain one_domain dedupe=true, urls_by_domain one_url dedupe=true, bitset ints, bitset one_int,
bloom_filter urls, bloom_filter one_int, common_friends friends, common_friends hubs, neighbor_average matrix,
nearby_landmarks geo_parquet, nearby_landmarks city
"""
PYTHON_API_SCRIPT = "import json, sys, mapfold; mapfold.run(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))"


def parse_run_spec(run_spec: str) -> tuple[str, str, dict[str, object]]:
    job, kind, *options = run_spec.split()
    pairs = (option.split("=") for option in options)
    params = {name: json.loads(value) if re.fullmatch(r"\d+|true", value) else value for name, value in pairs}
    return job, kind, JOB_PARAMS.get(job, {}) | params


def generate_variant(generator: InputGenerator, input_root: Path, kind: str, shrink_factor: int) -> None:
    # Fork to keep this process small: a command's ru_maxrss is never below its parent's.
    if not (child_pid := os.fork()):
        generator(input_root, reset_directory(input_root / kind), shrink_factor)
        os._exit(0)
    os.waitpid(child_pid, 0)


@click.command(help=__doc__)
@click.argument("pattern", default="")
@click.option(
    "--directory",
    type=Path,
    default=BENCHMARK_DIRECTORY.parent / ".bench",
    help="Directory for inputs and results: about 20 GB.",
)
@click.option("--seed", default=1)
@click.option("--shrink", default=1, type=click.IntRange(1, 50), help="Divide the input sizes by this factor.")
@click.option(
    "--every-way",
    "all_entry_points",
    is_flag=True,
    help="Also time the Python API and the DAG, except in low-memory runs.",
)
@click.option("--english", type=Path, help="An English UTF-8 text file, repeated to 300 MB.")
@click.option("--chinese", type=Path, help="A Chinese UTF-8 text file, repeated to 300 MB.")
def main(
    pattern: str,
    directory: Path,
    seed: int,
    shrink: int,
    all_entry_points: bool,
    english: Path | None,
    chinese: Path | None,
) -> None:
    directory = directory.absolute()
    input_root, home = directory / (f"inputs-{seed}" + f"-by-{shrink}" * (shrink > 1)), directory / "home"
    generators = VARIANT_GENERATORS | ({"english": build_repeat_generator(english)} if english else {})
    generators |= (
        {"chinese": build_repeat_generator(chinese), "gb18030": build_repeat_generator(chinese, "gb18030")}
        if chinese
        else {}
    )
    for kind in ("text", "urls", "ints", "friends", "matrix", "geo", "geo_parquet", "city"):
        ensure_input(input_root, kind, 1 / shrink, seed)
    plan_entries = re.split(r"\n(?! )", PLAN.strip()) + [
        f"{run_spec.strip()} memory=512MB" for run_spec in LOW_MEMORY_RUNS.split(",")
    ]
    print_header("Job, input, parameters", "Input MB", "s", "ns a byte", "Peak MB", "Python s", "DAG s")
    for run_spec, *commands in (entry.splitlines() for entry in plan_entries if re.search(pattern, entry)):
        job, kind, params = parse_run_spec(run_spec)
        if kind in generators and not (input_root / kind).exists():
            generate_variant(generators[kind], input_root, kind, shrink)
        if not (input_path := input_root / kind).exists():
            continue
        input_bytes, entry_point_times = prefetch_files(input_path), ["", ""]
        if all_entry_points and "memory" not in params:
            dag_measurement = measure_dag_run(job, input_path, directory, params)
            python_measurement = measure_command(
                [sys.executable, "-c", PYTHON_API_SCRIPT, job, input_path, json.dumps(params)], reset_directory(home)
            )
            entry_point_times = [f"{measurement.seconds:.1f}" for measurement in (python_measurement, dag_measurement)]
        seconds, megabytes = measure_command(build_run_command(job, input_path, params), reset_directory(home))
        print_row(
            f"`{run_spec}`",
            f"{input_bytes / 1e6:.0f}",
            f"{seconds:.1f}",
            f"{seconds * 1e9 / input_bytes:.0f}",
            f"{megabytes:.0f}",
            *entry_point_times,
        )
        for command in commands:
            arguments = (
                argument.replace("HOME", str(home)).replace("INPUTS", str(input_root))
                for argument in shlex.split(command)
            )
            seconds, megabytes = measure_command([MAPFOLD, *arguments], home)
            print_row(f"↳ `{command.strip()}`", "", f"{seconds:.1f}", "", f"{megabytes:.0f}", "", "")


if __name__ == "__main__":
    main()
