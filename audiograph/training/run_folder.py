"""A run's folder: whose it is, and what in it is finished."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from audiograph.config.keys import flatten
from audiograph.config.lookup import recipe_text
from audiograph.config.recipe import LOCATIONS, Recipe
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import digest, exclusive, read_json, write_json, write_text

FORMAT_VERSION = 2
FINAL = -1  # stands for "all the data" where a fold number is expected
LOCK = ".lock"
OURS = re.compile(r"fold\d+|final|run\.json|recipe\.yaml|metrics\.json|confusion\.(csv|png)|curves\.png|report\.html")


def identity(recipe: Recipe) -> dict[str, Any]:
    """The recipe without the data's location: the same data may move."""
    return recipe.model_dump(mode="json", exclude=LOCATIONS)


class FoldFolder:
    def __init__(self, run: Path, fold: int) -> None:
        self.path = run / ("final" if fold == FINAL else f"fold{fold}")
        self.model = self.path / "model.safetensors"
        self.uncalibrated = self.path / "uncalibrated.safetensors"  # the final model, until the folds are in
        self.held_out = self.path / "heldout.safetensors"
        self.scenes = self.path / "scenes.safetensors"
        self.predictions = self.path / "predictions.csv"
        self.state = self.path / "state.safetensors"
        self.epochs_done = self.path / "epochs_done"
        self.history = self.path / "history.json"  # written last, so it marks the fold as finished

    @property
    def finished(self) -> bool:
        return self.history.exists() and (self.model.exists() or self.uncalibrated.exists())


def check_owner(run: Path, recipe: Recipe, data_digest: str | None = None) -> None:
    """Refuse a folder that holds the results of another recipe or other data."""
    if run.exists() and not run.is_dir():
        raise InputError(f"out={run} is a file; it should be a folder")
    if not has_results(run):
        return
    advice = "choose another out, or add overwrite=true"
    if not is_run(run):
        raise InputError(f"{run} holds files that this run would replace; choose another out")
    stored = read_json(run / "run.json")
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{run} was written by a newer audiograph; upgrade, or {advice}")
    theirs = flatten(identity(Recipe.model_validate(stored["recipe"])))
    for key in (ours := flatten(identity(recipe))) | theirs:
        if theirs.get(key) != ours.get(key):
            raise InputError(f"{run} already holds a run with {key}={theirs.get(key)}, not {ours.get(key)}; {advice}")
    if data_digest not in (None, stored["data"]):
        raise InputError(f"{run} already holds a run on other data or starting weights; {advice}")


def is_run(folder: Path) -> bool:
    """Only such a folder is ever cleared: elsewhere, `fold1` may hold someone's recordings."""
    return (folder / "run.json").exists()


def has_results(run: Path) -> bool:
    """A run that failed before it saved anything leaves its folder free."""
    if not is_run(run):
        return bool(entries(run))
    return (run / "metrics.json").exists() or any(any(part.glob("*.safetensors")) for part in entries(run))


def entries(run: Path, ours: re.Pattern[str] = OURS) -> list[Path]:
    return [path for path in run.iterdir() if ours.fullmatch(path.name)] if run.is_dir() else []


@contextmanager
def claimed(
    out: Path, runs: Mapping[Path, tuple[Recipe, str]], replacing: bool, ours: re.Pattern[str] = OURS
) -> Iterator[Path]:
    """Lock `out`, claim the `runs` below it for their recipes and data digests, and yield the folder to train in.

    A replacement is trained aside and swapped in at the end, so a failure costs nothing. The user's files stay.
    """
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out / LOCK):
        aside = out / f".next-{digest([(identity(recipe), data) for recipe, data in runs.values()])}"
        folder = aside if replacing else out
        for run, (recipe, data) in runs.items():
            check_owner(folder / run, recipe, data)
        for run, (recipe, data) in runs.items():
            stored = {"format_version": FORMAT_VERSION, "recipe": identity(recipe), "data": data}
            write_json(folder / run / "run.json", stored)
            write_text(folder / run / "recipe.yaml", recipe_text(recipe))
        yield folder
        if replacing:
            for path in entries(out, ours):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            for path in entries(aside, ours):
                path.rename(out / path.name)
            shutil.rmtree(aside)
