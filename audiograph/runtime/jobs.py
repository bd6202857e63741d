"""Ordered work with bounded memory: on threads, on local processes or on a Ray cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, TypeVar

from audiograph.runtime.errors import AudioError, InputError, require_extra

RETRIES_AFTER_A_CRASH = 3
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


def run_jobs(
    function: Callable[[Item], Result], jobs: Sequence[Item], workers: int, cluster: str | None = None
) -> Iterator[Result]:
    """Yield each job's result, in the jobs' order."""
    if not jobs:
        return
    if cluster:
        with ray_executor(cluster) as pool:
            yield from map_ahead(pool, function, jobs, ahead=256)
    elif min(workers, len(jobs)) == 1:
        yield from map(function, jobs)
    else:
        with local_executor(min(workers, len(jobs))) as pool:
            yield from pool.map(function, jobs)


@contextmanager
def local_executor(workers: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), follow_parent) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise InputError("a worker was killed (out of memory?); run again to resume") from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def follow_parent() -> None:
    """Die with the parent, so that no orphan writes into a run that is being resumed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def ray_executor(address: str) -> Iterator[Any]:
    require_extra("ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level="error", log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at cluster={address}: {error}") from None
    gpus = 1 if ray.cluster_resources().get("GPU") else 0

    @ray.remote(max_retries=RETRIES_AFTER_A_CRASH, num_gpus=gpus)
    def call(function: Callable[[Item], Result], job: Item) -> Result:
        return function(job)

    try:
        yield SimpleNamespace(submit=lambda function, job: call.remote(function, job).future())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise InputError(f"the Ray cluster failed ({type(error).__name__}); run again to resume") from None
    finally:
        ray.shutdown()
