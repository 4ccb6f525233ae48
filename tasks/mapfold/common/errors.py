"""Errors that a retry cannot fix. Each message gives the location, the cause and the remedy."""

import re

SECRET_PARAMETERS = (
    r"(?:[\w-]*(?:token|secret|password|passwd|signature|credential|(?:api|access|auth|private|secret)[_-]?key(?:id)?)"
    r"|key|pwd|sig)"
)
CREDENTIALS_PATTERN = re.compile(rf"(?i)(?<=://)[^/\s:@]*:(?!\d+/)\S*(?=@)|([?&]{SECRET_PARAMETERS}=)[^\s&'\"]+")
"""Matches a password before a host, and a secret in a query."""

TOKEN_PATTERN = re.compile(r"(?i)(\bhttps?://)[^/\s@?#]+(?=@)")
"""In HTTP, a user name alone is usually a token. In other schemes it may be a container's name."""


def mask_credentials(text: str) -> str:
    return TOKEN_PATTERN.sub(r"\1***", CREDENTIALS_PATTERN.sub(r"\1***", text))


def escape_control_characters(text: str, preserved: str = "") -> str:
    """Escape control characters, so that data cannot inject terminal escape sequences."""
    return re.sub(
        r"[\0-\x1f\x7f-\x9f]", lambda match: match[0] if match[0] in preserved else repr(match[0])[1:-1], text
    )


class MapfoldError(Exception):
    """Printed without a traceback and never retried."""

    def __init__(self, message: str) -> None:
        super().__init__(escape_control_characters(mask_credentials(message), preserved="\n"))


class BadCall(MapfoldError):
    """An invalid parameter, name or format."""


class BadInput(MapfoldError):
    """An error in the input files."""


class NoInput(BadInput):
    """An input that matches no file."""


class CorruptFile(MapfoldError):
    """A stored file or a work file that is missing or does not match its checksum."""

    def __init__(self, path: object, remedy: str = "") -> None:
        remedy = remedy or "Restore it from a backup, or run the job that wrote it again with `force`."
        super().__init__(f"{path} is missing or corrupt. {remedy}")
        self.path = path


class CheckFailed(MapfoldError):
    """A result that must not be published."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Nothing is published, and the current version is unchanged.")
