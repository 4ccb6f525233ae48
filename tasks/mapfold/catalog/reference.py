"""The names of versions: `NAME`, `NAME@N`, `NAME@DATE`, `NAME@FIRST..LAST`, or a version id."""

from typing import NamedTuple, Self

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.retention import VERSION_DIRECTORY_PATTERN
from mapfold.catalog.version import Version
from mapfold.common.dates import RANGE_SEPARATOR, parse_date
from mapfold.common.errors import BadCall, MapfoldError
from mapfold.common.threads import map_parallel_if
from mapfold.common.urls import is_url
from mapfold.spec.params import DATASET_PREFIX
from mapfold.storage.home import Home

MANIFEST_THREAD_COUNT = 16


class Reference(NamedTuple):
    name: str
    selector: str
    """The text after `@`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        name, separator, selector = text.partition("@")
        reference = cls(name, selector)
        if separator and not (selector.isdecimal() or VERSION_DIRECTORY_PATTERN.fullmatch(selector)):
            try:
                for date in filter(None, selector.split(RANGE_SEPARATOR, 1)) if reference.is_range else [selector]:
                    parse_date(date)
            except BadCall:
                raise BadCall(
                    f"{text!r} is not a valid reference. Write DATASET, DATASET@3, DATASET@2026-08-20 or "
                    "DATASET@2026-08-01..2026-08-20."
                ) from None
        return reference

    @property
    def is_range(self) -> bool:
        return RANGE_SEPARATOR in self.selector

    def includes_date(self, date: str) -> bool:
        first, _, last = self.selector.partition(RANGE_SEPARATOR)
        return (first or date) <= date <= (last or date) if self.is_range else date == self.selector


class VersionRange(NamedTuple):
    versions: list[Version]
    template: Version
    """A version that gives the job and the schema, even if `versions` is empty."""
    is_range: bool


def parse_dataset_location(location: str) -> tuple[str, str]:
    """Return the reference and the table of `dataset:REFERENCE[/TABLE]`."""
    reference, _, table = location.removeprefix(DATASET_PREFIX).partition("/")
    return reference, table or "result"


def open_version(home: Home, text: str) -> Version:
    name, selector = reference = Reference.parse(text)
    dataset = Dataset.from_name(home, name)
    if reference.is_range:
        raise BadCall(
            f"{text} is a range, and one version is required. A range can be used in `combine` and as a source."
        )
    if not selector or selector.isdecimal():
        return dataset.load_version(int(selector) if selector else None)
    if not VERSION_DIRECTORY_PATTERN.fullmatch(selector):
        return dataset.load_current_version(selector)
    state = dataset.read_published_state()
    if event := next((event for event in state.versions.values() if event["folder"] == selector), None):
        return dataset.load_event_version(event)
    cause = (
        "has been pruned" if selector in state.pruned_directories else "is unknown; the dataset may have been rebuilt"
    )
    raise MapfoldError(f"The version {text} {cause}. To load everything again, pass an empty `since` to `diff`.")


def open_versions(home: Home, text: str) -> VersionRange:
    """Open one version, or the current version of each date in a range."""
    if not (reference := Reference.parse(text)).is_range:
        return VersionRange([version := open_version(home, text)], version, is_range=False)
    dataset = Dataset.from_name(home, reference.name)
    state = dataset.read_published_state()
    if not state.list_dates():
        raise MapfoldError(f"{text} is a range of dates, and {dataset.name} has no dates. Run its job with `date`.")
    events = [
        state.versions[state.get_lineage(date).current_version]
        for date in state.list_dates()
        if reference.includes_date(date)
    ]
    versions = map_parallel_if(
        dataset.load_event_version, events, MANIFEST_THREAD_COUNT, lambda event: is_url(home.store)
    )
    return VersionRange(versions, versions[-1] if versions else dataset.load_version(), is_range=True)
