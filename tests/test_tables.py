"""Layout detection and parsing of tabular input: CSV, TSV, JSON Lines and Parquet."""

import csv
import io
from random import Random

import pytest

import mapfold
from helpers import compute_rows, run_job, to_rows, write_file

CANONICAL_INPUTS = {
    "document_index": "007\tgreen tea\n7\ttea\n",
    "urls_by_domain": "http://a.example/1,2\nhttp://b.example/2\n",
    "bitset": "3\n5\n",
    "bloom_filter": "tea\nrice\n",
    "nearby_landmarks": "hotel 1 31.2 121.5\nlandmark 2 31.205 121.5\n",
}
POINTS_CSV = "hotel,1,31.2,121.5\nlandmark,2,31.205,121.5\n"


@pytest.mark.parametrize(
    ("job", "name", "content", "params"),
    [
        ("document_index", "d.csv", '007,"green\ntea"\n7,tea', {}),
        ("document_index", "d.CSV", 'Export\r\n,,\r\n Text , Doc ID ,x\r\n"""green"" tea",007,\r\ntea, 7,,\r\n', {}),
        ("document_index", "d.tsv", "text\tid\ngreen tea\t007\ntea\t7\n", {}),
        ("document_index", "d.csv", "k|v|w\n007|green tea|\n7|tea|x\n", {"id_column": "K", "text_column": "v"}),
        ("document_index", "d.jsonl", '{"ID": "007", "Text": "green tea"}\n\n{"ID": 7, "Text": "tea", "x": []}', {}),
        ("urls_by_domain", "u.csv", "Start page\nhttp://a.example/1,2\nhttp://b.example/2\n", {}),
        ("urls_by_domain", "u.csv", 'sep=,\n,url\n0,"http://a.example/1,2"\n1,http://b.example/2\n', {}),
        ("urls_by_domain", "u.txt", "1;http://a.example/1,2\n2;http://b.example/2\n", {"column": 2, "delimiter": ";"}),
        ("urls_by_domain", "u.parquet", {"page": ["http://a.example/1,2", "http://b.example/2"]}, {}),
        ("bitset", "n.csv", "Count\n3\n5\n", {}),
        ("bitset", "n.csv", ",0\n0,3\n1,5\n", {}),
        ("bitset", "n.csv", "My numbers\n\nuser_no\n3\n5\n", {}),
        ("bitset", "n.parquet", {"n": [3.0, 5.0]}, {}),
        ("bloom_filter", "k.csv", "surname\ntea\nrice\n", {"header": True}),
        ("document_index", "d.csv", "My export,\nNr,Satz\n007,green tea\n7,tea\n", {"header": True}),
        ("document_index", "d.tsv", '"id"\t"text"\n"007"\t"green tea"\n"7"\t"tea"\n', {}),
        ("document_index", "d.tsv", 'id\tyear\ttext\n007\t1\t"green" tea\n7\t2\t"tea\n', {}),
        ("bitset", "n.csv", "3;5;\n", {}),
        ("bitset", "n.txt", "3;5\n", {}),
        ("bitset", "n.txt", "anything\n3 5", {"header": True}),
        ("bitset", "n.jsonl", '{"n": 3}\n{"n": "5"}', {}),
        ("bloom_filter", "k.csv", 'Key\n"tea"\nrice\n', {}),
        ("bloom_filter", "k.csv", "tea\nrice\n", {}),
        ("bloom_filter", "k.csv", "n, key\n1, tea \n2, rice\n", {}),
        ("document_index", "d.tsv", '"007"\t"green tea"\n"7"\t"tea"\n', {}),
        ("nearby_landmarks", "p.csv", POINTS_CSV, {}),
        ("nearby_landmarks", "p.csv", "kind,name,Lat (°),Lon (°)\n" + POINTS_CSV, {}),
        ("nearby_landmarks", "p.csv", "a,b,c,d\n" + POINTS_CSV, {"header": True}),
        ("nearby_landmarks", "p.txt", "hotel;1;31,2;121,5\nlandmark;2;31,205;121,5\n", {}),
        ("nearby_landmarks", "p.txt", "# id lon lat type\n1 121.5 31.2 hotel\n2 121.5 31.205 landmark\n", {}),
        ("nearby_landmarks", "p.csv", 'type,id,lat,lon\nhotel,1,"31,2","121,5"\nlandmark,2,"31,205","121,5"\n', {}),
    ],
)
def test_format_variant_matches_canonical_input(job, name, content, params):
    assert compute_rows(job, content, name, **params) == compute_rows(job, CANONICAL_INPUTS[job])


