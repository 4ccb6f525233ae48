import os
import pty
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import mapfold
from conftest import COMMAND
from helpers import export_bytes, run_job, write_file


def run_in_terminal(*arguments):
    master_fd, slave_fd = pty.openpty()
    subprocess.run([COMMAND, *arguments], stdout=slave_fd, stderr=slave_fd, check=True, timeout=300)
    os.close(slave_fd)
    return os.read(master_fd, 1 << 16).decode()


def test_results_go_to_stdout_and_summary_to_stderr(cli):
    process = cli("run", "file_index", write_file("a.txt", "Tea tea"), "--lowercase")
    assert (process.stdout, process.stderr.splitlines()[0]) == ("", "Published file_index@1")
    assert "Nothing has changed" in cli("run", "file_index", "a.txt", "--lowercase").stderr
    assert cli("export", "file_index").stdout == "word\tfile\tcount\ntea\ta.txt\t2\n"
    assert cli("lookup", "file_index", "tea", "--format", "jsonl").stdout == '{"word":"tea","file":"a.txt","count":2}\n'
    cli("export", "file_index@1", "--output", "out.parquet")
    assert pq.read_table("out.parquet")["count"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "sort"], 2, "no job or pipeline 'sort'"),
        (["run", "bitset", "--nope"], 2, "--nope"),
        (["run", "bitset", "nowhere/*"], 1, "nowhere/*"),
        (["path", "missing"], 1, "no dataset 'missing'"),
        (["export", "bitset", "--format", "hadoop"], 2, "roaring"),
        (["search", "bitset", "x"], 2, "not an index"),
        (["contains", "bitset", "x"], 2, "not an integer"),
        (["rollback", "bitset"], 2, "bitset@1"),
    ],
)
def test_exit_codes(cli, arguments, status, message):
    run_job("bitset", "1")
    assert message in cli(*arguments, status=status).stderr


def test_terminal_shows_hit_context_without_input_escape_sequences():
    run_job("positional_index", "green tea \x1b]0;owned\x07")
    output = run_in_terminal("search", "positional_index", "tea")
    assert "green tea" in output
    assert "\x1b]" not in output


def test_input_text_is_escaped_in_csv_and_report():
    published = run_job(
        "file_index", '=1+1 <script>$x^$</script> a"b,c \\t http://me:hunter2@a.example', tokenizer="whitespace"
    )
    words = [line.rpartition(",in.txt")[0] for line in export_bytes(published, "csv").decode().splitlines()[1:]]
    assert words[1:4] == ["'=1+1", "\\t", '"a""b,c"']
    published.report("report.html")
    page = Path("report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "hunter2" not in page


@pytest.mark.parametrize(
    "sql", ["SELECT * FROM read_text('in.txt')", "COPY result TO 'out.csv'", "SELECT 1; SELECT 2", "SELEC"]
)
def test_query_rejects_file_access_and_invalid_sql(sql):
    with pytest.raises(mapfold.BadCall):
        run_job("file_index", "tea").query(sql)


def test_cli_import_loads_no_heavy_dependency():
    script = "import sys, mapfold.cli.main; print({'airflow', 'duckdb', 'numba', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
