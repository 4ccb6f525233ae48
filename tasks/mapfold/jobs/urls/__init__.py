"""URLs grouped by their domain."""

from typing import Literal

from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    HadoopExports,
    SegmentedParams,
    TableParams,
    define_column_option,
    define_exports_option,
    option,
)


class UrlParams(SegmentedParams, TableParams):
    column: ColumnNames = define_column_option("URLs")
    group_by: Literal["host", "site"] = option(
        "host", "`host`: the WHATWG host. `site`: its registrable domain, from the public suffix list."
    )
    dedupe: bool = option(False, "Keep only the first occurrence of each URL.")
    exports: HadoopExports = define_exports_option()

    @property
    def is_segmented(self) -> bool:
        return not self.dedupe


JOB = Job(
    name="urls_by_domain",
    summary="The URLs of each domain.",
    details="Reads one URL per line, or a table. Publishes `result(domain, url)` and `domains(domain, urls)`.",
    params=UrlParams,
    package=__name__,
)
