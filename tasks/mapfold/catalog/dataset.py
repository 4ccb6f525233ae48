"""A dataset: its versions and their log.

datasets/NAME/log/, head.json    see `Log`
datasets/NAME/v1-RANDOM/         a version
datasets/NAME/latest             a link to the current version, which any reader repairs
datasets/NAME/segments/          in an object store, the files that versions share
datasets/NAME/suspect/           a marker for each file that `verify` has found corrupt
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import xxhash

from mapfold.catalog.log import Log
from mapfold.catalog.log_state import Event, LogState
from mapfold.catalog.manifest import MANIFEST_NAME, FileEntry
from mapfold.catalog.version import EXTERNAL_PREFIX, Version, resolve_file_name
from mapfold.common.errors import BadCall, CorruptFile, MapfoldError
from mapfold.common.threads import map_requests
from mapfold.spec.params import DATASET_NAME_PATTERN
from mapfold.storage import get_storage
from mapfold.storage.home import Home
from mapfold.storage.json_files import encode_json
from mapfold.storage.protocol import generate_unique_name

PENDING_MARKER = ".pending"
"""Is in a version's directory until its commit. Only such a directory, or a pruned one, is ever deleted."""


class Dataset:
    def __init__(self, directory: Path) -> None:
        self.directory, self.name = directory, directory.name
        self.suspect_directory = directory / "suspect"
        self.log, self.storage = Log(directory), get_storage(directory)

    @classmethod
    def from_name(cls, home: Home, name: str) -> Self:
        if not DATASET_NAME_PATTERN.fullmatch(name):
            raise BadCall(f"{name!r} is not a valid dataset name: use letters, digits, _ and -.")
        return cls(home.datasets / name)

    def read_published_state(self) -> LogState:
        state = self.log.read_state()
        if not state.versions:
            raise self._build_missing_error()
        return state

    def load_version(self, version_number: int | None = None) -> Version:
        """Load a version, by default the current one of the latest date."""
        event = self._repair_latest_link()
        if version_number not in (None, event["version"]):
            event = self._get_event(self.log.read_state(), version_number)
        return self.load_event_version(event)

    def load_current_version(self, date: str | None) -> Version:
        state = self.read_published_state()
        if (event := state.get_current_event(date)) is None:
            dates = state.list_dates()
            known_dates = f"Its {len(dates):,} dates are from {dates[0]} to {dates[-1]}" if dates else "It has no dates"
            raise MapfoldError(
                f"{self.name} has no version for {date}. {known_dates}; see `mapfold versions {self.name}`."
            )
        return self.load_version(event["version"])

    def load_event_version(self, event: Event) -> Version:
        return Version.load(self.directory / event["folder"], event["manifest_checksum"])

    def log_start(self, before_append: Callable[[LogState], None] = lambda state: None) -> LogState:
        """Log that a run has pinned its inputs. Return the state, whose `event_count` orders the run among others.

        No event comes between the state that `before_append` last saw and this one.
        """
        while True:
            before_append(state := self.log.read_state())
            if self.log.append(state, event := {"event": "start"}):
                state.apply(event)
                return state

    def log_confirmation(self, version: Version, start_event: int) -> bool:
        """Log that `version` has a run's inputs, so that a run that started earlier cannot become current.

        Return False if another version has become the one with the latest inputs.
        """
        date = version.manifest.date
        while (state := self.log.read_state()).get_lineage(date).latest_input_version == version.manifest.version:
            if self.log.append(state, {"event": "confirm", "date": date, "start_event": start_event}):
                return True
        return False

    def commit(self, staged: Version, run_name: str, check_state: Callable[[LogState], None], **fields: Any) -> Version:
        """Make `staged`, whose files are sealed, the next version. Repeated calls for one `run_name` commit once.

        `fields` are added to the publish event.
        """
        version: Version | None = None
        while (version_number := (state := self.log.read_state()).find_version_of_run(run_name)) is None:
            check_state(state)
            if version is None or version.manifest.version <= state.newest_version:
                if version:
                    self.storage.remove(version.directory)
                try:
                    version, manifest_checksum = self._create_version_directory(staged, state.newest_version + 1)
                except FileNotFoundError:
                    if self.log.read_state().newest_version == state.newest_version:
                        raise
                    continue  # another run has taken the version number and removed this directory
            event = {
                "event": "publish",
                "version": version.manifest.version,
                "folder": version.directory.name,
                "manifest_checksum": manifest_checksum,
                "run": run_name,
                "date": staged.manifest.date,
                "job": staged.manifest.job,
                "created": staged.manifest.created,
                "rows": staged.get_row_count(),
                "run_id": staged.manifest.run,
            }
            if self.log.append(state, event | fields):
                with suppress(OSError):  # the version is committed regardless
                    self.storage.remove(version.directory / PENDING_MARKER)
                self._repair_latest_link()
                return version
        return self.load_version(version_number)

    def is_current(self, version: Version) -> bool:
        return self.log.read_state().get_lineage(version.manifest.date).current_version == version.manifest.version

    def rollback(self, version_number: int) -> Version:
        while True:
            state, version = self.log.read_state(), self.load_version(version_number)
            if errors := self.verify_versions([version_number]):
                raise MapfoldError(f"{version.label} is corrupt, so it cannot become current: {errors[0]}.")
            if self.log.append(state, {"event": "rollback", "version": version_number}):
                self._repair_latest_link()
                return version

    def verify_versions(self, version_numbers: Iterable[int]) -> list[str]:
        """Return an error message for each missing or corrupt file. A file that versions share is read once."""
        state, errors, results = self.read_published_state(), [], dict[object, bool]()
        for version_number in version_numbers:
            try:
                version = self.load_event_version(self._get_event(state, version_number))
            except CorruptFile as error:
                errors.append(f"{error.path} is missing or does not match its checksum")
                continue
            for file in map(version.get_file, version.manifest.files):
                try:
                    identity = (self.storage.get_status(file.path), file.entry.checksum)
                    if not results.get(identity):
                        file.verify()
                    results[identity] = True
                except FileNotFoundError:
                    errors.append(f"{file.path} is missing")
                except CorruptFile:
                    errors.append(f"{file.path} does not match its checksum")
                    with suppress(OSError):  # a reader may lack write permission
                        marker_path = self.storage.make_directory(self.suspect_directory) / file.entry.checksum
                        self.storage.replace_file(marker_path, b"")
            errors += (f"{path} is not in the manifest" for path in version.list_unexpected_files())
        return errors

    def _get_event(self, state: LogState, version_number: int | None) -> Event:
        if version_number not in state.versions:
            cause = (
                "it has been pruned" if 0 < (version_number or 0) <= state.newest_version else "it was never published"
            )
            raise MapfoldError(
                f"{self.name} has no version {version_number}: {cause}. See `mapfold versions {self.name}`."
            )
        return state.versions[version_number]

    def _build_missing_error(self) -> MapfoldError:
        return MapfoldError(f"There is no dataset {self.name!r} in {self.directory.parent}. See `mapfold datasets`.")

    def _create_version_directory(self, staged: Version, version_number: int) -> tuple[Version, str]:
        """Return the new version and the checksum of its manifest."""
        directory = self.storage.make_directory(self.directory / f"v{version_number}-{generate_unique_name()}")

        def add_file(name: str) -> FileEntry:
            file, target = staged.get_file(name), resolve_file_name(directory, name)
            if file.path == target:
                return file.entry
            self.storage.link_or_copy_file(file.path, target)
            return file.entry.model_copy(update={"mtime_ns": self.storage.get_status(target).mtime_ns})

        try:
            self.storage.replace_file(directory / PENDING_MARKER, b"")
            names = staged.manifest.files
            entries = dict(zip(names, map_requests(add_file, names, directory), strict=True))
            for parent in {(directory / name).parent for name in entries if not name.startswith(EXTERNAL_PREFIX)}:
                self.storage.sync(parent)
            manifest = staged.manifest.model_copy(update={"version": version_number, "files": entries})
            content = encode_json(manifest.to_json())
            self.storage.create_exclusive(directory / MANIFEST_NAME, content, durable=True)
            self.storage.sync(self.directory)
            return Version(directory, manifest), xxhash.xxh3_128_hexdigest(content)
        except BaseException:
            self.storage.remove(directory)
            raise

    def _repair_latest_link(self) -> Event:
        """Point `latest` at the current version, and return that version's event."""
        link = self.directory / "latest"
        while True:
            event, event_count = self.log.read_current_event()
            if event is None:
                raise self._build_missing_error()
            if self.storage.read_symlink(link) == event["folder"]:
                return event
            with suppress(OSError):  # a reader may lack write permission
                self.storage.replace_symlink(link, event["folder"])
            if not self.log.has_event(event_count + 1):
                return event


def list_current_events(home: Home) -> dict[str, Event]:
    """Return the publish event of each dataset's current version, by dataset name."""
    names = filter(DATASET_NAME_PATTERN.fullmatch, home.storage.list_names(home.datasets))
    events = {name: Dataset(home.datasets / name).log.read_current_event()[0] for name in names}
    return {name: event for name, event in events.items() if event}
