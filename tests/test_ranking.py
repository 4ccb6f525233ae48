"""Pruned ranking over search files equals exhaustive BM25, whatever the segments."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from random import Random

import numpy as np
import pytest

import mapfold
from helpers import to_rows, write_file
from mapfold.jobs.indexes.search import matcher, ranking, scored_lists, sorted_sets
from mapfold.kernels.bit_packing import pack_values, unpack_values
from mapfold.kernels.jit import allocate_padded
from mapfold.storage import block_cache

WORDS = [f"w{index}" for index in range(60)]
WEIGHTS = [1 / rank for rank in range(1, 61)]


@pytest.mark.parametrize("seed", range(4))
def test_pruning_kernels_match_exhaustive_scoring_with_ties(seed):
    random = np.random.default_rng(seed)
    for _ in range(60):
        doc_count, top = int(random.choice([5, 300, 20_000])), int(random.choice([1, 10, 500]))
        dense = [
            (random.random(doc_count) < random.random() ** 3)
            * random.integers(1, 4, doc_count)
            * random.choice([0.1, 0.7, 3])
            for _ in range(random.integers(2, 9))
        ]
        dense.append(dense[0])
        docs = np.concatenate([np.flatnonzero(row) for row in dense]).astype(np.int32)
        scores = np.concatenate([row[row > 0] for row in dense])
        offsets = np.cumsum([0, *map(np.count_nonzero, dense)])
        lists = np.column_stack([offsets[:-1], offsets[1:], np.max(dense, axis=1)])
        totals = sum(dense)
        for rank, combine in ((ranking.rank_union, np.any), (ranking.rank_intersection, np.all)):
            expected = sorted(np.flatnonzero(combine(dense, axis=0)).tolist(), key=lambda doc: -totals[doc])[:top]
            actual_docs, actual_scores = rank(docs, scores, lists, top)
            assert (actual_docs.tolist(), actual_scores.tolist()) == (expected, totals[expected].tolist())


def test_membership_kernel_matches_numpy():
    random = np.random.default_rng(0)
    for _ in range(300):
        candidates, values = (np.flatnonzero(random.random(3000) < random.random() ** 5) for _ in range(2))
        assert sorted_sets.find_members(candidates, values, 2).tolist() == np.isin(candidates + 2, values).tolist()


@pytest.mark.parametrize("width", [0, 1, 7, 8, 13, 32, 56])
def test_bit_packing_round_trip(width):
    for length in (1, 127, 128, 300):
        values = np.random.default_rng(length).integers(0, 1 << width, length)
        data, unpacked = allocate_padded(8 * length + 3), np.empty_like(values)
        end = pack_values(values, data, 3)
        assert (unpack_values(data, 3, unpacked), unpacked.tolist()) == (end, values.tolist())


def write_documents(random):
    """Return each document's records. The records of a few documents are not adjacent."""
    documents = {}
    for file_index in range(6):
        lines = []
        for _ in range(120):
            name, words = (
                f"d{file_index}-{random.randrange(600)}",
                random.choices(WORDS, WEIGHTS, k=random.randrange(7)),
            )
            documents.setdefault(name, []).append(words)
            lines.append(f"{name}\t{' '.join(random.choice([word, word, word.upper()]) for word in words)}\n")
        write_file(f"in/{file_index}.txt", "".join(lines))
    return documents


class Oracle:
    def __init__(self, documents):
        self.documents = documents
        self.counts = {
            name: Counter(word for words in records for word in words) for name, records in documents.items()
        }
        self.mean_length = sum(counts.total() for counts in self.counts.values()) / len(documents)

    def score_word(self, word):
        matches = {name: counts for name, counts in self.counts.items() if word in counts}
        idf = math.log(1 + (len(self.counts) - len(matches) + 0.5) / (len(matches) + 0.5))
        return {
            name: idf * counts[word] / (counts[word] + 1.2 * (0.25 + 0.75 * counts.total() / self.mean_length))
            for name, counts in matches.items()
        }

    def generate_leaf(self, random):
        """Return a word, a prefix, a phrase or a hyphenated word, and the score of each document that it matches."""
        words, kind = random.choices(WORDS, WEIGHTS, k=2), random.randrange(5)
        if kind < 3:
            expanded = [word for word in WORDS if word.startswith(words[0])] if kind == 0 else words[:1]
            return words[0] + "*" * (kind == 0), sum((Counter(self.score_word(word)) for word in expanded), Counter())
        first, second = map(self.score_word, words)
        names = [name for name, records in self.documents.items() if any(tuple(words) in pairwise(r) for r in records)]
        text = '"{} {}"'.format(*words) if kind == 3 else "-".join(words)
        return text, Counter({name: first[name] + second[name] for name in names})

    def generate_query(self, random):
        (a, a_scores), (b, b_scores), (c, c_scores) = (self.generate_leaf(random) for _ in range(3))
        in_a, in_b, in_c, totals = set(a_scores), set(b_scores), set(c_scores), a_scores + b_scores + c_scores
        query, names, scores = random.choice(
            [
                (f"{a} || {b} {c}", in_a | in_b | in_c, totals),
                (f"{a} && {b} AND {c}", in_a & in_b & in_c, totals),
                (f"{a} AND {b} {c}", in_a & in_b | in_c, totals),
                (f"{a} +{b} {c}", in_b, totals),
                (f"+{a} {b} +{c}", in_a & in_c, totals),
                (f"-{c} {a} {b}", (in_a | in_b) - in_c, a_scores + b_scores),
                (f"{a} (+{b} -{c})", in_a | in_b - in_c, a_scores + b_scores),
                (f"{a} -({b} {c})", in_a - in_b - in_c, a_scores),
                (f"-{a} -{b}", self.documents.keys() - in_a - in_b, Counter()),
            ]
        )
        return query, {name: scores[name] for name in names}


def test_random_queries_match_oracle_and_ignore_segments():
    random = Random(1)
    oracle = Oracle(write_documents(random))
    whole = mapfold.run("document_index", "in", dataset="whole")
    segmented = mapfold.run("document_index", "in", segment_size=5000, split_size=900, partitions=3)
    input_order = {name: index for index, name in enumerate(oracle.documents)}
    assert segmented.manifest["counters"]["segments"] > 2
    for _ in range(200):
        query, expected = oracle.generate_query(random)
        hits = to_rows(segmented.search(query, top=1000))
        assert dict(hits) == pytest.approx(expected), query
        assert hits == sorted(hits, key=lambda hit: (-hit[1], input_order[hit[0]])), query
        assert to_rows(whole.search(query, top=5)) == hits[:5], query


def test_full_caches_and_concurrent_queries_do_not_change_results(monkeypatch):
    random = Random(2)
    oracle = Oracle(write_documents(random))
    queries = [oracle.generate_query(random)[0] for _ in range(60)]
    index = mapfold.run("document_index", "in")
    expected, expected_batch = list(map(index.search, queries)), index.search_many(queries)
    monkeypatch.setattr(matcher, "MAX_CACHE_SIZE", 20_000)
    monkeypatch.setattr(scored_lists, "INITIAL_CAPACITY", 1)
    monkeypatch.setattr(block_cache, "MAX_LOADED_SIZE", 1)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(mapfold.open("document_index").search, queries)) == expected
    assert mapfold.open("document_index").search_many(queries) == expected_batch
