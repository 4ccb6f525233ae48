"""Tokenizes query text with an index's parameters."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mapfold.catalog.manifest import Manifest
from mapfold.jobs.indexes import IndexParams
from mapfold.jobs.indexes.folding import fold_word
from mapfold.jobs.indexes.tokens import find_tokens, stem_words
from mapfold.kernels.jit import PADDING
from mapfold.kernels.spans import Spans


class Token(NamedTuple):
    written: str
    is_stop_word: bool = False


class Analyzer:
    def __init__(self, manifest: Manifest) -> None:
        self.params = IndexParams.parse({name: manifest.params[name] for name in ("tokenizer", "stem", "stopwords")})
        self._side_data = manifest.side_data
        self._keeps_ascii_words = self.params.tokenizer in ("words", "whitespace") and not self.params.stopwords

    def split_texts(self, texts: Sequence[str]) -> list[list[Token]]:
        if self._keeps_ascii_words and all(text.isascii() and text.isalnum() for text in texts):
            return [[Token(text)] for text in texts]
        lines = [text.encode(errors="replace") + b"\n" for text in texts]
        offsets = np.array(list(accumulate(map(len, lines), initial=0)), np.uint32)
        data = np.frombuffer(bytearray().join([*lines, bytes(PADDING)]), np.uint8)
        tokens = find_tokens(Spans(data, offsets[:-1], offsets[1:]), self.params, self._side_data)
        heap, bounds = (
            tokens.words.data.data,
            zip(tokens.words.starts.tolist(), tokens.words.ends.tolist(), strict=True),
        )
        words = [str(heap[start:end], "utf-8") for start, end in bounds]
        is_stop_word = [False] * len(tokens.word_indices) if tokens.keep_mask is None else (~tokens.keep_mask).tolist()
        all_tokens = list(map(Token, map(words.__getitem__, tokens.word_indices.tolist()), is_stop_word, strict=True))
        return [all_tokens[start:end] for start, end in pairwise(tokens.text_offsets.tolist())]

    def to_terms(self, words: Sequence[str]) -> list[str]:
        """Return the term under which the index stores each of the written `words`."""
        stems = stem_words([word.lower() for word in words], self.params.stem) if self.params.stem else words
        return list(map(fold_word, stems))
