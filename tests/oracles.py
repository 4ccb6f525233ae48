"""A naive reference implementation of each job, which shares no code with mapfold."""

import hashlib
import math
import re
import unicodedata
from collections import Counter, defaultdict
from itertools import combinations, permutations

import numpy as np
import xxhash

# The Han, Hiragana and Katakana scripts, as ranges of code points.
UNSPACED_SCRIPTS = re.compile(
    "[\u3005\u3007\u3021-\u3029\u3038-\u303b\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fd-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff6f\uff71-\uff9d\U00016fe3\U00016ff0\U00016ff1"
    "\U0001aff0-\U0001b16f\U00020000-\U0003ffff]"
)


def split_lines(text):
    return re.split(r"\r\n|\r|\n", text)


def tokenize_text(text, tokenizer="words"):
    if tokenizer == "whitespace":
        return re.findall(r"[^ \t\f\r\n]+", text)
    if tokenizer == "letters":
        return [word for part in re.split(r"[ '-]", text) if (word := re.sub("[^A-Za-z]", "", part))]
    delimited_characters = (
        " "
        if unicodedata.category(character)[0] not in "LMN"
        else f" {character} "
        if UNSPACED_SCRIPTS.match(character)
        else character
        for character in unicodedata.normalize("NFC", text)
    )
    return "".join(delimited_characters).split()


def compute_positional_index(files, tokenizer="words"):
    return sorted(
        (word, file_name, line_number, position)
        for file_name, text in files.items()
        for line_number, line in enumerate(split_lines(text), 1)
        for position, word in enumerate(tokenize_text(line, tokenizer))
    )


def compute_file_index(files, tokenizer="words"):
    return [
        (*key, count) for key, count in Counter(row[:2] for row in compute_positional_index(files, tokenizer)).items()
    ]


def compute_document_index(records, tokenizer="words"):
    documents = defaultdict(Counter)
    for doc_id, text in records:
        documents[doc_id].update(tokenize_text(text, tokenizer))
    postings = [(word, doc_id, count) for doc_id, counts in documents.items() for word, count in counts.items()]
    return sorted(postings, key=lambda posting: posting[0])


def compute_bm25_scores(documents, terms):
    counts = {doc_id: Counter(word.lower() for word in tokenize_text(text)) for doc_id, text in documents.items()}
    mean_length, scores = sum(term_counts.total() for term_counts in counts.values()) / len(counts), Counter()
    for word in terms:
        doc_ids = [doc_id for doc_id in counts if word in counts[doc_id]]
        for doc_id in doc_ids:
            idf, tf = math.log(1 + (len(counts) - len(doc_ids) + 0.5) / (len(doc_ids) + 0.5)), counts[doc_id][word]
            scores[doc_id] += idf * tf / (tf + 1.2 * (0.25 + 0.75 * counts[doc_id].total() / mean_length))
    return scores


def pack_bits(bit_indices):
    words = Counter()
    for bit in set(bit_indices):
        words[bit // 64] |= 1 << bit % 64
    return sorted(words.items())


def compute_split_block_bits(key, bit_count):
    salts = (1203114875, 1150766481, 2284105051, 2729912477, 1884591559, 770785867, 2667333959, 1550580529)
    high, low = divmod(xxhash.xxh64_intdigest(key.encode()), 2**32)
    return [
        high * (bit_count // 256) // 2**32 * 256 + 32 * lane + low * salt % 2**32 // 2**27
        for lane, salt in enumerate(salts)
    ]


def compute_java_bits(key, bit_count, hash_count):
    state, bit_indices = int.from_bytes(hashlib.md5(key.encode()).digest()[:6], "little") ^ 25214903917, []
    while len(bit_indices) < hash_count:
        state = (state * 25214903917 + 11) % 2**48
        random_value = state >> 17
        if bit_count.bit_count() == 1:
            bit_indices.append(bit_count * random_value >> 31)
        elif random_value - random_value % bit_count + bit_count - 1 < 2**31:
            bit_indices.append(random_value % bit_count)
    return bit_indices


def compute_common_friends(edges, direction="mutual", pairs="all", min_count=1, top=None):
    edges = {(a, b) for a, b in edges if a != b}
    reversed_edges = {(b, a) for a, b in edges}
    neighbors = defaultdict(set)
    for person, friend in {"mutual": edges | reversed_edges, "lists": edges, "listed_by": reversed_edges}[direction]:
        neighbors[person].add(friend)
    rows = [
        (a, b, len(common), sorted(common))
        for a, b in (permutations if top else combinations)(sorted(neighbors), 2)
        if len(common := neighbors[a] & neighbors[b]) >= min_count
        and pairs in ("all", "friends" if (a, b) in edges | reversed_edges else "strangers")
    ]
    if not top:
        return rows
    tie_break_key = int if all(str(person).isdecimal() for edge in edges for person in edge) else str
    rows.sort(key=lambda row: (row[0], -row[2], tie_break_key(row[1])))
    return [row for index, row in enumerate(rows) if index < top or rows[index - top][0] != row[0]]


def compute_neighbor_average(grid, steps=1, edge="existing"):
    grid = np.array(grid, float)
    pad_options = {
        "existing": {"constant_values": np.nan},
        "zero": {},
        "wrap": {"mode": "wrap"},
        "reflect": {"mode": "edge"},
    }[edge]
    for _ in range(steps):
        padded = np.pad(grid, 1, **pad_options)
        neighbors = np.array(
            [padded[r:, c:][: len(grid), : grid.shape[1]] for r in range(3) for c in range(3) if (r, c) != (1, 1)]
        )
        counts = (~np.isnan(neighbors)).sum(axis=0)
        grid = np.where((counts == 0) | np.isnan(grid), grid, np.nansum(neighbors, axis=0) / np.maximum(counts, 1))
    return grid


def compute_great_circle_distance(lat1, lon1, lat2, lon2):
    phi1, phi2, delta_lon = math.radians(lat1), math.radians(lat2), math.radians(lon2 - lon1)
    sin_angle = math.hypot(
        math.cos(phi2) * math.sin(delta_lon),
        math.cos(phi1) * math.sin(phi2) - math.sin(phi1) * math.cos(phi2) * math.cos(delta_lon),
    )
    return 6_371_008.8 * math.atan2(
        sin_angle, math.sin(phi1) * math.sin(phi2) + math.cos(phi1) * math.cos(phi2) * math.cos(delta_lon)
    )


def find_nearby_landmarks(hotels, landmarks, radius=1000, compute_distance=compute_great_circle_distance):
    all_pairs = (
        (hotel, compute_distance(*hotel_point, *landmark_point), landmark)
        for hotel, *hotel_point in hotels
        for landmark, *landmark_point in landmarks
    )
    return [(hotel, landmark, metres) for hotel, metres, landmark in sorted(all_pairs) if metres <= radius]
