"""The Asset of each dataset, and its events."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, Context


def build_asset(dataset: str) -> Asset:
    """Airflow accepts only ASCII in the URI, and on MySQL in the name too."""
    return Asset(name=quote(dataset), uri=f"mapfold://datasets/{quote(dataset)}", group="mapfold")


def build_outlets(owner: str, dataset: str | None) -> list[Asset | AssetAlias]:
    """Return the alias, through which a task can emit any events, and the Asset of its usual dataset."""
    return [AssetAlias(f"{quote(owner)} datasets"), *([build_asset(dataset)] if dataset else [])]


def emit_events(context: Context, outlets: Sequence[Any], extras: Sequence[dict[str, Any]]) -> None:
    """Emit one event for each of `extras`. A declared Asset always gets one, so it is otherwise withdrawn."""
    alias, *declared_assets = outlets
    if [build_asset(extra["dataset"]) for extra in extras] == declared_assets != []:
        context["outlet_events"][declared_assets[0]].extra = extras[0]
        return
    context["ti"].task.outlets = [alias]
    for extra in extras:
        context["outlet_events"][alias].add(build_asset(extra["dataset"]), extra=extra)
