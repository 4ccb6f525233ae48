from datetime import date
from random import Random

import duckdb
import pyarrow as pa
import pytest

import mapfold
from conftest import ROOT
from helpers import compute_rows, run_job, to_rows, write_file

WORD_COUNT_JOB = str(ROOT / "examples/word_count/word_count.py")
SUMS_MAP_SQL = """
SELECT split_part(text, ' ', 1) AS name, try_cast(split_part(text, ' ', 2) AS BIGINT) AS n,
    line_id, CASE WHEN n IS NULL THEN 'no number' END AS reject
FROM lines
"""


def build_sums_job(reduce_sql="SELECT name, sum(n) AS total FROM mapped GROUP BY name ORDER BY name"):
    files = {"map_sql": write_file("map.sql", SUMS_MAP_SQL), "reduce_sql": write_file("reduce.sql", reduce_sql)}
    return mapfold.sql_job("sums", "Sums by name.", **files, columns={"name": "string", "total": "int64"}, key=["name"])


def test_word_count_supports_parameter_and_reuse():
    assert compute_rows(WORD_COUNT_JOB, "Tea rice\ntea\n", split_size=4, partitions=2) == [("rice", 1), ("tea", 2)]
    assert compute_rows(WORD_COUNT_JOB, "Tea rice\ntea\n", min_count=2) == [("tea", 2)]
    assert run_job(WORD_COUNT_JOB, "Tea rice\ntea\n", min_count=2).label == "word_count@2"
    assert compute_rows(WORD_COUNT_JOB, "", force=True) == []


def test_sql_job_can_reject_lines():
    with pytest.raises(mapfold.BadInput, match=r"in\.txt:2: no number"):
        run_job(build_sums_job(), "a 1\nb x\na 2")
    assert to_rows(run_job(build_sums_job(), "a 1\nb x\na 2", max_rejects=1).lookup("a")) == [("a", 3)]


def test_modified_sql_is_rerun_and_result_is_sorted_by_key():
    run_job(build_sums_job(), "a 1\nb 2")
    job = build_sums_job("SELECT name, -n AS total FROM mapped ORDER BY name DESC")
    assert compute_rows(job, "a 1\nb 2") == [("a", -1), ("b", -2)]


def test_sql_error_names_its_file():
    with pytest.raises(mapfold.MapfoldError, match=r"reduce\.sql.*nmae"):
        run_job(build_sums_job("SELECT nmae FROM mapped"), "a 1")


def build_job(map_sql, reduce_sql, key=("word",), **options):
    files = {"map_sql": write_file("map.sql", map_sql), "reduce_sql": write_file("reduce.sql", reduce_sql)}
    return mapfold.sql_job("own", "A test job.", **files, key=key, **options)


@pytest.mark.parametrize(
    ("reduce_sql", "is_partitioned"),
    [
        ("SELECT word, sum(n) AS n FROM mapped GROUP BY word HAVING count(*) > 1 ORDER BY word", True),
        ("SELECT DISTINCT * FROM mapped; -- done", True),
        ("SELECT word, list(n ORDER BY n) AS n FROM mapped GROUP BY ALL", True),
        ("SELECT word, n FROM mapped ORDER BY n DESC, word LIMIT 3", False),
        ("SELECT word, n / sum(n) OVER () AS n FROM mapped", False),
        ("SELECT word, n FROM mapped WHERE n > (SELECT avg(n) FROM mapped)", False),
        ("SELECT word, sum(n) AS n FROM mapped GROUP BY ROLLUP (word)", False),
        ("SELECT (n % 2)::VARCHAR AS word, count(*) AS n FROM mapped GROUP BY 1", False),
        ("SELECT DISTINCT * REPLACE ('x' AS word) FROM mapped", False),
        ("SELECT a.word, count(*) AS n FROM mapped a JOIN mapped b USING (n) GROUP BY ALL", False),
        ("SELECT word, n FROM mapped QUALIFY rank() OVER (ORDER BY n) = 1", False),
        ("SELECT DISTINCT ON (n) word, n FROM mapped ORDER BY n, word", False),
        ("WITH mapped AS (SELECT 'x' AS word, 1 AS n) SELECT word, n FROM mapped", False),
        ("SELECT word, n FROM mapped UNION ALL SELECT 'all', count(*) FROM mapped", False),
    ],
)
def test_reduce_means_what_it_means_over_all_rows(reduce_sql, is_partitioned):
    random = Random(0)
    words = random.choices("abcdefg", k=40)
    mapped = pa.table({"word": words, "n": [random.randrange(9) for _ in words]})
    text = "".join(f"{word} {n}\n" for word, n in to_rows(mapped))
    job = build_job("SELECT text[1] AS word, text[3]::BIGINT AS n FROM lines", reduce_sql)
    published = run_job(job, text, split_size=50, partitions=4)
    assert to_rows(published.table()) == duckdb.sql(f"FROM ({reduce_sql.partition(';')[0]}) ORDER BY ALL").fetchall()
    assert published.manifest["counters"]["partitions"] == (4 if is_partitioned else 1)


