"""The state of a dataset: the result of applying its log's events in order."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

type Event = dict[str, Any]

type Order = list[float]
"""When a run pinned its inputs: the number of its `start` event, then for format 1 the wall-clock time."""

PUBLISH_KEYS = {"folder", "manifest_checksum", "run", "job", "created", "rows", "run_id", "at"}
UNDATED = ""


class Lineage(NamedTuple):
    """The state of one date's versions, or of the undated ones. The version number 0 means none."""

    current_version: int = 0
    current_order: Order = []  # noqa: RUF012
    """A run that pinned its inputs before this has older data, and does not become current."""
    latest_input_version: int = 0
    """The version whose inputs were pinned last."""
    latest_input_order: Order = []  # noqa: RUF012

    @property
    def is_rolled_back(self) -> bool:
        return self.current_version != self.latest_input_version


@dataclass
class LogState:
    event_count: int = 0
    versions: dict[int, Event] = field(default_factory=dict)
    """The publish event of each version that has not been pruned."""
    pruned_directories: list[str] = field(default_factory=list)
    newest_version: int = 0
    lineages: dict[str, Lineage] = field(default_factory=dict)
    """By date."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        lineages = {date: Lineage(*values) for date, values in content["lineages"].items()}
        return replace(
            cls(**content), versions={event["version"]: event for event in content["versions"]}, lineages=lineages
        )

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"versions": list(self.versions.values())}

    def copy(self) -> Self:
        containers: dict[str, Any] = {
            name: value.copy() for name, value in vars(self).items() if not isinstance(value, int)
        }
        return replace(self, **containers)

    @property
    def current_event(self) -> Event | None:
        """That of the latest date."""
        return self.get_current_event(max(self.lineages, default=None))

    def get_lineage(self, date: str | None) -> Lineage:
        return self.lineages.get(date or UNDATED, Lineage())

    def get_current_event(self, date: str | None) -> Event | None:
        return self.versions.get(self.get_lineage(date).current_version)

    def get_base_version(self, date: str | None) -> int:
        """Return the version that a run for `date` compares its input with, and shares segments of."""
        latest_lineage = self.get_lineage(max(self.lineages, default=None))
        return self.get_lineage(date).latest_input_version or latest_lineage.latest_input_version

    def list_dates(self, first: str | None = None, last: str | None = None) -> list[str]:
        return sorted(date for date in self.lineages if date != UNDATED and (first or date) <= date <= (last or date))

    def find_version_of_run(self, run_name: str) -> int | None:
        return next((number for number, event in reversed(self.versions.items()) if event["run"] == run_name), None)

    def apply(self, event: Event) -> None:
        """Raise KeyError or ValueError if `event` is inconsistent with the state."""
        match event["event"]:
            case "start":
                pass
            case "prune":
                self.pruned_directories += [self.versions.pop(number)["folder"] for number in event["versions"]]
                self.lineages = {
                    date: lineage for date, lineage in self.lineages.items() if lineage.current_version in self.versions
                }
            case "rollback":
                order: Order = [self.event_count + 1, 0] if "format" in event else [0, event["at"]]
                lineage = self.get_lineage(date := self.versions[event["version"]].get("date"))
                self.lineages[date or UNDATED] = lineage._replace(
                    current_version=event["version"], current_order=max(order, lineage.current_order)
                )
            case "confirm":
                lineage, order = self.get_lineage(event["date"]), _get_order(event)
                self.lineages[event["date"] or UNDATED] = lineage._replace(
                    current_order=max(lineage.current_order, order),
                    latest_input_order=max(lineage.latest_input_order, order),
                )
            case "publish":
                self._apply_publish(event)
            case unknown:
                raise ValueError(f"unknown event {unknown!r}")
        self.event_count += 1

    def _apply_publish(self, event: Event) -> None:
        version_number, order, lineage = self.newest_version + 1, _get_order(event), self.get_lineage(event.get("date"))
        if event["version"] != version_number or not event.keys() >= PUBLISH_KEYS:
            raise ValueError(f"not the publish event of version {version_number}")
        self.newest_version, self.versions[version_number] = version_number, event
        if not lineage.current_version or (order >= lineage.current_order and not event.get("keeps_rollback")):
            lineage = lineage._replace(current_version=version_number, current_order=order)
        if order >= lineage.latest_input_order:
            lineage = lineage._replace(latest_input_version=version_number, latest_input_order=order)
        self.lineages[event.get("date") or UNDATED] = lineage


def _get_order(event: Event) -> Order:
    return [event["start_event"], 0] if "format" in event else [0, event["pinned_at"]]
