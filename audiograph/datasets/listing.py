"""From a recipe's `data` section to its clips, without decoding any."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from audiograph.config.data import DataSettings
from audiograph.datasets.clips import Clip, Listing
from audiograph.datasets.demo import write_demo
from audiograph.datasets.esc50 import FOLDER, fetch_esc50, list_esc50
from audiograph.datasets.folders import list_class_folders
from audiograph.datasets.folds import choose_folds
from audiograph.datasets.manifest import find_manifest, list_manifest
from audiograph.runtime.errors import InputError, did_you_mean
from audiograph.runtime.text import name_key

DATA_FOLDER = Path("data")


def demo_root() -> Path:
    write_demo(DATA_FOLDER / "demo")
    return DATA_FOLDER / "demo" / "train"


def list_own(root: Path, data: DataSettings) -> Listing:
    if (root / FOLDER).is_dir():
        return list_esc50(root)
    manifest = root if root.is_file() else find_manifest(root)
    return list_manifest(manifest, data.group) if manifest else list_class_folders(root, data.group)


class Layout(NamedTuple):
    holds: str
    clips: Callable[[Path, DataSettings], Listing] | None  # None if its items are graphs
    default_root: Callable[[], Path] | None = None  # downloads or synthesises it on first use
    may_skip: bool = False  # broken clips, which official folds cannot do without


LAYOUTS = {
    "esc50": Layout("ESC-50", lambda root, _: list_esc50(root), lambda: fetch_esc50(DATA_FOLDER)),
    "esc10": Layout("ESC-50", lambda root, _: list_esc50(root, subset=True), lambda: fetch_esc50(DATA_FOLDER)),
    "folder": Layout("class folders or a CSV manifest", list_own, may_skip=True),
    "tu": Layout("the TU text files", None),
    "demo": Layout("class folders", list_own, demo_root),
}


def data_root(data: DataSettings) -> Path:
    layout = LAYOUTS[data.kind]
    root = data.root or (layout.default_root() if layout.default_root else None)
    if root is None:
        raise InputError(f"this recipe needs data.root=DIR, a folder with {layout.holds}")
    if not root.exists():
        raise InputError(f"data.root={root} does not exist")
    return root.absolute()


def list_clips(data: DataSettings) -> Listing:
    if (clips := LAYOUTS[data.kind].clips) is None:
        raise InputError(f"data.kind={data.kind} holds graphs, and this needs audio")
    return clips(data_root(data), data)


def clips_for_model(listing: Listing, classes: Sequence[str], folds: Sequence[int] | None) -> list[Clip]:
    """The clips of the chosen folds, with their labels spelled as a model's classes are."""
    clips = listing.clips
    if folds:
        if clips[0].fold is None:
            raise InputError("folds=... needs data that names its folds")
        chosen = choose_folds(folds, sorted({clip.fold or 0 for clip in clips}))
        clips = [clip for clip in clips if clip.fold in chosen]
    known = {name_key(name): name for name in classes}
    if unknown := sorted({label for clip in clips for label in clip.labels if name_key(label) not in known}):
        names = ", ".join(unknown[:5]) + ", ..." * (len(unknown) > 5)
        raise InputError(f"the model has no class called {names}{did_you_mean(unknown[0], classes)}")
    return [replace(clip, labels=tuple(known[name_key(label)] for label in clip.labels)) for clip in clips]
