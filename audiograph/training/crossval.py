"""Cross-validation, and the final model on all the data."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from audiograph.config.options import Experiment, TrainOptions
from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus
from audiograph.datasets.folds import choose_folds
from audiograph.models.device import choose_device
from audiograph.runtime.console import say
from audiograph.runtime.files import content_hash, digest, exclusive
from audiograph.training.fold_job import FoldJob, train_fold
from audiograph.training.heldout import HeldOut
from audiograph.training.ranks import joined_ranks
from audiograph.training.run_folder import FINAL, LOCK, FoldFolder, check_owner, claim, identity, is_run, replace_run
from audiograph.training.schedule import resources_for, run_fold_jobs
from audiograph.training.setup import prepare, starting_weights
from audiograph.training.summary import RunResult, summarise


def default_folder(options: Experiment, *settings: Any) -> Path:
    """Named for what is in it, so that the same call resumes and another call cannot collide."""
    return Path("runs") / f"{Path(options.recipe).stem}-{digest(*settings)[:8]}"


def inputs_digest(recipe: Recipe, corpus: Corpus) -> str:
    weights = starting_weights(recipe)
    return digest(corpus.digest, weights and content_hash(weights))


def cross_validate(options: TrainOptions, draw: Callable[[RunResult], None]) -> RunResult | None:
    """Train what is missing from the run's folder. Ranks other than the leader return None."""
    recipe, device = options.to_recipe(), choose_device(options.device)
    if options.out and not options.overwrite:
        check_owner(options.out, recipe)
    with joined_ranks(device) as ranks:
        corpus, blueprint = prepare(recipe, options.folds, device)
        inputs = inputs_digest(recipe, corpus)
        run = options.out or default_folder(options, identity(recipe), inputs)
        folds = choose_folds(options.folds, list(corpus.splits))
        folds += [FINAL] * (options.folds is None if options.final is None else options.final)
        run.mkdir(parents=True, exist_ok=True)
        with exclusive(run / LOCK) if ranks.leads else nullcontext():
            # A replacement is trained aside, so that a failure costs nothing.
            aside = run / f".next-{digest(identity(recipe), inputs)}"
            folder = ranks.from_leader(aside if options.overwrite and is_run(run) else run)
            if ranks.leads:
                claim(folder, recipe, inputs)
            pending = ranks.from_leader([fold for fold in folds if not FoldFolder(folder, fold).finished])
            if ranks.leads:
                size = f"{len(corpus.names)} items in {len(corpus.classes)} classes"
                say(f"{run}: {size}; {len(pending)} of {len(folds)} models to train on {device}")
            jobs = [FoldJob(blueprint, corpus, folder.absolute(), fold) for fold in pending]
            run_fold_jobs(train_fold, jobs, resources_for(options, len(folds)), announce)
            if not ranks.leads:
                return None
            result = summarise(folder, blueprint, corpus)
            draw(result)
            if folder != run:
                replace_run(run, folder)
            return result._replace(folder=run)


def announce(job: FoldJob) -> None:
    if job.fold != FINAL:
        verdicts = HeldOut.load(job.folder.held_out).verdicts(job.blueprint, job.corpus.targets)
        say(f"fold {job.fold}: {verdicts.accuracy:.1%}")
