"""A dataset's append-only log. Each event is a file that is created only if it is absent.

Two derived files make reads independent of the log's length. Either may lag, and is ignored if it is corrupt:

log/checkpoint.json    the state after some event
head.json              the event count and the current version; it also reveals lost events
"""

import re
import time
from contextlib import suppress
from pathlib import Path

from mapfold.catalog.log_state import Event, LogState
from mapfold.catalog.manifest import FORMAT_VERSION
from mapfold.common.errors import CorruptFile, MapfoldError
from mapfold.storage import get_storage
from mapfold.storage.json_files import create_record, encode_record, read_optional_record, read_record

CHECKPOINT_INTERVAL = 16


class Log:
    def __init__(self, dataset_directory: Path) -> None:
        self._dataset_directory, self._directory = dataset_directory, dataset_directory / "log"
        self._head_path, self._checkpoint_path = dataset_directory / "head.json", self._directory / "checkpoint.json"
        self._storage = get_storage(dataset_directory)
        self._state: LogState | None = None
        self._checkpoint_count = 0

    def read_current_event(self) -> tuple[Event | None, int]:
        """Return the publish event of the current version, and the event count."""
        head = read_optional_record(self._head_path)
        if head and not self.has_event(head["event_count"] + 1):
            return head["current"], head["event_count"]
        state = self.read_state()
        return state.current_event, state.event_count

    def read_state(self) -> LogState:
        if self._state is None:
            min_event_count, min_version = self._read_lower_bounds()
            checkpoint = read_optional_record(self._checkpoint_path)
            state = LogState.from_json(checkpoint) if checkpoint else LogState()
            self._checkpoint_count = state.event_count
            self._replay(state)
            if state.event_count < min_event_count or state.newest_version < min_version:
                raise self._build_corruption_error(state.event_count + 1)
            self._state = state
            return state.copy()
        self._replay(self._state)
        return self._state.copy()

    def has_event(self, event_number: int) -> bool:
        return self._storage.is_file(self._get_event_path(event_number))

    def append(self, state: LogState, event: Event) -> bool:
        """Append `event` after the events of `state`. Return False if another writer appended first."""
        if not state.event_count:
            self._storage.make_directory(self._directory)
            self._storage.sync(self._dataset_directory.parent)
            self._storage.sync(self._dataset_directory)
        event = {"format": FORMAT_VERSION, **event, "at": time.time()}
        if not create_record(self._get_event_path(state.event_count + 1), event, durable=True):
            return False
        self._state = state = state.copy()
        state.apply(event)
        with suppress(OSError):  # the event is committed regardless
            head = {"event_count": state.event_count, "current": state.current_event}
            self._storage.replace_file(self._head_path, encode_record(head))
            if state.event_count >= self._checkpoint_count + CHECKPOINT_INTERVAL:
                self._storage.replace_file(self._checkpoint_path, encode_record(state.to_json()))
                self._checkpoint_count = state.event_count
        return True

    def verify(self) -> list[str]:
        """Replay all events, including those that the checkpoint covers, and return an error message if one fails."""
        event_count, state = self.read_state().event_count, LogState()
        try:
            self._replay(state)
        except CorruptFile as error:
            return [f"{error.path} is corrupt"]
        return [f"{self._get_event_path(state.event_count + 1)} is missing"] * (state.event_count < event_count)

    def _replay(self, state: LogState) -> None:
        while True:
            try:
                event = read_record(self._get_event_path(state.event_count + 1), legacy_absent_key="format")
                if event.get("format", 1) > FORMAT_VERSION:
                    raise MapfoldError(f"{self._directory} was written by a newer mapfold. Upgrade mapfold to read it.")
                state.apply(event)
            except FileNotFoundError, NotADirectoryError:
                return
            except CorruptFile, ValueError, KeyError, TypeError:
                raise self._build_corruption_error(state.event_count + 1) from None

    def _read_lower_bounds(self) -> tuple[int, int]:
        """Return an event count and a version number that the log is known to have reached."""
        if head := read_optional_record(self._head_path):
            return head["event_count"], 0
        matches = (re.fullmatch(r"(\d+)\.json", name) for name in self._storage.list_names(self._directory))
        latest_match = re.match(r"v(\d+)-", self._storage.read_symlink(self._dataset_directory / "latest") or "")
        return max((int(match[1]) for match in matches if match), default=0), int(
            latest_match[1]
        ) if latest_match else 0

    def _get_event_path(self, event_number: int) -> Path:
        return self._directory / f"{event_number:06}.json"

    def _build_corruption_error(self, event_number: int) -> CorruptFile:
        remedy = f"Restore it from a backup, or move {self._dataset_directory} elsewhere and run the job again."
        return CorruptFile(self._get_event_path(event_number), remedy)
