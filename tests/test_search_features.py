"""Folding, typed words, phrases, kept columns, snippets, query files, and the search files themselves."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

import mapfold
from cases import build_case
from helpers import run_job, to_rows, write_file
from mapfold.formats.trec import render_trec
from mapfold.jobs.indexes.query_parser import parse_query

INDEX_JOBS = ["positional_index", "file_index", "document_index"]


def build_index(*texts, **params):
    return run_job("document_index", "".join(f"{index}\t{text}\n" for index, text in enumerate(texts)), **params)


def search_ids(index, query):
    return " ".join(sorted(map(str, index.search(query, top=99)[0].to_pylist())))


def write_jsonl(name, *records):
    return write_file(name, "".join(json.dumps(record) + "\n" for record in records))


def test_matching_ignores_case_compatibility_forms_and_latin_accents():
    index = build_index("İzmir Straße", "cafe\u0301 Łódź", "\uff21\uff22\uff11 of\ufb01ce", "か и", "が й", "ΟΔΟΣ")
    expected = {"izmir": "0", "STRASSE": "0", "CAFÉ": "1", "cafe": "1", "lodz": "1", "ab1": "2", "offi*": "2"}
    expected |= {"か": "3", "が": "4", "и": "3", "й": "4", "οδος": "5", "οδοσ*": "5"}
    assert {query: search_ids(index, query) for query in expected} == expected
    assert (to_rows(index.lookup("İzmir")), to_rows(index.lookup("izmir"))) == ([("İzmir", "0", 1)], [])


def test_typed_word_matches_whole_and_falls_back_only_without_operators():
    index = build_index("北京 酒店", "京都 酒店", "covid-19 vaccine", "covid vaccine 19")
    expected = {"北京": "0", "酒店 NOT 北京": "1", "vaccine -covid-19": "3", "covid-1*": "2", "北京的酒店": "0 1"}
    expected |= {"+北京的酒店": "", "19-covid OR absent": "", "19-covid absent": "2 3", "vaccine -- -": "2 3"}
    assert {query: search_ids(index, query) for query in expected} == expected
    assert to_rows(index.search("covid-19")) == [hit for hit in to_rows(index.search("covid 19")) if hit[0] == "2"]


def test_file_index_needs_all_tokens_and_refuses_phrases():
    for name, text in {"a": "19 of covid", "b": "covid", "bad": "\0"}.items():
        write_file(f"in/{name}", text)
    write_file("in/c", "covid-19")
    index = mapfold.run("file_index", "in", max_rejects=1)
    assert search_ids(index, "covid-19") == "a c"
    with pytest.raises(mapfold.BadCall, match="no positions"):
        index.search('"covid 19"')


@pytest.mark.parametrize("job", INDEX_JOBS)
def test_prefix_matches_written_words_of_a_stemmed_index(job):
    for name, text in {"a": "University running", "b": "runs", "c": "happy", "d": "happiness"}.items():
        write_file(f"in/{name}", f"{name}\t{text}")
    index = mapfold.run(job, "in", stem="english", segment_size=30)
    expected = {"university*": "a", "runni*": "a", "run*": "a b", "happi*": "d", "run": "a b"}
    assert {query: search_ids(index, query) for query in expected} == expected


def test_unaccented_word_matches_the_stem_of_its_accented_spelling():
    assert search_ids(build_index("université", "universités", "thé", stem="french"), "universite") == "0 1"


@pytest.mark.parametrize("split_size", [30, 10_000])
def test_phrase_never_crosses_a_column_or_a_record(split_size):
    records = [("a", "green", "tea"), ("b", "", "green"), ("c", "", "green\ntea"), ("b", "", "tea, green in tea")]
    path = write_jsonl("d.jsonl", *({"id": name, "title": title, "text": text} for name, title, text in records))
    index = mapfold.run("document_index", path, split_size=split_size, stopwords=write_file("stop", "in of"))
    assert [search_ids(index, query) for query in ('"green tea"', '"green of tea"', '"tea green"')] == ["c", "b", "b"]
    with pytest.raises(mapfold.BadCall, match="stop words"):
        index.search(f'"green {"of " * 64} tea"')


@pytest.mark.parametrize(
    "query",
    [
        "title:tea",
        'title:"a b"',
        "tea~",
        "tea~1",
        '"a b"~2',
        "tea^2",
        "(a b)^2",
        "t?a",
        "t*a",
        "*tea",
        "[a TO b]",
        "/te./",
    ],
)
def test_other_lucene_syntax_is_refused(query):
    with pytest.raises(mapfold.BadCall, match="not supported"):
        parse_query(f"rice {query}")


def test_punctuation_that_resembles_syntax_is_text():
    index = build_index("at 12:30", "see http://a.example/b", "c++ or std::vector", "why tea?", "title:rice")
    queries = ["12:30", "http://a.example/b", "std::vector c++", "note: tea? ~5 --why", '"title:rice"']
    assert [search_ids(index, query) for query in queries] == list("01234")


def test_token_limit_covers_phrases_words_and_batches():
    index = build_index("tea")
    for query in ("tea " * 10_001, f'"{"tea " * 10_001}"', "茶" * 10_001):
        with pytest.raises(mapfold.BadCall, match="limit is 10,000"):
            index.search(query)
        with pytest.raises(mapfold.BadCall, match=r"Query q: .*limit is 10,000"):
            index.search_many({"q": query})


def test_kept_columns_keep_their_types_across_segments():
    for index in range(3):
        columns = {"id": [index, index + 10], "text": ["tea " * (index + 1), "rice"], "Year": [index or None, 5]}
        write_file(f"in/{index}.parquet", columns | ({"url": [f"u{index}", None]} if index else {}))
    index = mapfold.run("document_index", "in", keep_columns=["year", "url"], segment_size=1)
    assert to_rows(index.search("tea").drop_columns("score")) == [(2, 2, "u2"), (1, 1, "u1"), (0, None, None)]
    assert index.search_many(["absent"]).column_names == ["query_id", "rank", "doc_id", "score", "year", "url"]
    with pytest.raises(mapfold.BadInput, match="'nope'"):
        mapfold.run("document_index", "in", keep_columns="nope")


@pytest.mark.parametrize("keep_columns", [[], ["title"], ["title", "text"]])
def test_snippet_is_the_passage_around_the_best_hits(keep_columns):
    text = f"tea {'filler ' * 60}we drank Green\nteas daily{' filler' * 60}"
    path = write_jsonl("d.jsonl", {"id": "x", "title": "", "text": "rice"}, {"id": "a", "title": "Tea", "text": text})
    index = mapfold.run("document_index", path, keep_columns=keep_columns, stem="english")
    (snippet,) = index.search('"green tea"', snippets=True)["snippet"].to_pylist()
    assert re.fullmatch("…(filler )+we drank Green teas daily( filler)+…", snippet)
    assert len(snippet) <= 202
    write_file(path, "changed")
    if keep_columns:
        expected = snippet if "text" in keep_columns else "Tea"
        assert index.search('"green tea"', snippets=True)["snippet"].to_pylist() == [expected]
    else:
        with pytest.raises(mapfold.BadInput, match=r"changed.*keep_columns"):
            index.search("tea", snippets=True)


@pytest.mark.parametrize("job", INDEX_JOBS)
@pytest.mark.parametrize("name", ["in.txt", "in.txt.gz"])
def test_snippets_come_from_unchanged_input(job, name):
    content = "d\t酒店 strong tea\n".encode()
    index = run_job(job, gzip.compress(content) if name.endswith("gz") else content, name)
    assert index.search_many(["酒店", "tea"], snippets=True)["snippet"][1].as_py().endswith("酒店 strong tea")
    Path(name).unlink()
    with pytest.raises(mapfold.BadInput, match="changed or is missing"):
        index.search("tea", snippets=True)


def test_snippet_comes_from_compressed_parquet():
    content = write_file("d.parquet", {"id": [1, 2, 3], "text": ["a", "b", "green tea"]}).read_bytes()
    index = run_job("document_index", gzip.compress(content), "d.parquet.gz")
    assert index.search("tea", snippets=True)["snippet"].to_pylist() == ["green tea"]


@pytest.mark.parametrize("split_size", [8, 10_000])
def test_each_file_is_a_document_of_its_visible_text(split_size):
    write_file("kb/a.md", "Run the build\nscript first.\n")
    write_file("kb/b.md", "")
    page = "<title>Menu</title><script>\nvar x</script>"
    page += "<li>caf&eacute;<li><b>T</b>ea<div hidden><style>p{}</style>y</div><!-- z -->"
    write_file("kb/c.html", page)
    write_file("kb/d.png", b"\x89PNG\0")
    index = mapfold.run("document_index", "kb", document_unit="file", split_size=split_size, max_rejects=1)
    assert to_rows(index.table("documents")) == [("a.md", 5), ("b.md", 0), ("c.html", 3)]
    assert search_ids(index, '"build script"') == "a.md"
    assert index.search("cafe", snippets=True)["snippet"].to_pylist() == ["Menu café Tea"]


@pytest.mark.parametrize(("name", "text"), [("a.md", "# Tea\n\ntext"), ("a.html", "<p>tea"), ("a", "<html>tea")])
def test_refusal_of_markup_names_document_unit(name, text):
    with pytest.raises(mapfold.BadInput, match="document_unit"):
        run_job("document_index", text, name)


def test_query_tables_lists_and_trec_output(cli):
    index = build_index("green tea", "tea tea", "-milk")
    expected = to_rows(index.search_many({"0": "tea-green", "1": "-milk"}))
    assert [row[:3] for row in expected] == [("0", 1, "0"), ("0", 2, "1"), ("1", 1, "2")]
    for queries in (
        ["tea-green", "-milk"],
        write_jsonl("q.jsonl", {"_id": "0", "text": "tea-green", "metadata": {}}, {"_id": 1, "text": "-milk"}),
        write_file("q.csv", "qid,query\n0,tea-green\n1,-milk\n"),
        write_file("q.parquet", {"query_id": [0, 1], "text": ["tea-green", "-milk"]}),
    ):
        assert to_rows(index.search_many(queries)) == expected
    assert not len(index.search_many(write_file("empty.tsv", "")))
    lines = cli("search", "document_index", "--queries", "q.jsonl", "--format", "trec").stdout.splitlines()
    assert lines == [f"{query} Q0 {doc} {rank} {score} mapfold" for query, rank, doc, score in expected]
    assert cli("search", "document_index", "-green", "tea", "--top", "5").stdout.split()[2::2] == ["1"]
    with pytest.raises(mapfold.BadCall, match="whitespace"):
        list(render_trec([index.search_many({"q 1": "tea"})]))


@pytest.mark.parametrize("job", INDEX_JOBS)
def test_format_1_answers_as_the_current_format(job, home):
    shutil.copytree(Path(__file__).with_name("stored") / "format-1", home / "datasets")
    old, new = mapfold.open(job), run_job(job, build_case(job).text, dataset="new", **build_case(job).params)
    for query in ("TEA rice", "tea -rice", "+tea ri*", "tea AND rice", "absent"):
        assert to_rows(old.search(query, top=99)) == to_rows(new.search(query, top=99))
    assert to_rows(old.lookup("tea")) == to_rows(new.lookup("tea"))
    if job == "document_index":
        with pytest.raises(mapfold.BadCall, match="Run the job again"):
            old.search('"tea rice"')
    if job == "positional_index":
        assert to_rows(old.search('"tea rice"')) == to_rows(new.search('"tea rice"')) != []


@pytest.mark.parametrize("job", INDEX_JOBS)
def test_index_without_tokens_finds_nothing(job):
    for text in ("", "!\t!"):
        index = run_job(job, text, stem="english", force=True)
        assert [len(index.search(query, snippets=True)) for query in ("tea", "te*", "a-b AND c")] == [0, 0, 0]
        assert not len(index.lookup("tea"))


def test_search_files_are_shared_verified_and_not_tables():
    write_file("in/a", "a\tgreen tea")
    first = mapfold.run("document_index", "in")
    write_file("in/b", "b\tgreen tea")
    second = mapfold.run("document_index", "in")
    assert second.manifest["tables"].keys() == {"result", "words", "documents", "rejects"}
    for name in ("terms-00000.parquet", "postings-00000.bin", "positions-00000.bin"):
        path = second.path / "search" / name
        assert path.samefile(first.path / "search" / name)
        content = path.read_bytes()
        path.chmod(0o644)
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(mapfold.MapfoldError, match=name):
            mapfold.open("document_index").search('"green tea"')
        path.write_bytes(content)
    path.write_bytes(b"")
    assert len(second.verify()) == 1
    assert search_ids(mapfold.run("document_index", "in"), '"green tea"') == "a b"


def test_lookup_finds_keys_that_span_row_groups(monkeypatch):
    monkeypatch.setattr("mapfold.formats.table_writer.ROW_GROUP_SIZE", 200)
    urls = {f"s{size}.example": [f"http://s{size}.example/{n}" for n in range(size)] for size in (1, 2, 90, 3, 40)}
    published = run_job("urls_by_domain", "\n".join(url for values in urls.values() for url in values))
    assert {domain: published.lookup(domain)["url"].to_pylist() for domain in urls} == urls


def test_small_row_groups_do_not_divide_bloom_filter_blocks(monkeypatch):
    keys = "\n".join(map(str, range(5000)))
    expected = run_job("bloom_filter", keys, bits=1 << 20).manifest["stats"]
    monkeypatch.setattr("mapfold.formats.table_writer.ROW_GROUP_SIZE", 200)
    assert run_job("bloom_filter", keys, bits=1 << 20, force=True).manifest["stats"] == expected


@pytest.mark.parametrize("header", ["", "ID\tText\n"])
def test_text_of_plain_lines_can_be_kept(header):
    index = run_job("document_index", f'{header}a\t"green" tea\tleaves\n', keep_columns="text")
    Path("in.txt").unlink()
    hits = index.search("tea", snippets=True).drop_columns("score")
    assert to_rows(hits) == [("a", '"green" tea\tleaves', '"green" tea leaves')]
