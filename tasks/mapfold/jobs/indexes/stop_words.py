"""Finds stop words among tokens. A stop word that the tokenizer splits, such as `don't`, is a sequence of tokens."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.kernels.jit import Array


class StopWordTrie:
    """Node 0 is the root. An edge's key is `parent * vocabulary size + token index`."""

    def __init__(self, sequences: Iterable[Sequence[str]]) -> None:
        sequences = list(filter(None, sequences))
        token_indices = {
            token: index for index, token in enumerate({token for tokens in sequences for token in tokens})
        }
        children: dict[int, int] = {}
        final_nodes = set()
        for tokens in sequences:
            node = 0
            for token in tokens:
                node = children.setdefault(node * len(token_indices) + token_indices[token], len(children) + 1)
            final_nodes.add(node)
        self._vocabulary = pa.array(token_indices, pa.string())
        self._edge_keys, self._children = np.array(sorted(children.items()), np.int64).reshape(-1, 2).T
        self._is_final = np.isin(np.arange(len(children) + 1), list(final_nodes))

    def mark_tokens(self, words: pa.Array, word_indices: Array, text_offsets: Array) -> Array:
        """Return a mask of the tokens that belong to a stop word. `words` must be lowercase."""
        token_indices = np.append(pc.index_in(words, self._vocabulary).fill_null(-1).to_numpy()[word_indices], -1)
        continues_text = token_indices >= 0
        continues_text[text_offsets] = False
        is_marked, positions = np.zeros(len(word_indices), np.bool_), np.flatnonzero(token_indices >= 0)
        nodes, length = np.zeros(len(positions), np.int64), 1
        while len(positions):
            keys = nodes * len(self._vocabulary) + token_indices[positions]
            edges = self._edge_keys.searchsorted(keys).clip(max=len(self._edge_keys) - 1)
            has_edge = self._edge_keys[edges] == keys
            positions, nodes = positions[has_edge], self._children[edges[has_edge]]
            is_marked[positions[self._is_final[nodes], None] - np.arange(length)] = True
            can_continue = continues_text[positions + 1]
            positions, nodes, length = positions[can_continue] + 1, nodes[can_continue], length + 1
        return is_marked
