"""A seeded input and its expected rows for each job. `test_behaviour.py` runs every job on its case."""

from dataclasses import dataclass, field
from random import Random

import pytest

import oracles

WORDS = [
    "tea",
    "Tea",
    "rice",
    "a",
    "café",
    "cafe\u0301",
    "酒店",
    "b52",
    "don't",
    "12:30",
    "extraordinarily-long-word",
    "Ωμέγα",
]


@dataclass
class Case:
    lines: list
    expected: list
    bad_line: str | None = None
    record_count: int = 0
    params: dict = field(default_factory=dict)

    def __post_init__(self):
        self.record_count = self.record_count or len(self.lines)

    @property
    def text(self):
        return "".join(line + "\n" for line in self.lines)


def generate_sentences(random, count=60):
    return [" ".join(random.choices(WORDS, k=random.randint(1, 9))) for _ in range(count)]


def build_positional_index_case(random):
    lines = generate_sentences(random)
    return Case(lines, oracles.compute_positional_index({"in.txt": "\n".join(lines)}))


def build_file_index_case(random):
    lines = generate_sentences(random)
    return Case(lines, oracles.compute_file_index({"in.txt": "\n".join(lines)}))


def build_document_index_case(random):
    records = [(f"0{random.randrange(40)}", text) for text in generate_sentences(random)]
    return Case(list(map("\t".join, records)), oracles.compute_document_index(records), "no tab")


def build_urls_by_domain_case(random):
    hosts = random.choices(["a.example", "www.b.example", "c.test"], k=70)
    urls = [(host, f"https://{random.choice([host, host.upper()])}/{random.random()}") for host in hosts]
    return Case([url for _, url in urls], sorted(urls, key=lambda row: row[0]), "mailto:x")


def build_bitset_case(random):
    values = [random.getrandbits(random.choice([5, 19, 33, 64])) for _ in range(150)]
    return Case(list(map(str, values)), [(value,) for value in sorted(set(values))], "2.6")


def build_bloom_filter_case(random):
    keys = generate_sentences(random)
    bits = [bit for key in keys for bit in oracles.compute_split_block_bits(key, 2**21)]
    return Case(keys, oracles.pack_bits(bits), params={"bits": 2**21})


def build_common_friends_case(random):
    adjacency_lists = [[f"p{random.randrange(40)}" for _ in range(random.randint(1, 5))] for _ in range(70)]
    edges = [(person, friend) for person, *friends in adjacency_lists for friend in friends]
    return Case(list(map(" ".join, adjacency_lists)), oracles.compute_common_friends(edges), ":p1")


def build_neighbor_average_case(random):
    grid = [[random.randrange(100) for _ in range(9)] for _ in range(40)]
    means = oracles.compute_neighbor_average(grid, 2)
    cells = [(row, col, pytest.approx(means[row, col])) for row in range(40) for col in range(9)]
    return Case([" ".join(map(str, row)) for row in grid], cells, "1 2", params={"steps": 2})


def build_nearby_landmarks_case(random):
    hotels, landmarks = (
        [(f"{kind}{n}", round(random.uniform(31, 31.04), 5), round(random.uniform(121, 121.04), 5)) for n in range(30)]
        for kind in "hl"
    )
    lines = [
        f"{kind} {name} {lat} {lon}"
        for kind, points in (("hotel", hotels), ("landmark", landmarks))
        for name, lat, lon in points
    ]
    random.shuffle(lines)
    pairs = [
        (*pair, pytest.approx(metres, abs=1e-6)) for *pair, metres in oracles.find_nearby_landmarks(hotels, landmarks)
    ]
    return Case(lines, pairs, "hotel x 91 200")


def build_sums_case(random):
    records = [(f"name{random.randrange(30)}", random.randrange(-99, 99)) for _ in range(90)]
    totals = {name: sum(amount for record_name, amount in records if record_name == name) for name, _ in records}
    return Case([f"{name} {amount}" for name, amount in records], sorted(totals.items()), "name x")


CASE_BUILDERS = {
    "positional_index": build_positional_index_case,
    "file_index": build_file_index_case,
    "document_index": build_document_index_case,
    "urls_by_domain": build_urls_by_domain_case,
    "bitset": build_bitset_case,
    "bloom_filter": build_bloom_filter_case,
    "common_friends": build_common_friends_case,
    "neighbor_average": build_neighbor_average_case,
    "nearby_landmarks": build_nearby_landmarks_case,
}
JOBS = list(CASE_BUILDERS)


def build_case(job, seed=0):
    return (CASE_BUILDERS | {"sums": build_sums_case})[job](Random(seed))
