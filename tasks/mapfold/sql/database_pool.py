"""Reuses connections, since opening one takes as long as a small split or partition."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mapfold.sql.database import Database, open_database


class DatabasePool:
    """Its connections are closed by `close`, or else when it is collected."""

    def __init__(self, memory: int, threads: int = 1, spill_directory: Path | None = None) -> None:
        self._options, self._stacks = (memory, threads, spill_directory), list[ExitStack]()
        weakref.finalize(self, _close_all, self._stacks)
        self._idle: list[tuple[Database, ExitStack]] = []

    def close(self) -> None:
        _close_all(self._stacks)

    @contextmanager
    def acquire(self) -> Iterator[Database]:
        """Yield a connection for this thread alone. After an error it is closed, which also translates the error."""
        try:
            database, stack = self._idle.pop()
        except IndexError:
            database = (stack := ExitStack()).enter_context(open_database(*self._options))
            self._stacks.append(stack)
        try:
            yield database
        except BaseException as error:
            stack.__exit__(type(error), error, error.__traceback__)
            raise
        self._idle.append((database, stack))


def _close_all(stacks: list[ExitStack]) -> None:
    for stack in stacks:
        stack.close()
