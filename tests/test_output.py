"""Users' text stays text in every output format, and output never replaces a stored file."""

import csv
import io
from pathlib import Path

import pytest

import mapfold
from helpers import export_bytes, run_job, write_file


def test_hadoop_format_escapes_line_breaks_and_tabs():
    published = run_job("document_index", {"id": ["a\nforged\tb"], "text": ["tea"]}, "d.parquet")
    assert export_bytes(published, "hadoop") == b"tea\ta\\nforged\\tb:1 \n"


@pytest.mark.parametrize(
    ("output_format", "options"), [("csv", {}), ("tsv", {"delimiter": "\t", "quoting": csv.QUOTE_NONE})]
)
def test_list_items_with_commas_round_trip(output_format, options):
    published = run_job("common_friends", {"user": ["a", "b"], "friends": [["Lee, K", "z"]] * 2}, "g.parquet")
    rows = list(csv.reader(io.StringIO(export_bytes(published, output_format).decode()), **options))
    assert next(csv.reader([rows[2][3]])) == ["Lee, K", "z"]


def test_csv_escapes_formulas_but_not_numbers(cli):
    run_job("document_index", "-5\ta\n=1+1\ta\n")
    process = cli("export", "document_index", "--format", "csv")
    assert (process.stdout.split()[1:], process.stderr.startswith("1 CSV field")) == (["a,-5,1", "a,'=1+1,1"], True)
    assert "a,=1+1,1" in cli("export", "document_index", "--format", "csv", "--no-escape-formulas").stdout


def test_error_message_escapes_control_characters():
    with pytest.raises(mapfold.BadInput, match=r"a\\x1b\[2J\.txt:1") as error:
        run_job("bitset", "\x1b[0m", "a\x1b[2J.txt")
    assert "\x1b" not in str(error.value)


def test_export_keeps_mode_and_refuses_unknown_suffix():
    published, path = run_job("bitset", "1"), write_file("out.csv", "")
    path.chmod(0o600)
    published.export(path)
    assert (path.stat().st_mode & 0o777, path.read_text()) == (0o600, "value\n1\n")
    with pytest.raises(mapfold.BadCall, match=r"\.xlsx names no format"):
        published.export("out.xlsx")


def test_neither_query_nor_export_can_write_a_stored_file():
    published = run_job("file_index", "tea")
    (path,) = published.list_files()
    copy = f"COPY (SELECT 1) TO '{path}' (USE_TMP_FILE false)"
    for sql in (f"WITH c AS ({copy}) SELECT 1", f"EXPLAIN ANALYZE {copy}"):
        with pytest.raises(mapfold.BadCall):
            published.query(sql)
    Path("link.parquet").symlink_to(path)
    with pytest.raises(mapfold.BadCall, match="`output`"):
        published.export("link.parquet")
    assert published.verify() == []
