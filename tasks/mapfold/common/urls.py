"""Distinguishes URLs from local paths."""

import os
import re
from pathlib import PurePath

SCHEME_PATTERN = re.compile(r"[a-zA-Z][\w+.-]*://")


def is_url(location: str | PurePath) -> bool:
    text = str(location)
    return "://" in text and bool(SCHEME_PATTERN.match(text))


type PathLike = str | os.PathLike[str]
