"""Restricts the paths that a run may read."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from mapfold.common.errors import BadInput


class PathPolicy(NamedTuple):
    allowed_roots: Sequence[str] | None = None
    """Resolved paths. None allows any."""
    denied_roots: Sequence[str] = ()

    def check(self, location: str, resolved_path: str) -> None:
        is_denied = self.denied_roots and is_under(resolved_path, self.denied_roots)
        if is_denied or (self.allowed_roots is not None and not is_under(resolved_path, self.allowed_roots)):
            raise BadInput(
                f"{location} resolves outside the directories that a triggered run may read. "
                "Move the files to the inbox, or add their directory to `input_roots` in mapfold.toml."
            )


def is_under(path: str, directories: Sequence[str]) -> bool:
    return os.path.join(path, "").startswith(tuple(os.path.join(directory, "") for directory in directories))
