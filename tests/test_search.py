import re
from random import Random

import pytest

import mapfold
import oracles
from cases import generate_sentences
from helpers import run_job, to_rows, write_file
from mapfold.jobs.indexes.query_parser import parse_query

VOCABULARY = ["tea", "rice", "a", "b52", "absent"]


@pytest.fixture
def documents():
    return {f"d{index}": text for index, text in enumerate([*generate_sentences(Random(3), 50), "!"])}


def build_document_index(documents, **params):
    return run_job(
        "document_index", "".join(f"{name}\t{text}\n" for name, text in documents.items()), partitions=3, **params
    )


def generate_query(random, depth=3):
    """Return a random query string and a predicate that tests whether a set of words matches it."""
    if depth == 0 or random.random() < 0.2:
        word = random.choice(VOCABULARY)
        return random.choice([word, word.title()]), lambda words: word in words
    (left, matches_left), (right, matches_right) = generate_query(random, depth - 1), generate_query(random, depth - 1)
    return random.choice(
        [
            (f"({left} AND {right})", lambda words: matches_left(words) and matches_right(words)),
            (f"({left} OR {right})", lambda words: matches_left(words) or matches_right(words)),
            (f"({left} {right})", lambda words: matches_left(words) or matches_right(words)),
            (f"({left} NOT {right})", lambda words: matches_left(words) and not matches_right(words)),
            (f"(NOT {left})", lambda words: not matches_left(words)),
        ]
    )


def test_scores_match_bm25_oracle(documents):
    index, expected = build_document_index(documents), oracles.compute_bm25_scores(documents, ["tea", "rice", "tea"])
    assert dict(to_rows(index.search("TEA rice tea", top=99))) == pytest.approx(dict(expected))
    batch = to_rows(index.search_many(write_file("q.tsv", "q1\ttea rice, tea\n\nq2\t(absent\n"), top=3))
    assert batch == [("q1", rank, *row) for rank, row in enumerate(to_rows(index.search("tea rice tea", top=3)), 1)]


def test_file_index_ranks_by_bm25_with_ties_in_input_order():
    files = {"a": "tea rice", "b": "", "c": "tea milk", "d": "tea"}
    for name, text in files.items():
        write_file(f"in/{name}", text)
    hits = to_rows(mapfold.run("file_index", "in").search("tea"))
    assert hits == [(name, pytest.approx(oracles.compute_bm25_scores(files, ["tea"])[name])) for name in "dac"]


def test_random_boolean_queries_match_oracle(documents):
    index, random = build_document_index(documents), Random(1)
    for query, matches in (generate_query(random) for _ in range(60)):
        expected = {name for name, text in documents.items() if matches(oracles.tokenize_text(text.lower()))}
        assert set(index.search(query, top=99)["doc_id"].to_pylist()) == expected, query


@pytest.mark.parametrize(
    ("query", "expected_lines"),
    [
        ('"green tea"', [1, 3]),
        ('"tea green"', [2]),
        ("gre* AND NOT rice", [1, 2]),
        ("milk rice NOT green", [4]),
        ("酒店", [5]),
        ('"tea of china"', [7]),
        ("!!!", []),
        ("of NOT milk", []),
        ("gre* NOT rice milk", [1, 2, 4]),
    ],
)
def test_positional_search_returns_matching_lines_in_order(query, expected_lines):
    text = "Green, tea\ntea green\nrice green tea\nmilk\n大酒店\n店酒\ntea in China\ntea China\n"
    index = run_job("positional_index", text, stopwords=write_file("stop.txt", "in of"))
    assert index.search(query)["line"].to_pylist() == expected_lines


def test_line_text_is_omitted_after_input_file_changes():
    index = run_job("positional_index", "rice\n  green tea\n")
    assert to_rows(index.add_line_texts(index.search("tea"))) == [("in.txt", 2, "green tea")]
    write_file("in.txt", "rice\nblack tea\n")
    assert to_rows(index.add_line_texts(index.search("tea"))) == [("in.txt", 2, "")]


@pytest.mark.parametrize(
    ("query", "column"),
    [("tea AND", 8), ("(tea", 1), ("tea)", 4), ('a "b c', 3), ("OR tea", 1), ("", 1), ("(" * 999, 52)],
)
def test_query_syntax_error_marks_column(query, column):
    with pytest.raises(mapfold.BadCall, match=rf"(?s)character {column}:.*\n {{{column + 1}}}\^$"):
        parse_query(query)


def test_random_query_parses_or_raises_bad_call():
    random, error_count = Random(2), 0
    for _ in range(3000):
        query = "".join(
            random.choices(["(", ")", '"', "*", " ", " AND ", " OR ", " NOT ", "a", "酒"], k=random.randrange(12))
        )
        try:
            parse_query(query)
        except mapfold.BadCall:
            error_count += 1
        else:
            unquoted_text = re.sub(r'"[^"]*"', "", query)
            assert (unquoted_text.count("("), unquoted_text.count('"')) == (unquoted_text.count(")"), 0), query
    assert 0 < error_count < 3000


@pytest.mark.parametrize(("word", "hint"), [("酒店", "Use `search`"), ("tea", "as 'Tea'")])
def test_lookup_miss_prints_hint(word, hint, cli):
    run_job("file_index", "Tea 酒店")
    assert hint in cli("lookup", "file_index", word).stderr
