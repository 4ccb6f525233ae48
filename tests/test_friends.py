import math
from collections import defaultdict
from itertools import groupby, permutations
from random import Random

import pytest

import mapfold
import oracles
from helpers import SMALL_SPLITS, compute_rows, export_bytes, run_job, to_rows


@pytest.mark.parametrize("direction", ["mutual", "listed_by", "lists"])
@pytest.mark.parametrize("pairs", ["all", "friends", "strangers"])
@pytest.mark.parametrize("options", [{"min_count": 2}, {"top": 3}])
def test_random_graphs_match_brute_force(direction, pairs, options):
    random = Random(direction + pairs)
    edges = [(str(int(30 * random.random() ** 2)), str(random.randrange(30))) for _ in range(160)]
    published = run_job(
        "common_friends", "\n".join(map(" ".join, edges)), direction=direction, pairs=pairs, **options, **SMALL_SPLITS
    )
    expected = oracles.compute_common_friends(edges, direction, pairs, **options)
    assert to_rows(published.table()) == expected != []
    assert to_rows(published.lookup(3)) == [row for row in expected if "3" in row[: 1 if "top" in options else 2]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.txt", "A:B,C"),
        ("f.txt", "A : B, C"),
        ("f.txt", "A: B\nA:C\nD:"),
        ("f.txt", "# from user to friend\n# FromNodeId\tToNodeId\nA\tB\nA\tC\nA\tA\n"),
        ("f.txt", "person friends\nA B C"),
        ("f.csv", "A,B,C\n"),
        ("f.csv", "Weight;Target;Source\n1;B;A\n2;C;A\n"),
        ("f.csv", 'person,friends\nA,"B, C"\n'),
        ("f.csv", "A\tB,C\n"),
        ("f.csv", "A B C\n"),
        ("f.txt", "A;B;C\nB;A\n"),
        ("f.jsonl", '{"person": "A", "friends": ["B", "C"]}'),
        ("f.parquet", {"person": ["A"], "friends": [["B", "C"]]}),
        ("f.jsonl", '{"from": "A", "to": "B"}\n{"to": "C", "from": "A"}\n'),
    ],
)
def test_graph_input_formats_are_detected(name, content):
    assert compute_rows("common_friends", content, name) == [("B", "C", 1, ["A"])]


@pytest.mark.parametrize("prefix", ["user:", "user"])
def test_names_with_common_prefix_or_colon_are_preserved(prefix):
    assert compute_rows("common_friends", f"{prefix}1 {prefix}2\n{prefix}2 {prefix}3") == [
        (f"{prefix}1", f"{prefix}3", 1, [f"{prefix}2"])
    ]


def test_parquet_integer_ids_keep_their_type():
    published = run_job("common_friends", {"src": [1, 1, 1], "dst": [10, 9, 2]}, "f.parquet", counts_only=True)
    assert to_rows(published.table()) == [(2, 9, 1), (2, 10, 1), (9, 10, 1)]
    assert to_rows(published.lookup(9)) == [(2, 9, 1), (9, 10, 1)]
    assert to_rows(published.lookup(10, 2)) == [(2, 10, 1)]


def test_classic_output_and_one_way_link_count():
    published = run_job("common_friends", "C:A,B\nD:A,B\nA:C", classic=True)
    assert export_bytes(published, "hadoop") == b"AB\tC--D\n"
    assert published.manifest["stats"]["one_way_links"] == 3


def test_max_pairs_error_names_highest_degree_vertex():
    star_graph = "hub " + " ".join(map(str, range(70_000)))
    with pytest.raises(mapfold.BadInput, match=r"hub \(70,000 links\).*max_pairs"):
        run_job("common_friends", star_graph)
    assert compute_rows("common_friends", star_graph, pairs="friends") == []