@pytest.mark.parametrize(
    ("job", "name", "content", "message"),
    [
        ("document_index", "d.csv", "no,words\n1,tea\n2,rice\n", "d.csv:1: .*Set `header`"),
        ("document_index", "d.csv", "id,title,summary\n1,a,b\n", "`header`|`text_column`"),
        ("document_index", "d.csv", "id,text\n1,tea, green\n", "d.csv:2: not 2 fields"),
        ("document_index", "d.csv", 'id,text\n1,"tea\n2,rice\n', "d.csv:2: a quote opens here"),
        ("document_index", "d.csv", 'id,text\n1,"tea\n2,"rice"\n', "d.csv:2: a quote opens here"),
        ("document_index", "d.csv", "id,text,text\n1,a,b\n", "several columns"),
        ("document_index", "d.jsonl", '{"id": 1, "text": "a"}\n{"id": 2}\n', "d.jsonl:2: not a JSON object"),
        ("document_index", "d.jsonl", '{"id": 1, "text": "a"}\n{"id": 2, \n', "d.jsonl:2: not a JSON object"),
        ("document_index", "d.parquet", "id,text", "incomplete or corrupt"),
        ("urls_by_domain", "u.csv", "a.example,http://a.example\nb.example,http://b.example\n", "`column`"),
        ("urls_by_domain", "u.txt", "http://a.example\nurl\n", "u.txt:2: not a URL"),
        ("urls_by_domain", "u.tsv", "http://a.example\thttp://b.example\n", "`column`"),
        ("urls_by_domain", "u.csv", "网址,备注\nhttp://a.example,好\n".encode("gbk"), "u.csv:1: .*`encoding`"),
        ("bitset", "n.txt", "1 2\nid\n5\n", "n.txt:2: not an integer"),
        ("bloom_filter", "k.csv", "Adams\nBaker\n\nKey\nLee\n", "Set `header`"),
        ("document_index", "d.csv", "No.,Comment\n1,tea\n2,rice\n", "Set `header`"),
        ("document_index", "d.jsonl", '{"text": "tea", "label": "good"}', "`id_column`"),
        ("common_friends", "f.csv", "u,v,date\nA,C,2020-01-01\nB,D,2020-01-01\n", "Set `header`"),
        ("common_friends", "f.csv", 'A,"C,D"\n', "Add a header"),
        ("common_friends", "f.txt", "A\uff1aB\uff0cC\n", "full-width"),
        ("nearby_landmarks", "p.csv", "type,id,lat,elevation\nhotel,1,11,41\n", "`lon_column`"),
        ("bitset", "n.csv", "2.6\n3\n", "n.csv:1: not an integer"),
        ("bloom_filter", "k.csv", "tea\nkey\nrice\n", "Set `header`"),
        ("nearby_landmarks", "p.csv", "a,b,c,d\n" + POINTS_CSV, "`lat_column`"),
    ],
)
def test_ambiguous_or_malformed_file_error_names_cause(job, name, content, message):
    with pytest.raises(mapfold.BadInput, match=message):
        run_job(job, content, name)


def test_quoted_newlines_preserve_records_and_line_numbers_across_splits():
    random, text, expected = Random(4), io.StringIO(), []
    writer = csv.writer(text, delimiter=";")
    writer.writerow(["id", "text"])
    for doc_id in range(80):
        words = "".join(random.choices(["tea ", '"', "\n", ";", "\r\n"], k=random.randrange(9)))
        writer.writerow([doc_id, words])
        expected.append((str(doc_id), words.count("tea")))
    content = text.getvalue() + "bad\n"
    for split_size in (1, 97):
        published = run_job("document_index", content, "d.csv", split_size=split_size, max_rejects=1, force=True)
        assert to_rows(published.table("documents")) == expected
        assert published.table("rejects")["line"].to_pylist() == [content.count("\n")]


def test_layout_is_detected_per_file_and_stored_in_manifest():
    write_file("in/a.csv", "My list\nname;value\nx;1\n")
    write_file("in/b.txt", "2 3")
    write_file("in/c.parquet", {"id": [4]})
    published = mapfold.run("bitset", "in")
    assert published.table()["value"].to_pylist() == [1, 2, 3, 4]
    first_input = published.manifest["inputs"][0]
    assert (first_input["layout"]["delimiter"], first_input["skipped"]) == (";", ["My list", "name;value"])


def test_key_equal_to_known_column_name_is_not_header():
    published = run_job("bloom_filter", "surname\nAdams\nKey\nLee\n", "k.csv", header=True)
    assert published.contains(["Adams", "Key", "surname"])["present"].to_pylist() == [True, True, False]


def test_integral_floats_are_formatted_as_integers():
    assert run_job("bloom_filter", {"key": [13800138000.0]}, "k.parquet").contains(13800138000)["present"][0].as_py()
