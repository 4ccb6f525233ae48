"""Fuzz tests of the byte parsers against Python's standard library."""

import csv
import io
import re
from itertools import pairwise
from random import Random

import numpy as np
import pyarrow as pa
import xxhash

from mapfold.kernels.fields import split_csv, split_on_whitespace
from mapfold.kernels.hashing import hash_strings
from mapfold.kernels.interning import intern_strings
from mapfold.kernels.jit import PADDING
from mapfold.kernels.numbers import parse_floats, parse_unsigned
from mapfold.kernels.spans import Spans


def generate_strings(alphabet, count, max_length):
    random = Random(count)
    return ["".join(random.choices(alphabet, k=random.randint(0, max_length))) for _ in range(count)]


def to_spans(strings):
    return Spans.from_arrow(pa.array(strings, pa.string()))


def to_padded_buffer(text):
    return np.frombuffer(text.encode() + bytes(PADDING), np.uint8).copy()


def to_records(fields):
    values = fields.spans.to_arrow().to_pylist()
    return [values[start:end] for start, end in pairwise(fields.field_offsets)]


def test_hashes_match_xxh64():
    strings = generate_strings("ab酒", 2000, 70)
    assert hash_strings(to_spans(strings)).tolist() == [xxhash.xxh64_intdigest(string.encode()) for string in strings]


def test_interning_assigns_ids_in_first_occurrence_order():
    near_duplicates = [
        "a" * index + "b" + "a" * (length - index) for length in range(70) for index in range(length + 1)
    ]
    strings = generate_strings("ab\0", 150_000, 16) + 2 * near_duplicates
    string_ids, distinct = intern_strings(to_spans(strings))
    assert distinct.to_arrow().to_pylist() == list(dict.fromkeys(strings))
    assert distinct.to_arrow().take(string_ids).to_pylist() == strings


def test_line_and_whitespace_splitting_match_regex():
    for text in generate_strings(["a", "bc" * 9, " ", ",", "\t", "\n", "\r", "\r\n"], 1500, 60):
        lines = re.split(r"\r\n|\r|\n", text + "\n")[:-1]
        assert Spans.from_lines(to_padded_buffer(text + "\n")).to_arrow().to_pylist() == lines
        assert to_records(split_on_whitespace(to_padded_buffer(text + "\n"))) == [
            fields for line in lines if (fields := re.findall(r"[^ ,\t]+", line))
        ]


def test_csv_parser_matches_python_or_flags_error():
    valid_count = 0
    for text in generate_strings(["a", "bc" * 20, ",", ",", '"', '""', "\n", "\r\n"], 6000, 12):
        fields, errors = split_csv(to_padded_buffer(text + "\n"), np.array([len(text) + 1], np.uint32), ",")
        try:
            expected = [row for row in csv.reader(io.StringIO(text + "\n", newline=""), strict=True) if any(row)]
        except csv.Error:
            assert errors.any(), text
        else:
            assert (to_records(fields), errors.any()) == (expected, False), text
            valid_count += 1
    assert valid_count > 1000


def test_integer_parser_accepts_only_uint64_digits():
    strings = generate_strings("0123456789" * 9 + "-+.x /:é", 20_000, 23) + [
        f"{zeros}{2**64 + delta}" for delta in (-1, 0, 10**16) for zeros in ("", "000")
    ]
    values, error_mask = parse_unsigned(to_spans(strings))
    expected = [int(string) if re.fullmatch("[0-9]+", string) and int(string) < 2**64 else None for string in strings]
    assert [
        None if is_error else value for value, is_error in zip(values.tolist(), error_mask, strict=True)
    ] == expected


def test_float_parser_matches_python_in_any_batch():
    def parse_float_or_none(text):
        try:
            return float(text)
        except ValueError:
            return None

    strings = [
        string
        for string in generate_strings([*"0123456789" * 2, *"..--+eE", "inf", "x"], 4000, 22)
        + generate_strings("0123456789.", 999, 19)
        if string
    ]
    for batch in (strings, *([string] for string in strings[::7])):
        values, error_mask = parse_floats(to_spans(batch), decimal_comma=False)
        assert [
            None if is_error else value for value, is_error in zip(values.tolist(), error_mask, strict=True)
        ] == list(map(parse_float_or_none, batch))
