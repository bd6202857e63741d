"""Ordered work on threads, with bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain, islice
from typing import TypeVar

from audiograph.runtime.errors import AudioError

Item = TypeVar("Item")
Result = TypeVar("Result")
STREAMS_PER_TASK, ITEMS_AHEAD = 4, 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `pool.map`, but holding at most `ahead` results that nobody has asked for yet."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    return iter(lambda: list(islice(items, size)), [])


def read_ahead(
    pool: Executor, streams: Iterable[Iterator[Item]], workers: int
) -> Iterator[Iterator[Item | AudioError]]:
    """Begin each stream on the pool, which is all of a short one; the rest of a long one is read as it is asked for.

    A broken recording's stream ends with its error.
    """

    def guarded(stream: Iterator[Item]) -> Iterator[Item | AudioError]:
        try:
            yield from stream
        except AudioError as error:
            yield error.with_traceback(None)

    def begin(task: list[Iterator[Item]]) -> list[Iterator[Item | AudioError]]:
        return [chain(list(islice(stream, ITEMS_AHEAD)), stream) for stream in map(guarded, task)]

    return chain.from_iterable(map_ahead(pool, begin, batched(streams, STREAMS_PER_TASK), 2 * workers))
