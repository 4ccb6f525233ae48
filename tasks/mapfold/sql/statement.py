"""A SELECT statement loaded from a file."""

import re
from pathlib import Path
from typing import NamedTuple, Self


class Statement(NamedTuple):
    text: str
    file_name: str

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(re.sub(r";(\s|--[^\n']*)*+\Z", "", path.read_text(encoding="utf-8-sig")).strip(), path.name)

    @property
    def identifiers(self) -> set[str]:
        """A superset of the tables and columns that the statement names."""
        return set(re.findall(r"\w+", re.sub(r"--.*", "", self.text)))
