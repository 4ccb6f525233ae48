"""Recognizes file formats by their first bytes."""

import json
import re

from mapfold.inputs.head import Head

COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ\0",
}
BINARY_SIGNATURES = {
    "parquet": rb"PAR1[\0-\x08\x15]",
    "npy": rb"\x93NUMPY",
    "an Office workbook": rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0",
    "a ZIP archive": rb"PK(\x03\x04|\x05\x06)",
    "a tar archive": rb".{257}ustar(\0|  \0)",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "compressed with LZ4 or Snappy": rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY",
    "a PNG, JPEG or GIF image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a.{0,20}\0",
    "geotiff": rb"II[*+]\0|MM\0[*+]",
    "a PDF document": rb"%PDF-\d",
    "a GeoPackage": rb"SQLite format 3\0.{52}GP(KG|1[01])",
    "a SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK.\0",
    "a Shapefile": rb"\0\0\x27\x0a",
    "Arrow IPC": rb"ARROW1\0|\xff\xff\xff\xff",
    "a Roaring bitmap": rb":0\0\0",
    "Avro": rb"Obj\x01",
    "ORC": rb"ORC.{0,20}\0",
    "a Hadoop SequenceFile": rb"SEQ[\x04-\x06]",
    "HDF5 or NetCDF": rb"\x89HDF|CDF[\x01\x02\x05]",
    "a Python pickle": rb"\x80[\x04\x05]\x95",
}
TEXT_SIGNATURES = {
    "Matrix Market": r"(?i)%%?MatrixMarket",
    "HTML": r"(?i)\s*<(!doctype html|html[\s>])",
    "XML": r"""\s*<(\?xml|!DOCTYPE|!--|[\w:.-]+\s+[\w:.-]+=["']|"""
    r"""[\w:.-]+>[\s\S]{0,2000}?<([\w:.-]+)[^<>]*>[^<\n]+</\2>)""",
    "RTF": r"\{\\rtf",
    "WARC": r"WARC/\d",
    "a Git LFS pointer": r"version https://git-lfs\.",
    "a Pajek network": r"(?i)(%.*\s+)*\*(vertices|network)\s",
    "GML": r"((Creator|Version) .*\s+)*graph\s*\[",
    "Graphviz DOT": r'(strict\s+)?(di)?graph(\s+("[^"]*"|\w+))?\s*\{(?!\})',
    "DIMACS": r"(c( .*)?\r?\n)*p (edge|sp|col|max) \d+ \d+",
    "a GRASS ASCII grid": r"(?i)((proj|zone):.*\s+)*north:\s",
    "a Surfer grid": r"DSAA\s+\d+\s+\d+\s",
    "a Netpbm image": r"P[123]\r?\n(#.*\s+)*\d+ +\d+\s",
    "ARFF": r"(?i)(%.*\s+)*@relation\s",
    "a SQL dump": r"--\s+(--\s+)?(MySQL|MariaDB|PostgreSQL)\b.* dump|PRAGMA foreign_keys=|(CREATE TABLE|INSERT INTO) ",
}
TEXT_SUFFIXES = {".json": "JSON", ".geojson": "GeoJSON", ".xml": "XML", ".yaml": "YAML", ".yml": "YAML"}
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")


def match_signature(signatures: dict[str, bytes], content: bytes) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, content, re.DOTALL)), None)


def detect_text_format(head: Head) -> str | None:
    """Return `jsonl`, the name of a structured format, or None for delimited or plain text."""
    lines, suffix = head.nonblank_lines, head.file.suffix
    first_value, text = _parse_json(lines[0]) if lines else None, "".join(lines)[:4000]
    if _is_geojson(first_value, text):
        return "GeoJSON"
    if suffix in JSON_LINES_SUFFIXES or (suffix == ".json" and not lines):
        return "jsonl"
    if isinstance(first_value, dict):
        return "jsonl"
    if isinstance(first_value, list) or re.match(r'\s*(\{\s*"[^"]*"\s*:|\[\s*(["{\[]|\n))', text):
        return TEXT_SUFFIXES.get(suffix, "JSON")
    return next(
        (name for name, pattern in TEXT_SIGNATURES.items() if re.match(pattern, text)), TEXT_SUFFIXES.get(suffix)
    )


def _is_geojson(first_value: object, text: str) -> bool:
    if isinstance(first_value, dict):  # a row of a table may have the type Feature too
        is_feature = first_value.get("type") == "Feature" and "geometry" in first_value
        return is_feature or first_value.get("type") == "FeatureCollection"
    return bool(
        re.match(r'(?s)\s*\{.*("type"\s*:\s*"Feature(Collection)?"|"features"\s*:\s*\[\s*\{\s*"(geometry|bbox)")', text)
    )


def _parse_json(text: str) -> object:
    try:
        return json.loads(text, strict=False)
    except ValueError, RecursionError:
        return None
