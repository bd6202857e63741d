"""Training one fold: the unit of work that local workers and clusters run."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from audiograph.config.blueprint import Blueprint
from audiograph.datasets.corpus import Corpus, Split
from audiograph.models.checkpoint import save_checkpoint
from audiograph.models.device import choose_device, torch_threads
from audiograph.runtime.files import write_json
from audiograph.runtime.spreadsheet import write_csv
from audiograph.training.heldout import hold_out
from audiograph.training.loop import Trainer, seed_for
from audiograph.training.metrics import prediction_rows
from audiograph.training.run_folder import FINAL, FoldFolder
from audiograph.training.setup import initial_model

TIMED_STEPS = 5
WITH_EVALUATION = 1.15


@dataclass(frozen=True)
class FoldJob:
    blueprint: Blueprint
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
        return self.blueprint.recipe.train.epochs

    def epochs_done(self) -> int:
        with suppress(OSError, ValueError):
            return int(self.folder.epochs_done.read_text().partition(" ")[0])
        return self.epochs if self.folder.finished else 0

    def trainer(self) -> Trainer:
        everything = Split(np.arange(len(self.corpus.names)), np.zeros(0, int))
        torch.manual_seed(seed_for(self.blueprint.recipe.seed, self.fold + 1))
        model = initial_model(self.blueprint).to(choose_device(self.device))
        return Trainer(model, self.corpus, self.corpus.splits.get(self.fold, everything), self.fold + 1)


def train_fold(job: FoldJob) -> None:
    folder, corpus = job.folder, job.corpus
    folder.path.mkdir(parents=True, exist_ok=True)
    with torch_threads(job.threads):
        trainer = job.trainer()
        history = trainer.fit(folder.state, lambda done: note_progress(folder, done))
        if not trainer.ranks.leads:
            return
        save_checkpoint(trainer.model, folder.uncalibrated if job.fold == FINAL else folder.model)
        if job.fold != FINAL:
            held_out = hold_out(trainer.model, trainer.examples, trainer.split.test)
            held_out.save(folder.held_out)
            verdicts = held_out.verdicts(job.blueprint, corpus.targets)
            names = [corpus.names[item] for item in held_out.items]
            write_csv(folder.predictions, prediction_rows(verdicts, names, corpus.classes))
    write_json(folder.history, history)
    for leftover in (folder.state, folder.epochs_done, *folder.path.glob(".*.tmp*")):
        leftover.unlink(missing_ok=True)


def note_progress(folder: FoldFolder, epochs_done: int) -> None:
    folder.epochs_done.write_text(f"{epochs_done} {os.getpid()}")  # the process tells whose work it is


def estimate_seconds(jobs: Sequence[FoldJob], threads: int) -> float:
    """Time a few steps of the first of these like jobs, and extend that to all their remaining epochs."""
    with torch_threads(threads):
        trainer = jobs[0].trainer()
        batches, timings = trainer.batches(0), []
        for step in range(1 + TIMED_STEPS):  # the first also allocates
            started = time.perf_counter()
            trainer.step(batches[step % len(batches)], step)["loss"].item()
            timings.append(time.perf_counter() - started)
    epochs = sum(job.epochs - job.epochs_done() for job in jobs)
    return float(np.median(timings[1:])) * trainer.steps * epochs * WITH_EVALUATION
