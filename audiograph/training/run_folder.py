"""A run's folder: whose it is, which files in it are ours, and what in it is finished."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from audiograph.config.keys import flatten
from audiograph.config.lookup import recipe_text
from audiograph.config.recipe import LOCATIONS, Recipe
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, check_writable, digest, exclusive, read_json, write_json, write_text

FORMAT_VERSION = 2
FINAL = -1  # stands for "all the data" where a fold number is expected
LOCK = ".lock"
RUN_FILES = ("run.json", "recipe.yaml", "metrics.json", "confusion.csv", "confusion.png", "curves.png", "report.html")
FOLD_FOLDER = re.compile(r"fold(0|[1-9]\d*)|final")
SCRATCH = re.compile(r"\.[0-9a-f]{16}\.\d+\.tmp.*")  # what a killed `atomic` write leaves


def identity(recipe: Recipe) -> dict[str, Any]:
    """The recipe without the data's location: the same data may move."""
    return recipe.model_dump(mode="json", exclude=LOCATIONS)


def changed_keys(recipe: Recipe) -> dict[str, Any]:
    """What a folder is named for. Without the defaults, a release that adds a key still finds its earlier runs."""
    return recipe.model_dump(mode="json", exclude=LOCATIONS, exclude_defaults=True)


class FoldFolder:
    def __init__(self, run: Path, fold: int) -> None:
        self.is_final = fold == FINAL
        self.path = run / ("final" if self.is_final else f"fold{fold}")
        self.model = self.path / "model.safetensors"
        self.export = self.path / "model.onnx"
        self.uncalibrated = self.path / "uncalibrated.safetensors"  # the final model, until the folds are in
        self.state = self.path / "state.safetensors"
        self.epochs_done = self.path / "epochs_done"
        self.history = self.path / "history.json"  # written after the model, so it marks that as trained
        self.scenes = self.path / "scenes.safetensors"
        self.predictions = self.path / "predictions.csv"
        self.held_out = self.path / "heldout.safetensors"  # written last, so it marks the fold as finished
        self.probes = self.path / "probes.json"

    @property
    def weights(self) -> Path:
        return self.uncalibrated if self.uncalibrated.exists() else self.model

    @property
    def trained(self) -> bool:
        return self.history.exists() and self.weights.exists()

    @property
    def finished(self) -> bool:
        return self.trained and (self.is_final or self.held_out.exists())

    def scratch_files(self) -> list[Path]:
        return [path for path in self.path.glob(".*") if SCRATCH.fullmatch(path.name)]

    def files(self) -> list[Path]:
        """Those that we wrote. Anything else in the folder is the user's."""
        tests = self.scenes, self.predictions, self.held_out, self.probes
        names = self.model, self.state, self.epochs_done, self.history
        own = (self.export, self.uncalibrated) if self.is_final else tests
        return [path for path in (*names, *own) if path.is_file()] + self.scratch_files()


def json_if_whole(path: Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        return read_json(path) if path.is_file() else None
    except (InputError, RecursionError):
        return None


def has_fields(path: Path, **types: type) -> bool:
    """Whether a JSON file has the fields by which ours of that name are told from another program's."""
    content = json_if_whole(path)
    return isinstance(content, dict) and all(isinstance(content.get(key), kind) for key, kind in types.items())


def is_run(folder: Path) -> bool:
    return has_fields(folder / "run.json", format_version=int, recipe=dict, data=str)


def fold_folders(run: Path) -> list[FoldFolder]:
    names = [path.name for path in run.glob("f*") if FOLD_FOLDER.fullmatch(path.name)]
    return [FoldFolder(run, FINAL if name == "final" else int(name.removeprefix("fold"))) for name in names]


def run_files(run: Path) -> list[Path]:
    """The files that we wrote, with the one that says so last. None, unless the folder is a run."""
    if not is_run(run):
        return []
    in_folds = [path for folder in fold_folders(run) for path in folder.files()]
    return in_folds + [run / name for name in reversed(RUN_FILES) if (run / name).is_file()]


def check_is_ours(run: Path) -> None:
    """Whatever `overwrite` says. Elsewhere than in a run, `fold1` may hold someone's recordings."""
    if run.exists() and not run.is_dir():
        raise InputError(f"out={run} is a file; it should be a folder")
    if is_run(run):
        return
    if (run / "run.json").exists():
        raise InputError(f"{run / 'run.json'} is another program's, or is damaged; choose another out")
    taken = [run / name for name in RUN_FILES if (run / name).exists()] + [part.path for part in fold_folders(run)]
    if taken:
        raise InputError(
            f"{run} is not a run, and holds {taken[0].name}, which this run would write; choose another out"
        )


def check_owner(run: Path, recipe: Recipe, data_digest: str | None = None) -> None:
    """Refuse a folder that holds the results of another recipe or other data."""
    check_is_ours(run)
    # A run that failed before it saved anything leaves its folder free.
    if not any(path.name == "metrics.json" or path.suffix == ".safetensors" for path in run_files(run)):
        return
    stored, advice = read_json(run / "run.json"), "choose another out, or add overwrite=true"
    newer = InputError(f"{run} was written by a newer audiograph; upgrade, or {advice}")
    if stored["format_version"] > FORMAT_VERSION:
        raise newer
    try:
        theirs = flatten(identity(Recipe.model_validate(stored["recipe"])))
    except ValidationError:
        raise newer from None
    for key in (ours := flatten(identity(recipe))) | theirs:
        if theirs.get(key) != ours.get(key):
            raise InputError(f"{run} already holds a run with {key}={theirs.get(key)}, not {ours.get(key)}; {advice}")
    if data_digest not in (None, stored["data"]):
        raise InputError(f"{run} already holds a run on other data or starting weights; {advice}")


@contextmanager
def claimed(
    out: Path,
    runs: Mapping[Path, tuple[Recipe, str]],
    overwrite: bool,
    inputs: Sequence[Path],
    files_of: Callable[[Path], list[Path]] = run_files,
) -> Iterator[Path]:
    """Lock `out`, claim the `runs` below it for their recipes and data digests, and yield the folder to train in.

    A replacement is trained aside and swapped in at the end, so a failure costs nothing. It removes only what
    `files_of` lists, and is refused if one of the `inputs` is among that.
    """
    check_writable(out)
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out / LOCK):
        aside = out / f".next-{digest([(identity(recipe), data) for recipe, data in runs.values()])}"
        folder = aside if overwrite and files_of(out) else out
        for path in files_of(out):
            check_free(path, True, inputs)
        for run, (recipe, data) in runs.items():
            check_is_ours(out / run)
            check_owner(folder / run, recipe, data)
        for run, (recipe, data) in runs.items():
            stored = {"format_version": FORMAT_VERSION, "recipe": identity(recipe), "data": data}
            write_json(folder / run / "run.json", stored)
            write_text(folder / run / "recipe.yaml", recipe_text(recipe))
        yield folder
        if folder == aside:
            swap(out, files_of(out), aside, files_of(aside))


def swap(out: Path, old: Sequence[Path], aside: Path, new: Sequence[Path]) -> None:
    """At no moment are old and new files mixed, or without their `run.json`."""
    for path in old:
        path.unlink()
        with suppress(OSError):  # at the first folder that still holds something
            for folder in path.relative_to(out).parents[:-1]:
                (out / folder).rmdir()
    for path in reversed(new):
        target = out / path.relative_to(aside)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.name == "run.json":
            write_text(target, path.read_text())
        else:
            shutil.move(path, target)
    shutil.rmtree(aside)
