"""Maps a word to its *term*: the form that search matches, without case, compatibility forms and Latin accents."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

LATIN_ACCENT_PATTERN = re.compile(
    "(?<=[a-z\xdf-\u02af\u1e00-\u1eff\u2c60-\u2c7f\ua720-\ua7ff])[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff]+"
)
STROKED_LETTERS = str.maketrans("\xf8\u0111\u0127\u0142\u0167", "odhlt")
"""Unicode does not decompose a stroke."""


def fold_word(word: str) -> str:
    if word.isascii():
        return word.lower()
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", LATIN_ACCENT_PATTERN.sub("", decomposed).translate(STROKED_LETTERS))


def fold_words(words: pa.Array) -> pa.Array:
    is_non_ascii = pc.invert(pc.string_is_ascii(words))
    terms = pa.array(map(fold_word, words.filter(is_non_ascii).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.ascii_lower(words), is_non_ascii, terms)
