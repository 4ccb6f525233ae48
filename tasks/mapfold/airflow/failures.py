"""How a task fails: at once and with its cause on a `MapfoldError`, and otherwise after retries."""

import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from airflow.sdk import Context, RetryDecision, RetryPolicy, get_current_context

from mapfold.common.errors import MapfoldError

MAX_REASON_LENGTH = 500
MAX_NOTE_LENGTH = 900
LOG_LINE_WIDTH = 100


class FailFastPolicy(RetryPolicy):
    """Unlike `AirflowFailException`, a policy stores a reason, which the task's page shows."""

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        if isinstance(exception, MapfoldError):
            return RetryDecision.fail(reason=_shorten(str(exception), MAX_REASON_LENGTH))
        return RetryDecision.default()


@contextmanager
def report_failure(writes_note: bool) -> Iterator[None]:
    try:
        yield
    except MapfoldError as error:
        if sys.argv[1:3] == ["dags", "test"]:  # Airflow's traceback would obscure the message
            sys.tracebacklimit = 0
        else:
            structlog.get_config()["processors"].insert(0, _drop_traceback)
            for line in str(error).splitlines():
                print(textwrap.fill(line, LOG_LINE_WIDTH, break_long_words=False, break_on_hyphens=False))
        if writes_note:
            write_note("**Failed.**", str(error))
        raise


def write_note(heading: str, text: str) -> None:
    """Set the run's note, of which the run's page shows the first line. `text` is escaped, since a note is Markdown."""
    escaped_text = re.sub(r"[][\\`*_<>!&~|$#]", r"\\\g<0>", text.replace("`", "")).replace("\n", "  \n")
    get_current_context()["ti"].update_dagrun_note(
        f"{heading} {_shorten(escaped_text, MAX_NOTE_LENGTH - len(heading))}"
    )


def _drop_traceback(logger: Any, method_name: str, event: dict[str, Any]) -> dict[str, Any]:
    """Airflow logs the traceback of every failure, which would bury the message that is printed before it."""
    if isinstance(sys.exception(), MapfoldError):
        event.pop("exc_info", None)
    return event


def _shorten(text: str, max_length: int) -> str:
    """Keep both ends: a message starts with the location, and ends with the remedy."""
    return text if len(text) <= max_length else f"{text[: max_length // 2 - 3]} ... {text[3 - max_length // 2 :]}"
