"""The character classes of the tokenizers."""

import unicodedata
from collections.abc import Iterable

import numpy as np

UNICODE_VERSION = unicodedata.unidata_version

SEPARATOR, TOKEN_PART, UNIGRAM = range(3)
"""A `UNIGRAM` character is a whole token."""

NFC_UNSTABLE, UNCLASSIFIED = 4, 8
"""Flags. NFC may change an unstable character, or compose it with the preceding one."""

ASCII_SEPARATORS = {
    "words": bytes(byte for byte in range(128) if not chr(byte).isalnum()),
    "whitespace": b" \t\f\r\n",
    "letters": b" '-\r\n",
}

CLASS_TABLE = np.full(0x110000, UNCLASSIFIED, np.uint8)
"""The class of each code point in the tokenizer `words`. It is filled on demand, since all of it would take 0.4 s."""

PAGE_SIZE = 128

# `unicodedata` has no script property, so these are recognized by their character names.
UNSPACED_NAME_PREFIXES = (
    "CJK ",
    "HALFWIDTH KATAKANA LETTER",
    "HANGZHOU NUMERAL",
    "HENTAIGANA ",
    "HIRAGANA ",
    "IDEOGRAPHIC ITERATION MARK",
    "IDEOGRAPHIC NUMBER ZERO",
    "KATAKANA ",
    "OLD CHINESE ITERATION MARK",
    "VERTICAL IDEOGRAPHIC ITERATION MARK",
    "VIETNAMESE ALTERNATE READING MARK",
)
COMPOSING_NAME_PREFIXES = ("HANGUL JONGSEONG", "HANGUL JUNGSEONG", "KIRAT RAI VOWEL SIGN")
"""The letters that compose with a preceding character, as only marks otherwise do."""


def fill_class_table(pages: Iterable[int]) -> None:
    for page in pages:
        code_points = range(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
        CLASS_TABLE[code_points.start : code_points.stop] = list(map(classify_character, map(chr, code_points)))


def classify_character(character: str) -> int:
    major_category, name = unicodedata.category(character)[0], unicodedata.name(character, "")
    character_class = SEPARATOR
    if major_category in "LMN":
        character_class = UNIGRAM if name.startswith(UNSPACED_NAME_PREFIXES) else TOKEN_PART
    may_compose = major_category == "M" or name.startswith(COMPOSING_NAME_PREFIXES)
    return character_class | NFC_UNSTABLE * (may_compose or not unicodedata.is_normalized("NFC", character))
