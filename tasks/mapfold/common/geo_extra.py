"""The libraries of the optional extra `geo`, which are imported only for the files that need them."""

import importlib
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from mapfold.common.errors import BadCall


def import_geo_module(name: str, subject: str) -> Any:
    """Import the module `name`. `subject` is the file or the format that needs it."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise _build_missing_error(name, subject) from None


def check_geo_module(name: str, subject: str) -> None:
    """Raise if the module `name` is not installed, without the cost of importing it."""
    with suppress(ImportError, ValueError):
        if find_spec(name):
            return
    raise _build_missing_error(name, subject)


def _build_missing_error(name: str, subject: str) -> BadCall:
    return BadCall(
        f"{subject} needs the package {name.partition('.')[0]}. "
        'Install the extra mapfold[geo]: run `pip install ".[geo]"` in the checkout.'
    )
