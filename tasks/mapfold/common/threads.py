"""Parallelism within one process. The kernels, Arrow and DuckDB all release the GIL."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from mapfold.common.urls import is_url

REQUEST_THREAD_COUNT = 10
"""For requests to an object store, which mostly wait. It is the size of botocore's connection pool."""


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, buffer_per_worker: int = 4
) -> Iterator[Result]:
    """Yield results in the order of `items`, so that the error raised is always that of the first failing item."""
    with ThreadPoolExecutor(workers, thread_name_prefix="mapfold") as pool:
        yield from pool.map(function, items, buffersize=buffer_per_worker * workers)


def map_parallel_if[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], workers: int, is_expensive: Callable[[Item], bool]
) -> list[Result]:
    """Use threads only for expensive items: threads that make many short system calls contend for the GIL."""
    indices = [index for index, item in enumerate(items) if is_expensive(item)]
    results = dict(zip(indices, map_parallel(lambda index: function(items[index]), indices, workers), strict=True))
    return [results[index] if index in results else function(item) for index, item in enumerate(items)]


def map_requests[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], location: Path
) -> list[Result]:
    """Call a function that makes requests to the storage of `location`: concurrently, if that is remote."""
    return list(map_parallel(function, items, REQUEST_THREAD_COUNT) if is_url(location) else map(function, items))


class MemoCache:
    """A thread-safe cache that computes each value once."""

    def __init__(self) -> None:
        self._values: dict[object, Any] = {}
        self._lock = threading.RLock()

    def get[Value](self, key: object, compute: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._values:
                self._values[key] = compute()
            return cast(Value, self._values[key])
