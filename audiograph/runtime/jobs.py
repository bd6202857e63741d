"""Independent jobs, on local processes or on a Ray cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from audiograph.runtime.errors import InputError, require_extra
from audiograph.runtime.threads import Item, Result, map_ahead

RETRIES_AFTER_A_CRASH = 3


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
def ray_executor(address: str) -> Iterator[Executor]:
    require_extra("ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level="error", log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at cluster={address}: {error}") from None
    gpus = 1 if ray.cluster_resources().get("GPU") else 0

    @ray.remote(max_retries=RETRIES_AFTER_A_CRASH, num_gpus=gpus)
    def call(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        return function(*args, **kwargs)

    class RayExecutor(Executor):
        def submit(self, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
            return call.remote(function, *args, **kwargs).future()

    try:
        yield RayExecutor()
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise InputError(f"the Ray cluster failed ({type(error).__name__}); run again to resume") from None
    finally:
        ray.shutdown()
