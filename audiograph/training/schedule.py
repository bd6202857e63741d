"""Spreading fold jobs over cores, GPUs or a cluster, with one progress bar."""

import multiprocessing
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from audiograph.config.options import Experiment
from audiograph.models.device import choose_device
from audiograph.runtime.console import progress
from audiograph.runtime.jobs import run_jobs
from audiograph.runtime.threads import usable_cores
from audiograph.training.fold_job import FoldJob
from audiograph.training.ranks import current_ranks


class Resources(NamedTuple):
    device: str
    threads: int
    workers: int
    cluster: str | None


def resources_for(options: Experiment, jobs: int) -> Resources:
    """`jobs` counts the finished ones too: threads change rounding, so a resumed run must get the same number."""
    if current_ranks().size > 1:
        return Resources(options.device, options.threads or torch.get_num_threads(), 1, None)
    device = choose_device(options.device)
    threads = options.threads or max(1, usable_cores() // jobs)
    gpus = torch.cuda.device_count() if device.index is None else 1
    workers = options.workers or (gpus if device.type == "cuda" else max(1, usable_cores() // threads))
    return Resources(options.device, threads, min(workers, jobs), options.cluster)


def on_own_gpu(work: Callable[[FoldJob], None], job: FoldJob) -> None:
    """Local workers are numbered from 1 in their names, which spreads them over the GPUs."""
    number = multiprocessing.current_process().name.rpartition("-")[2]
    if number.isdigit() and job.device in ("auto", "cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(number) % torch.cuda.device_count())
    work(job)


def run_fold_jobs(
    work: Callable[[FoldJob], None],
    jobs: Sequence[FoldJob],
    resources: Resources,
    on_finish: Callable[[FoldJob], None] = lambda job: None,
) -> None:
    jobs = [replace(job, device=resources.device, threads=resources.threads) for job in jobs]
    if not current_ranks().leads:
        for job in jobs:
            work(job)
        return

    def epochs_done() -> int:
        return sum(job.epochs_done() for job in jobs)

    stop = threading.Event()
    with progress("training", sum(job.epochs for job in jobs), epochs_done()) as report:

        def watch() -> None:
            # Jobs note their progress in files, which works wherever they run.
            while not stop.wait(1):
                report(epochs_done())

        threading.Thread(target=watch, daemon=True).start()
        try:
            results = run_jobs(partial(on_own_gpu, work), jobs, resources.workers, resources.cluster)
            for _, job in zip(results, jobs, strict=True):
                on_finish(job)
        finally:
            stop.set()
