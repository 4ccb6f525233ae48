"""Splits texts into tokens, and applies stop words, lowercasing and stemming."""

import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.jobs.indexes import IndexParams
from mapfold.jobs.indexes.stop_words import StopWordTrie
from mapfold.jobs.indexes.token_boundaries import iter_token_boundaries
from mapfold.kernels.interning import Interner, intern_strings
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import Spans, compute_offsets

TOKEN_BATCH_SIZE = 1 << 16
MAX_NFC_EXPANSION = 3
JIEBA_BATCH_SIZE = 1000


class Tokens(NamedTuple):
    words: Spans
    """The distinct token strings."""
    word_indices: Array
    """Each token's index in `words`."""
    text_offsets: Array
    """The offsets of each text's tokens in `word_indices`."""
    keep_mask: Array | None = None
    """False for each token to drop, such as a stop word. None keeps all tokens."""

    def apply_keep_mask(self) -> Tokens:
        if self.keep_mask is None:
            return self
        return Tokens(self.words, self.word_indices[self.keep_mask], compute_offsets(self.keep_mask)[self.text_offsets])


def find_tokens(texts: Spans, params: IndexParams, side_data: Mapping[str, Any]) -> Tokens:
    """Return the tokens of `texts` as they were written."""
    tokens = _find_words(texts, params.tokenizer)
    if not params.stopwords:
        return tokens
    trie = _build_stop_word_trie(tuple(side_data["stopwords"]), params.tokenizer)
    is_stop_word = trie.mark_tokens(to_lowercase(tokens.words.to_arrow()), tokens.word_indices, tokens.text_offsets)
    return tokens._replace(keep_mask=~is_stop_word)


def normalize_tokens(tokens: Tokens, params: IndexParams) -> Tokens:
    """Apply `lowercase` and `stem`."""
    if not (params.lowercase or params.stem):
        return tokens
    words = to_lowercase(tokens.words.to_arrow())
    if params.stem:
        words = pa.array(stem_words(words.to_pylist(), params.stem), pa.string())
    return _replace_words(tokens, words)


def to_lowercase(words: pa.Array) -> pa.Array:
    """Lowercase `words` by Python's rules, which unlike Arrow's handle the Greek final sigma."""
    is_non_ascii = pc.invert(pc.string_is_ascii(words))
    lowercased = pa.array([word.lower() for word in words.filter(is_non_ascii).to_pylist()], pa.string())
    return pc.replace_with_mask(pc.ascii_lower(words), is_non_ascii, lowercased)


def _find_words(texts: Spans, tokenizer: str) -> Tokens:
    tokens = _split_with_jieba(texts) if tokenizer == "jieba" else _split_texts(texts, tokenizer)
    if tokenizer == "letters":
        tokens = _replace_words(tokens, pc.replace_substring_regex(tokens.words.to_arrow(), "[^A-Za-z]+", ""))
        return tokens._replace(keep_mask=(tokens.words.lengths > 0)[tokens.word_indices]).apply_keep_mask()
    if tokenizer == "jieba":  # jieba also emits whitespace and punctuation
        has_word_character = np.diff(_split_texts(tokens.words, "words").text_offsets) > 0
        return tokens._replace(keep_mask=has_word_character[tokens.word_indices]).apply_keep_mask()
    return tokens


@lru_cache(8)
def _build_stop_word_trie(lines: tuple[str, ...], tokenizer: str) -> StopWordTrie:
    stop_words = unicodedata.normalize("NFC", " ".join(lines)).split()
    tokens = _find_words(Spans.from_arrow(pa.array((f"{word}\n" for word in stop_words), pa.string())), tokenizer)
    terms = to_lowercase(tokens.words.to_arrow()).take(tokens.word_indices).to_pylist()
    sequences = [terms[start:end] for start, end in pairwise(tokens.text_offsets)]
    # jieba may keep a word whole in a sentence and split it when it stands alone.
    return StopWordTrie([*sequences, *([word.lower()] for word in stop_words)])


def _replace_words(tokens: Tokens, words: pa.Array) -> Tokens:
    """Replace `tokens.words` with `words`, and merge those that become equal."""
    new_indices, merged_words = intern_strings(Spans.from_arrow(words))
    return tokens._replace(words=merged_words, word_indices=new_indices[tokens.word_indices])


def stem_words(words: list[str], language: str) -> list[str]:
    """`words` must be lowercase. A word whose stem is empty is kept."""
    import Stemmer

    return [stem or word for word, stem in zip(words, Stemmer.Stemmer(language, 0).stemWords(words), strict=True)]


def _split_with_jieba(texts: Spans) -> Tokens:
    import rjieba

    normalized = pc.utf8_normalize(texts.to_arrow(), "NFC")
    batch_starts = range(0, len(normalized) + 1, JIEBA_BATCH_SIZE)
    batches = (normalized[start : start + JIEBA_BATCH_SIZE].to_pylist() for start in batch_starts)
    token_lists = pa.concat_arrays([pa.array(map(rjieba.cut, batch), pa.list_(pa.string())) for batch in batches])
    word_indices, words = intern_strings(Spans.from_arrow(token_lists.values))
    return Tokens(words, word_indices, token_lists.offsets.to_numpy().astype(np.int64))


def _split_texts(texts: Spans, tokenizer: str) -> Tokens:
    # These are upper bounds, and untouched pages use no memory.
    word_indices, text_offsets = np.empty(len(texts.data), np.uint32), np.empty(len(texts) + 1, np.int64)
    interner = Interner(len(texts.data), MAX_NFC_EXPANSION * len(texts.data))
    token_count = text_count = 0
    for boundaries in iter_token_boundaries(texts, tokenizer):
        for start in range(0, len(boundaries.starts), TOKEN_BATCH_SIZE):
            spans = boundaries.get_spans(start, start + TOKEN_BATCH_SIZE)
            interner.assign_ids(spans, word_indices[token_count + start :])
        np.add(boundaries.first_tokens, token_count, out=text_offsets[text_count:][: len(boundaries.first_tokens)])
        token_count, text_count = token_count + len(boundaries.starts), text_count + len(boundaries.first_tokens)
    text_offsets[-1] = token_count
    return Tokens(interner.get_strings(), word_indices[:token_count], text_offsets)