def test_user_names_do_not_collide_and_null_keys_sort_last():
    class CollidingParams(mapfold.Params):
        target: str = mapfold.option("", "A word to keep.")
        exclude: str = mapfold.option("", "A word to replace with null.")
        date: str = mapfold.option("", "Unused.")

    map_sql = "SELECT nullif(text, $exclude) AS bucket, file AS record_id FROM lines"
    job = build_job(map_sql, "FROM mapped WHERE bucket IS DISTINCT FROM $target", ["bucket"], params=CollidingParams)
    for exclude, expected in (("a", ["b", None]), ("b", ["a", None])):
        published = run_job(job, "a\nb\nc", exclude=exclude, target="c", date="x", partitions=8)
        assert to_rows(published.table()) == [(word, "in.txt") for word in expected]
    assert to_rows(published.lookup("a")) == [("a", "in.txt")]


def test_integer_sum_is_exact_or_fails():
    job = build_job(
        "SELECT 'a' AS word, sum(text::BIGINT) AS n FROM lines", "SELECT word, sum(n) AS n FROM mapped GROUP BY word"
    )
    assert compute_rows(job, f"{2**60}\n1\n", split_size=4) == [("a", 2**60 + 1)]
    with pytest.raises(mapfold.CheckFailed, match="n does not fit int64"):
        run_job(job, f"{2**62}\n{2**62}\n")


@pytest.mark.parametrize("split_size", [None, 16])
def test_column_types_are_decided_once_for_all_files(split_size):
    write_file("in/a.csv", "Report\n\nword;zip;n;day;long\na;123;1;2026-01-02;1\nb;007;2.5;;100000000000000000001\n")
    write_file("in/b.jsonl", '{"word": "c", "n": 3}\n{"word": "d", "tags": ["x"], "zip": "1"}\n')
    write_file("in/shop=7/c.parquet", {"WORD": ["e"], "n": [4]})
    job = build_job("FROM records", "FROM mapped", input_format="table")
    assert mapfold.run(job, "in", split_size=split_size).table().to_pydict() == {
        "word": list("abcde"),
        "zip": ["123", "007", None, "1", None],
        "n": [1, 2.5, 3, None, 4],
        "day": [date(2026, 1, 2), None, None, None, None],
        "long": ["1", "100000000000000000001", None, None, None],
        "tags": [None, None, None, ["x"], None],
        "shop": [None, None, None, None, 7],
        "file": ["a.csv", "a.csv", "b.jsonl", "b.jsonl", "shop=7/c.parquet"],
    }


def test_changed_side_input_changes_every_row():
    map_sql = "SELECT label AS word FROM lines JOIN labels ON text = code"
    job = build_job(
        map_sql,
        "SELECT word, count(*) AS n FROM mapped SEMI JOIN labels ON word = label GROUP BY word",
        side_inputs=["labels"],
    )
    for label in ("old", "new"):
        labels = write_file("labels.csv", f"code,label\n<a>,{label}\n")
        assert compute_rows(job, "<a>\nb\n<a>\n", labels=labels, split_size=4) == [(label, 2)]
    assert compute_rows(job, "<a>", labels=pa.table({"code": ["<a>"], "label": ["frame"]})) == [("frame", 1)]
    with pytest.raises(mapfold.BadCall, match="`labels` is required"):
        run_job(job, "a")


@pytest.mark.parametrize(
    ("map_sql", "content", "message"),
    [
        ("SELECT word FROM read_csv('in.csv')", "word\na", r"map\.sql.*`side_inputs`"),
        ("SELECT word FROM 'in.csv'", "word\na", r"map\.sql.*`side_inputs`"),
        ("SELEC word", "word\na", r"map\.sql: Parser Error"),
        ("SELECT wrod FROM records", "word\na", r"map\.sql.*wrod"),
        ("SELECT 1; SELECT 2", "word\na", "one SELECT"),
        ("FROM records", "1,tea\n", r"in\.csv:1: .*header"),
    ],
)
def test_bad_sql_or_source_fails_before_any_split_is_read(map_sql, content, message, monkeypatch):
    monkeypatch.setattr("mapfold.engine.scan.TaskReader", None)
    with pytest.raises(mapfold.MapfoldError, match=message):
        run_job(build_job(map_sql, "FROM mapped", input_format="table"), content, "in.csv")


def test_error_in_a_late_row_names_the_sql_file():
    job = build_job("SELECT text::INTEGER AS word FROM lines", "FROM mapped")
    with pytest.raises(mapfold.MapfoldError, match=r"map\.sql: Conversion Error"):
        run_job(job, "1\n" * 900_000 + "x")
