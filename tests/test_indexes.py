import sys
import unicodedata
from collections import Counter
from random import Random

import pytest

import mapfold
import oracles
from cases import build_case
from helpers import compute_rows, export_bytes, run_job, to_rows, write_file
from mapfold.jobs.indexes import postings
from mapfold.jobs.indexes.characters import NFC_UNSTABLE, classify_character

ALPHABET = [
    "a",
    "Z",
    "9",
    " ",
    " ",
    "\t",
    "\f",
    "'",
    "-",
    ".",
    "\n",
    "\r\n",
    "\r",
    "é",
    "e\u0301",
    "酒",
    "の",
    "ア",
    "ß",
    "😀",
    "𠀀",
    "\u3000",
    "\u1100\u1161",
]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "letters"])
def test_random_text_tokenization_matches_oracle(tokenizer):
    random = Random(tokenizer)
    files = {
        f"{n}.txt": "".join(random.choices(ALPHABET + ["word"] * n * n, k=random.randrange(900))) for n in range(9)
    }
    for name, text in files.items():
        write_file(f"in/{name}", text)
    for job, oracle in (
        ("positional_index", oracles.compute_positional_index),
        ("file_index", oracles.compute_file_index),
    ):
        assert to_rows(mapfold.run(job, "in", tokenizer=tokenizer, split_size="1KB").table()) == oracle(
            files, tokenizer
        )


@pytest.mark.parametrize("normal_form", ["NFC", "NFD"])
def test_all_code_points_follow_python_unicode_version(normal_form):
    characters = (chr(code_point) for code_point in range(0x20, 0x110000) if not 0xD800 <= code_point < 0xE000)
    text = unicodedata.normalize(normal_form, "".join(f"a{character}b\n" for character in characters))
    published = run_job("file_index", text)
    assert dict(to_rows(published.table("words"))) == Counter(oracles.tokenize_text(text))
    assert published.manifest["facts"]["unicode"] == unicodedata.unidata_version


def test_every_character_that_composes_with_a_preceding_one_is_unstable():
    composed = (character for character in map(chr, range(0x110000)) if unicodedata.is_normalized("NFC", character))
    followers = {follower for character in composed for follower in unicodedata.normalize("NFD", character)[1:]}
    assert len(followers) > 100
    assert [follower for follower in followers if not classify_character(follower) & NFC_UNSTABLE] == []


@pytest.mark.parametrize("seed", range(3))
def test_tokens_are_independent_of_group_and_batch_boundaries(monkeypatch, seed):
    monkeypatch.setattr("mapfold.jobs.indexes.token_boundaries.GROUP_SIZE", 200)
    monkeypatch.setattr("mapfold.jobs.indexes.tokens.TOKEN_BATCH_SIZE", 7)
    pieces = [
        "a",
        "word",
        "x" * 70,
        " ",
        " ",
        ",",
        "\n",
        "é",
        "e\u0301",
        "漢",
        "\U00020000",
        "\u2014",
        "\U0001f600",
        "ы",
    ]
    text = "".join(Random(seed).choices(pieces, k=5000))
    assert compute_rows("positional_index", text) == oracles.compute_positional_index({"in.txt": text}, "words")


@pytest.mark.parametrize("split_size", [1, 2, 3, 5])
def test_split_inside_crlf_preserves_line_numbers(split_size):
    text = "a\r\nbb\r\r\n\nc\rd"
    assert compute_rows("positional_index", text, split_size=split_size) == oracles.compute_positional_index(
        {"in.txt": text}
    )


def test_posting_list_can_span_packed_rows():
    postings = run_job("positional_index", "tea " * 300_000 + "\nrice tea", split_size="100KB").lookup("tea")
    assert postings["position"].to_pylist() == [*range(300_000), 1]


@pytest.mark.parametrize(
    ("job", "text", "expected"),
    [
        (
            "positional_index",
            "b a,\nb",
            "a,\t第1行数据,索引位置1 :1;\nb\t第1行数据,索引位置0 :1;第2行数据,索引位置0 :1;\n",
        ),
        ("file_index", "b a, b", "a,\tin.txt:1;\nb\tin.txt:2;\n"),
        ("document_index", "d2\tit's b2\nd1\tb b", "b\td2:1 d1:2 \nit\td2:1 \ns\td2:1 \n"),
    ],
)
def test_classic_output_matches_hadoop_format(job, text, expected):
    assert export_bytes(run_job(job, text, classic=True), "hadoop").decode() == expected


def test_lowercase_follows_python_case_mapping():
    assert compute_rows("file_index", "Tea TEA ΟΔΟΣ οδος", lowercase=True) == [
        ("tea", "in.txt", 2),
        ("οδος", "in.txt", 2),
    ]


def test_stopwords_preserve_positions_and_stemming_merges_terms():
    postings = compute_rows(
        "positional_index", "The Runner runs running", stem="english", stopwords=write_file("stop.txt", "the\n")
    )
    assert [(word, position) for word, _, _, position in postings] == [("run", 2), ("run", 3), ("runner", 1)]


def test_modified_stopword_file_invalidates_result():
    assert compute_rows("file_index", "a b", stopwords=write_file("stop.txt", "a")) == [("b", "in.txt", 1)]
    assert compute_rows("file_index", "a b", stopwords=write_file("stop.txt", "b")) == [("a", "in.txt", 1)]


def test_jieba_segments_chinese_words():
    index = run_job("positional_index", "我们住在酒店。\n\n酒店 tea", tokenizer="jieba")
    assert [(line, position) for *_, line, position in to_rows(index.lookup("酒店"))] == [(1, 3), (3, 0)]
    assert not len(index.lookup("。"))


def test_missing_jieba_error_includes_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    with pytest.raises(mapfold.BadCall, match="pip install"):
        run_job("file_index", "a", tokenizer="jieba")


def test_parquet_integer_ids_keep_their_type():
    index = run_job("document_index", {"Body": ["tea", None, "tea"], "ID": [10, 3, 9]}, "d.parquet")
    assert to_rows(index.table()) == [("tea", 10, 1), ("tea", 9, 1)]
    assert to_rows(index.table("documents")) == [(10, 1), (3, 0), (9, 1)]
    assert index.search("tea")["doc_id"].to_pylist() == [10, 9]


@pytest.mark.parametrize("job", ["positional_index", "file_index", "document_index"])
def test_64_bit_postings_match_oracle(job, monkeypatch):
    monkeypatch.setattr(postings, "MAX_NARROW_POSTING_BITS", 7)
    case = build_case(job)
    assert compute_rows(job, case.text, split_size=900) == case.expected


def test_document_index_is_equal_when_words_span_batches(monkeypatch):
    random = Random(0)
    text = "".join(f"d{index}\t{' '.join(random.choices(['tea', 'Tea', 'rice'], k=9))}\n" for index in range(200))
    whole = run_job("document_index", text, dataset="whole")
    monkeypatch.setattr("mapfold.jobs.indexes.postings.BATCH_ITEM_COUNT", 50)
    batched = run_job("document_index", text, dataset="batched", split_size="1KB")
    for table in ("result", "words"):
        assert to_rows(batched.table(table)) == to_rows(whole.table(table))
    assert batched.lookup("tea") == whole.lookup("tea")
    for query in ("tea", '"tea rice"', "te*"):
        assert batched.search(query) == whole.search(query)
