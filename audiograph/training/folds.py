"""Fold jobs: training one, and spreading many over cores, GPUs or a cluster."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from audiograph.config.recipe import Recipe
from audiograph.config.running import Experiment
from audiograph.datasets.corpus import Corpus, Split
from audiograph.evaluation.heldout import HeldOut
from audiograph.evaluation.metrics import prediction_rows
from audiograph.models.checkpoint import named_for, read_weights, save_checkpoint
from audiograph.models.device import choose_device, torch_threads
from audiograph.models.spec import ModelSpec
from audiograph.models.tensor_files import is_whole
from audiograph.runtime.console import progress, say
from audiograph.runtime.files import write_json
from audiograph.runtime.jobs import run_jobs, usable_cores
from audiograph.runtime.text import write_csv
from audiograph.training.examples import hold_out
from audiograph.training.loop import EXCERPT_EPOCHS, Trainer, seed_for
from audiograph.training.ranks import current_ranks
from audiograph.training.rehearsal import remember
from audiograph.training.run_folder import FoldFolder, json_if_whole
from audiograph.training.scene_examples import SceneExamples
from audiograph.training.setup import AudioCorpus
from audiograph.training.start import initial_model, with_inherited

TIMED_STEPS = 5
WITH_EVALUATION = 1.15


@dataclass(frozen=True)
class FoldJob:
    recipe: Recipe
    spec: ModelSpec
    corpus: Corpus
    run: Path
    fold: int
    device: str = "auto"
    threads: int = 1

    @property
    def folder(self) -> FoldFolder:
        return FoldFolder(self.run, self.fold)

    @property
    def epochs(self) -> int:
        return self.recipe.train.epochs

    def epochs_done(self) -> int:
        with suppress(OSError, ValueError):
            return int(self.folder.epochs_done.read_text().partition(" ")[0])
        return self.epochs if self.folder.trained else 0

    def trainer(self) -> Trainer:
        everything = Split(np.arange(len(self.corpus.names)), np.zeros(0, int))
        torch.manual_seed(seed_for(self.recipe.seed, self.fold + 1))
        model = initial_model(self.spec, self.recipe, self.fold).to(choose_device(self.device))
        return Trainer(model, self.recipe, self.corpus, self.corpus.splits.get(self.fold, everything), self.fold + 1)


def train_fold(job: FoldJob) -> None:
    """Train the fold's model unless it is there, and test it."""
    folder, corpus = job.folder, job.corpus
    folder.path.mkdir(parents=True, exist_ok=True)
    with torch_threads(job.threads):
        trainer = job.trainer()
        if trainer.ranks.from_leader(folder.trained):
            trainer.model.load_state_dict(named_for(trainer.model, read_weights(folder.weights)))
        else:
            # The process id tells whose work it is.
            history = trainer.fit(folder.state, lambda done: folder.epochs_done.write_text(f"{done} {os.getpid()}"))
            if trainer.ranks.leads:
                heard = None
                if isinstance(corpus, AudioCorpus):
                    heard = with_inherited(corpus.fingerprints[trainer.split.train], job.recipe, job.fold)
                memory = (
                    remember(trainer.examples, trainer.split.train)
                    if isinstance(trainer.examples, SceneExamples)
                    else None
                )
                path = folder.uncalibrated if folder.is_final else folder.model
                save_checkpoint(trainer.model, job.recipe, path, heard, memory)
                write_json(folder.history, history)
        if not trainer.ranks.leads:
            return
        if not folder.is_final:
            score_fold(job, trainer)
    for leftover in (folder.state, folder.epochs_done, *folder.scratch_files()):
        leftover.unlink(missing_ok=True)


def score_fold(job: FoldJob, trainer: Trainer) -> None:
    folder, corpus = job.folder, job.corpus
    held_out = hold_out(trainer.model, trainer.examples, trainer.split.test)
    decisions = held_out.decisions(job.spec, corpus.targets)
    names = [corpus.names[item] for item in held_out.items]
    write_csv(folder.predictions, prediction_rows(decisions, names, corpus.classes))
    if isinstance(trainer.examples, SceneExamples):
        trainer.examples.hold_out(trainer.split.test, corpus.rooms_of(job.fold)[1]).save(folder.scenes)
    held_out.save(folder.held_out)


