import random
from collections import Counter
from pathlib import Path
from random import Random

import ada_url
import numpy as np
import pytest

import mapfold
from helpers import compute_rows, export_bytes, run_job, to_rows
from mapfold.catalog import merge
from mapfold.jobs.urls import duplicates

URL_PARTS = [
    "a",
    "b.example",
    "B",
    ".",
    ":",
    "80",
    "0x7f",
    "@",
    "/",
    "\\",
    "?",
    "#",
    "[::1]",
    "ß",
    "xn--",
    "%41",
    "-",
    "_",
    "\t",
    " ",
]


def parse_whatwg_host(url):
    try:
        return ada_url.URL(url).hostname.removesuffix(".")
    except ValueError:
        return ""


def test_random_url_hosts_match_whatwg_parser():
    random = Random(5)
    prefixes = ["http://", "https://", "HTTP://", "ftp://", "http:", "http:///", "git://"]
    urls = [
        (random.choice(prefixes) + "".join(random.choices(URL_PARTS, k=random.randint(1, 5)))).strip()
        for _ in range(6000)
    ]
    published = run_job("urls_by_domain", "\n".join(urls), max_rejects=len(urls))
    assert to_rows(published.table()) == sorted(
        ((parse_whatwg_host(url), url) for url in urls if parse_whatwg_host(url)), key=lambda row: row[0]
    )
    assert published.table("rejects")["text"].to_pylist() == [url for url in urls if not parse_whatwg_host(url)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a.example:8080/x", [("a.example", "a.example:8080/x")]),
        (" 'http://a.example/' ", [("a.example", "http://a.example/")]),
        ("//a.example/x", [("a.example", "//a.example/x")]),
        ("localhost/x", []),
        ("/index.html", []),
        ("12345", []),
        ("../up.html", []),
        ("index.html", []),
        ("img.v2/logo.png", []),
        ("www.a.com,www.b.com", []),
        ("http://a.com,http://b.com", []),
        ("10.0.0.1/x", [("10.0.0.1", "10.0.0.1/x")]),
        ("a.co.uk", [("a.co.uk", "a.co.uk")]),
    ],
)
def test_schemeless_and_quoted_urls(line, expected):
    rows = compute_rows("urls_by_domain", f"{line}\nz.example", max_rejects=1)
    assert rows == [*expected, ("z.example", "z.example")]


def test_group_by_site_uses_public_suffix_list():
    sites = {
        "www.a.co.uk": "a.co.uk",
        "x.y.github.io": "y.github.io",
        "10.0.0.1": "10.0.0.1",
        "a.b.unlisted": "b.unlisted",
        "co.uk": "co.uk",
    }
    published = run_job("urls_by_domain", "\n".join(f"http://{host}" for host in sites), group_by="site")
    assert {url[7:]: site for site, url in to_rows(published.table())} == sites
    assert published.manifest["facts"]["publicsuffixlist"]


def test_dedupe_keeps_first_occurrence():
    published = run_job(
        "urls_by_domain", "b.example/2\na.example\nb.example/1\nb.example/2\n", dedupe=True, split_size=12
    )
    assert export_bytes(published, "hadoop") == b"a.example\na.example\n\nb.example\nb.example/2\nb.example/1\n\n"
    assert to_rows(published.table("domains")) == [("a.example", 1), ("b.example", 2)]


def generate_urls(seed):
    rng = random.Random(seed)
    prefixes = ["http://", "https://", "HTTP://", "ftp://", "", "http://u@", "https://www."]
    hosts, suffixes = (
        ["a.example", "b.example", "B.example", "é.example"],
        ["", "/", "/1", "?ÿ", ":81/", "/" + "x" * 40],
    )
    url_parts = [(rng.choice(prefixes), rng.choice(hosts), rng.choice(suffixes)) for _ in range(600)]
    return [
        ("www." * prefix.endswith(".") + host.lower().encode("idna").decode(), prefix + host + suffix)
        for prefix, host, suffix in url_parts
    ]


@pytest.mark.parametrize("dedupe", [False, True])
@pytest.mark.parametrize("force_collisions", [False, True])
def test_urls_round_trip_and_dedupe_handles_hash_collisions(dedupe, force_collisions, monkeypatch):
    if force_collisions:
        monkeypatch.setattr(duplicates, "hash_strings", lambda strings: np.zeros(len(strings), np.uint64))
    input_rows = generate_urls(0)
    expected = sorted(dict.fromkeys(input_rows) if dedupe else input_rows, key=lambda row: row[0])
    published = run_job(
        "urls_by_domain", "\n".join(url for _, url in input_rows), dedupe=dedupe, split_size="2KB", partitions=2
    )
    assert to_rows(published.table()) == expected
    assert dict(to_rows(published.table("domains"))) == Counter(domain for domain, _ in expected)


def test_diff_counts_each_duplicate_url():
    inputs = [generate_urls(seed) for seed in (0, 1)]
    old, new = (run_job("urls_by_domain", "\n".join(url for _, url in input_rows)) for input_rows in inputs)
    old_counts, new_counts = map(Counter, inputs)
    expected = [(*row, "removed") for row in (old_counts - new_counts).elements()]
    expected += [(*row, "added") for row in (new_counts - old_counts).elements()]
    assert to_rows(old.diff(new)) == sorted(expected)


def test_diff_error_names_corrupt_file():
    old, new = (run_job("urls_by_domain", f"http://a.example/{page}") for page in ("first", "second"))
    (file,) = map(Path, new.list_files())
    file.chmod(0o644)
    file.write_bytes(file.read_bytes().replace(b"second", b"sicond"))
    with pytest.raises(mapfold.MapfoldError, match=f"{file} is missing or corrupt"):
        old.diff(new)


def test_long_prefix_encoded_urls_are_read_in_bounded_batches(monkeypatch):
    published = run_job("urls_by_domain", "".join(f"http://a.example/{'p' * 900}{n}\n" for n in range(2000)))
    monkeypatch.setattr(merge, "BUFFER_SIZE", 100_000)
    sizes = [batch.nbytes for batch in published.stream.table()]
    assert max(sizes) < 110_000 < sum(sizes)


def test_single_domain_streams_in_input_order():
    urls = [f"http://a.example/{n * 7919 % 300_000}" for n in range(300_000)]
    published = run_job("urls_by_domain", "\n".join(urls), split_size="1MB", memory="8MB")
    assert export_bytes(published, "hadoop").decode() == "\n".join(["a.example", *urls, "\n"])
    assert published.lookup("A.Example")["url"].to_pylist() == urls