@pytest.mark.parametrize(
    ("name", "content", "params"),
    [
        ("f.tsv", "source\ttarget\nAnn Lee\tBo Li\nAnn Lee\tCy Wu\n", {}),
        ("f.csv", 'name,friends\nAnn Lee,"Bo Li, Cy Wu"\n', {}),
        ("f.txt", "# weights\nAnn Lee\tBo Li\t9\nAnn Lee\tCy Wu\t9\n", {"source_column": 1, "target_column": 2}),
    ],
)
def test_names_can_contain_spaces(name, content, params):
    assert compute_rows("common_friends", content, name, **params) == [("Bo Li", "Cy Wu", 1, ["Ann Lee"])]


def compute_scored_pairs(friends, followers, similarity):
    """Return `(a, b, count, friends, score)` for each ordered pair of the keys of `friends`."""
    for a, b in permutations(friends, 2):
        if common := sorted(friends[a] & friends[b]):
            jaccard = len(common) / len(friends[a] | friends[b])
            adamic_adar = math.fsum(1 / math.log(len(followers[friend])) for friend in common)
            yield a, b, len(common), common, jaccard if similarity == "jaccard" else adamic_adar


@pytest.mark.parametrize("similarity", ["jaccard", "adamic_adar"])
@pytest.mark.parametrize("top", [None, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"pairs": "friends"}, {"pairs": "strangers", "min_count": 2}, {"direction": "lists"}, {"bipartite": True}],
)
def test_scores_match_their_definitions(similarity, top, options):
    random, friends, followers = Random(5), defaultdict(set), defaultdict(set)
    edges = [(str(int(30 * random.random() ** 2)), str(random.randrange(30))) for _ in range(120)] + [("3", "3")]
    is_directed = options.keys() & {"direction", "bipartite"}
    for a, b in edges + ([] if is_directed else [edge[::-1] for edge in edges]):
        if a != b or "bipartite" in options:
            friends[a].add(b)
            followers[b].add(a)
    rows = [
        row
        for row in compute_scored_pairs(friends, followers, similarity)
        if row[2] >= options.get("min_count", 1)
        and options.get("pairs") != ("strangers" if row[1] in friends[row[0]] else "friends")
    ]
    if top:
        rows.sort(key=lambda row: (row[0], -round(row[4], 10), int(row[1])))
        rows = [row for _, group in groupby(rows, lambda row: row[0]) for row in list(group)[:top]]
    else:
        rows = sorted(row for row in rows if row[0] < row[1])
    expected = [(*row[:4], pytest.approx(row[4], rel=1e-13)) for row in rows]
    content = "\n".join(map(" ".join, edges))
    published = run_job("common_friends", content, similarity=similarity, top=top, **options, **SMALL_SPLITS)
    assert to_rows(published.table()) == expected != []
    assert to_rows(published.lookup(3)) == [row for row in expected if "3" in row[: 1 if top else 2]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.txt", "1 1\n2 1\n2 3\n"),
        ("out.r", "% bip unweighted\n% 3 2 3\n1 1 5\n2 1 4\n2 3 1\n"),
        ("r.mtx", "%%MatrixMarket matrix coordinate integer general\n2 3 3\n1 1 5\n2 1 4\n2 3 1\n"),
    ],
)
def test_bipartite_graph_keeps_equal_ids_apart(name, content):
    published = run_job("common_friends", content, name, bipartite=True, pairs="strangers")
    assert to_rows(published.table()) == [("1", "2", 1, ["1"])]
    assert published.manifest["stats"] == {"pairs": 1, "people": 2, "items": 2, "links": 3}


def test_bipartite_ties_are_numeric_whatever_the_items_are():
    rows = compute_rows("common_friends", "1 tea\n10 tea\n9 tea\n", bipartite=True, top=1, counts_only=True)
    assert rows[0] == ("1", "9", 1)


@pytest.mark.parametrize("options", [{"pairs": "friends"}, {"direction": "listed_by"}])
def test_bipartite_refuses_options_of_one_kind(options):
    with pytest.raises(mapfold.BadCall, match="`bipartite`"):
        run_job("common_friends", "1 1\n", bipartite=True, **options)
