"""From a recipe's `data` section to its clips, without decoding any."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from audiograph.config.recipe import DataSettings
from audiograph.datasets.corpus import Clip, Listing
from audiograph.datasets.demo import write_demo
from audiograph.datasets.download import fetch_esc50
from audiograph.datasets.esc50 import FOLDER, list_esc50
from audiograph.datasets.folders import list_class_folders
from audiograph.datasets.folds import choose_folds
from audiograph.datasets.manifest import find_manifest, list_manifest
from audiograph.datasets.names import name_key
from audiograph.runtime.errors import InputError, did_you_mean

DATA_FOLDER = Path("data")


def data_root(data: DataSettings) -> Path:
    """The given root, or the default one, downloaded or synthesised on first use."""
    if data.root is not None:
        if not data.root.exists():
            raise InputError(f"data.root={data.root} does not exist")
        return data.root.absolute()
    if data.kind == "demo":
        write_demo(DATA_FOLDER / "demo")
        return (DATA_FOLDER / "demo" / "train").absolute()
    if data.kind in ("esc50", "esc10"):
        return fetch_esc50(DATA_FOLDER).absolute()
    holds = "the TU text files" if data.kind == "tu" else "class folders or a CSV manifest"
    raise InputError(f"this recipe needs data.root=DIR, a folder with {holds}")


def list_clips(data: DataSettings) -> Listing:
    root = data_root(data)
    if data.kind in ("esc50", "esc10") or (root / FOLDER).is_dir():
        return list_esc50(root, subset=data.kind == "esc10")
    manifest = root if root.is_file() else find_manifest(root)
    return list_manifest(manifest, data.group) if manifest else list_class_folders(root, data.group)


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
