"""Ordered work with bounded memory: on threads, on local processes or on a Ray cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import chdir, contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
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
    function: Callable[[Item], Result],
    jobs: Sequence[Item],
    workers: int,
    cluster: str | None = None,
    device: str = "auto",
    threads: int = 1,
) -> Iterator[Result]:
    """Yield each job's result, in the jobs' order. On a cluster, each job reserves its `device` and `threads`."""
    if not jobs:
        return
    if cluster:
        with ray_executor(cluster, device, threads) as pool:
            yield from map_ahead(pool, function, jobs, ahead=256)
    elif min(workers, len(jobs)) == 1:
        yield from map(function, jobs)
    else:
        with local_executor(min(workers, len(jobs))) as pool:
            with interrupts_deferred():
                results = pool.map(function, jobs)  # starts the workers
            yield from results


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Ctrl-C takes effect after the block, and never in the processes that it starts, which inherit the mask."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if pressed:
        signal.raise_signal(signal.SIGINT)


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


def call_in_folder(folder: Path, function: Callable[[Item], Result], job: Item) -> Result:
    """Relative paths mean what they meant to the driver, on every node that has its working folder."""
    with chdir(folder) if folder.is_dir() else nullcontext():
        return function(job)


def ray_needs(nodes: Sequence[Mapping[str, float]], device: str, threads: int) -> dict[str, int]:
    """What a job reserves, given each node's resources. Ray would wait for ever for what no node has."""
    if ":" in device:
        raise InputError(f"device={device}: on a cluster Ray gives each job its GPU; use device=cuda")
    with_gpu = [node for node in nodes if node.get("GPU")]
    if device == "cuda" and not with_gpu:
        raise InputError("device=cuda, but the Ray cluster has no GPU")
    gpus = int(device != "cpu" and bool(with_gpu))
    cores = max((node.get("CPU", 0) for node in (with_gpu if gpus else nodes)), default=0)
    if 0 < cores < threads:  # with none, the cluster has yet to start its workers
        raise InputError(f"threads={threads}, but the Ray cluster's largest node has {cores:g} cores")
    # Unless max_calls says otherwise, Ray starts a new worker for every job that has a GPU.
    return {"num_cpus": threads, "num_gpus": gpus, "max_calls": 0}


@contextmanager
def ray_executor(address: str, device: str, threads: int) -> Iterator[Any]:
    require_extra("ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level="error", log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at cluster={address}: {error}") from None
    try:
        needs = ray_needs([node["Resources"] for node in ray.nodes() if node["Alive"]], device, threads)
        call = ray.remote(max_retries=RETRIES_AFTER_A_CRASH, **needs)(call_in_folder)
        yield SimpleNamespace(submit=lambda function, job: call.remote(Path.cwd(), function, job).future())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise InputError(f"the Ray cluster failed ({type(error).__name__}); run again to resume") from None
    finally:
        ray.shutdown()
