"""Collects the contents of the report and of the other pages, and renders their templates."""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jinja2
import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import MapfoldError, mask_credentials
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.formats.summary import describe_layout, format_value
from mapfold.query.version_reader import VersionReader
from mapfold.report.comparison import compare_metrics, describe_row_changes, list_changed_inputs
from mapfold.report.finder import PAGE_SIZE, Finder
from mapfold.report.job_charts import list_charts
from mapfold.report.svg import render_svg
from mapfold.report.tables import DisplayTable
from mapfold.sql.statement import Statement

PREVIEW_ROW_COUNT = 20
MAX_COMPARED_ROW_COUNT = 2_000_000
"""In a page without a server, which cannot load the comparison later."""

type UrlBuilder = Callable[..., str]
"""Takes a route's name and its query parameters. `id`, the version id, defaults to that of the page."""

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("mapfold", "report"), autoescape=True)
_TEMPLATES.filters |= {"format_value": format_value, "describe_layout": describe_layout, "mask": mask_credentials}
_TEMPLATES.globals["page_size"] = PAGE_SIZE


def render_page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(**values)


def render_report(
    reader: VersionReader,
    previous: Version | None,
    build_url: UrlBuilder | None = None,
    query: Sequence[str] = (),
    page: int = 0,
    note: str | None = None,
) -> str:
    """With `build_url`, the charts and the row comparison load separately. Without it, the page is self-contained."""
    version, preview_table = reader.version, _choose_preview_table(reader.version)
    reasons_sql = Statement.read(SQL_DIRECTORY / "shared" / "reject_reasons.sql").text
    has_rejects = version.get_row_count("rejects") > 0
    return render_page(
        "report",
        note=note,
        url=build_url,
        version=version,
        manifest=version.manifest,
        summary=_describe_version(reader),
        figures=_list_figures(version),
        finder=Finder.run(reader, query, page) if build_url else None,
        page=page,
        formats=["csv", "jsonl", "parquet", *reader.exporter.job_formats],
        charts={
            name: build_url("chart", name=name) if build_url else _to_data_url(render_chart(version, name))
            for name in list_charts(version)
        },
        preview_table=preview_table,
        preview=preview_table and DisplayTable.from_arrow(reader.head(PREVIEW_ROW_COUNT, preview_table)),
        reasons=has_rejects and DisplayTable.from_arrow(reader.query(reasons_sql)[:PREVIEW_ROW_COUNT]),
        rejects=has_rejects and DisplayTable.from_arrow(reader.head(PREVIEW_ROW_COUNT, "rejects")),
        previous=previous,
        metrics=previous and compare_metrics(previous, version),
        changed_inputs=previous and list_changed_inputs(previous, version),
        row_changes=previous and not build_url and _describe_small_changes(reader, previous),
        max_listed_count=PREVIEW_ROW_COUNT,
    )


def render_rows(reader: VersionReader, build_url: UrlBuilder, table: str, page: int) -> str:
    """Render one page of a table."""
    batches, offset = [], page * PAGE_SIZE
    for batch in reader.stream.table(table):
        batches.append(batch.slice(min(offset, len(batch)), PAGE_SIZE))
        offset = max(0, offset - len(batch))
        if sum(map(len, batches)) >= PAGE_SIZE:
            break
        batches = batches[:1] + list(filter(len, batches[1:]))
    rows = DisplayTable.from_arrow(pa.concat_tables(batches)[:PAGE_SIZE])
    return render_page("rows", url=build_url, version=reader.version, table=table, rows=rows, page=page)


def render_chart(version: Version, name: str) -> bytes:
    if (chart := list_charts(version).get(name)) is None:
        raise MapfoldError(f"{version.label} has no chart {name!r}.")
    return render_svg(partial(chart, version))


def _to_data_url(svg: bytes) -> str:
    """A browser runs no script in an `img` element."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _describe_version(reader: VersionReader) -> str:
    if reader.job.name == "nearby_landmarks":
        return f"The landmarks within {reader.version.manifest.params['radius_m']:,.10g} m of each hotel."
    return reader.job.summary


def _choose_preview_table(version: Version) -> str | None:
    """A Bloom filter's rows mean nothing to a reader."""
    job = version.manifest.job
    has_only_counts = job == "nearby_landmarks" and version.manifest.params["counts_only"]
    return None if job == "bloom_filter" else "hotels" if has_only_counts else "result"


def _list_figures(version: Version) -> dict[str, Any]:
    manifest = version.manifest
    figures = {"rows": version.get_row_count()} if _choose_preview_table(version) == "result" else {}
    if manifest.job == "bloom_filter" and not manifest.combined:
        figures["keys read"] = manifest.counters.records_used
    return figures | manifest.stats | {"rejected": manifest.counters.records_rejected}


def _describe_small_changes(reader: VersionReader, previous: Version) -> str:
    if max(previous.get_row_count(), reader.version.get_row_count()) <= MAX_COMPARED_ROW_COUNT:
        return describe_row_changes(reader, previous)
    return f"`mapfold diff {previous.label} {reader.label}` lists the rows that differ."
