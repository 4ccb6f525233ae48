"""The object that `mapfold.open` and `mapfold.run` return."""

from pathlib import Path

from mapfold.catalog.version import Version
from mapfold.common.urls import PathLike
from mapfold.config.registry import get_job
from mapfold.formats.output_file import write_output_file
from mapfold.query.version_reader import VersionReader
from mapfold.storage.home import Home


class Published(VersionReader):
    def __init__(self, version: Version, home: Home) -> None:
        super().__init__(version, home, get_job)

    def report(self, output: PathLike) -> None:
        """Write a self-contained HTML page."""
        from mapfold.report.comparison import load_previous_version
        from mapfold.report.page import render_report

        write_output_file([render_report(self, load_previous_version(self.version)).encode()], Path(output), self.home)