def discard_damaged(job: FoldJob) -> None:
    """Remove what a crash has spoilt, and what was made from it, so that it is made again."""
    folder = job.folder
    spoilt = [path for path in folder.files() if not is_intact(path)]
    for path in spoilt:
        say(f"{path} is damaged, and will be made again")
        path.unlink()
    if not folder.trained:
        stale = [folder.history, folder.held_out, folder.probes]
    elif folder.is_final or not folder.held_out.exists():
        stale = []
    else:
        tested, wanted = HeldOut.load(folder.held_out).items, job.corpus.splits[job.fold].test
        lacking = not folder.predictions.exists() or (job.spec.model.detect and not folder.scenes.exists())
        stale = [folder.held_out] * (lacking or set(wanted) < set(tested))  # the latter if some turned out to be seen
    for path in stale:
        path.unlink(missing_ok=True)


def is_intact(path: Path) -> bool:
    if path.name.startswith("."):  # scratch, which nothing reads
        return True
    if path.suffix == ".safetensors":
        return is_whole(path)
    if path.suffix == ".json":
        return bool(json_if_whole(path))
    return path.suffix != ".csv" or path.read_bytes().endswith(b"\n")


def estimate_seconds(jobs: Sequence[FoldJob], threads: int) -> float:
    """Time a few steps of the first of these like jobs, and extend that to all their remaining epochs."""
    with torch_threads(threads):
        trainer = jobs[0].trainer()
        seconds = step_seconds(trainer)
        if trainer.examples.excerpt_frames:
            trainer.take_whole_windows()
            seconds = EXCERPT_EPOCHS * seconds + (1 - EXCERPT_EPOCHS) * step_seconds(trainer)
    epochs = sum(job.epochs - job.epochs_done() for job in jobs)
    return seconds * trainer.steps * epochs * WITH_EVALUATION


def step_seconds(trainer: Trainer) -> float:
    batches, timings = trainer.batches(0), []
    for step in range(1 + TIMED_STEPS):  # the first also allocates
        started = time.perf_counter()
        trainer.step(batches[step % len(batches)], step)["loss"].item()
        timings.append(time.perf_counter() - started)
    return float(np.median(timings[1:]))


def local_device(how: Experiment) -> torch.device:
    """Where this process decodes. With a cluster, `device` is that of the jobs, and need not exist here."""
    return choose_device("auto" if how.cluster and how.device != "cpu" else how.device)


def resources_for(how: Experiment, jobs: int) -> Experiment:
    """`jobs` counts the finished ones too: threads change rounding, so a resumed run must get the same number."""
    if current_ranks().size > 1:
        return how.model_copy(update={"threads": how.threads or torch.get_num_threads(), "workers": 1, "cluster": None})
    if how.cluster:  # its nodes need be nothing like this machine
        return how.model_copy(update={"threads": how.threads or 1, "workers": min(how.workers or 1, jobs)})
    device = choose_device(how.device)
    threads = how.threads or max(1, usable_cores() // jobs)
    gpus = torch.cuda.device_count() if device.index is None else 1
    workers = how.workers or (gpus if device.type == "cuda" else max(1, usable_cores() // threads))
    return how.model_copy(update={"threads": threads, "workers": min(workers, jobs)})


def on_own_gpu(work: Callable[[FoldJob], None], job: FoldJob) -> None:
    """Local workers are numbered from 1 in their names, which spreads them over the GPUs."""
    number = multiprocessing.current_process().name.rpartition("-")[2]
    if number.isdigit() and job.device in ("auto", "cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(number) % torch.cuda.device_count())
    work(job)


def run_fold_jobs(
    work: Callable[[FoldJob], None],
    jobs: Sequence[FoldJob],
    resources: Experiment,
    on_finish: Callable[[FoldJob], None] = lambda job: None,
) -> None:
    threads = resources.threads or 1
    jobs = [replace(job, device=resources.device, threads=threads) for job in jobs]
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
            results = run_jobs(
                partial(on_own_gpu, work), jobs, resources.workers or 1, resources.cluster, resources.device, threads
            )
            for _, job in zip(results, jobs, strict=True):
                on_finish(job)
        finally:
            stop.set()
