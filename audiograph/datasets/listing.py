"""From a recipe's `data` section to its clips, and from those to the ones that a model is scored on."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from audiograph.audio.discovery import describe_passed_over
from audiograph.config.data import DataSettings
from audiograph.datasets.annotations import first_annotation, list_annotations
from audiograph.datasets.clips import Annotated, Clip, Event, Listing
from audiograph.datasets.contents import TABLE_SUFFIXES, Contents, counted, some
from audiograph.datasets.demo import write_demo
from audiograph.datasets.esc50 import FOLDER, fetch_esc50, list_esc50
from audiograph.datasets.folders import list_class_folders, list_named_files
from audiograph.datasets.folds import choose_folds
from audiograph.datasets.manifest import list_manifest, only_manifest
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError, did_you_mean
from audiograph.runtime.text import name_key

DATA_FOLDER = Path("data")


class Labelling(NamedTuple):
    """A way in which a folder of recordings may be labelled."""

    title: str
    read: Callable[[Contents], Listing]
    sign: Callable[[Contents], Path | None] = lambda _: None  # a file which shows that it is in use
    reads: str = ""  # the kind of table


MANIFEST = Labelling("a manifest", list_manifest, only_manifest, "manifest")
ANNOTATIONS = Labelling("annotation files", list_annotations, first_annotation, "annotation")
CLASS_FOLDERS = Labelling("class folders", list_class_folders)
FILE_NAMES = Labelling("labels in file names", list_named_files)


def labelling_of(contents: Contents) -> Labelling:
    if contents.data.label:
        return FILE_NAMES
    signs = {each: sign for each in (MANIFEST, ANNOTATIONS) if (sign := each.sign(contents))}
    if len(signs) > 1:
        raise InputError(
            f"both {signs[MANIFEST]} and annotation files such as {signs[ANNOTATIONS].name} give labels; "
            "give the first as data.root, or add data.kind=annotations"
        )
    return next(iter(signs), CLASS_FOLDERS if contents.root.is_dir() else MANIFEST)


def list_own(root: Path, data: DataSettings, labelling: Labelling | None = None) -> Listing:
    if labelling is None and (root / FOLDER).is_dir():
        return list_official(root)
    contents = Contents(root, data)
    labelling = labelling or labelling_of(contents)
    listing = labelling.read(contents)
    say("\n".join([f"read {root} as {labelling.title}", *contents.notes]))
    unread = sorted(path for kind, paths in contents.tables.items() if kind != labelling.reads for path in paths)
    if unread:
        say(f"not read as labels: {some([contents.locator.name_of(path) for path in unread], 3)}")
    others = {kind: count for kind, count in contents.locator.passed_over.items() if kind not in TABLE_SUFFIXES}
    if others and labelling is not MANIFEST:
        say(describe_passed_over(Counter(others)))
    return listing


def list_official(root: Path, subset: bool = False) -> Listing:
    listing = list_esc50(root, subset)
    say(f"read {root} as {'ESC-10' if subset else 'ESC-50'}")
    return listing


def demo_root() -> Path:
    write_demo(DATA_FOLDER / "demo")
    return DATA_FOLDER / "demo" / "train"


class Layout(NamedTuple):
    holds: str
    clips: Callable[[Path, DataSettings], Listing] | None  # None if its items are graphs
    default_root: Callable[[], Path] | None = None  # downloads or synthesises it on first use
    may_skip: bool = False  # broken clips, which official folds cannot do without


LAYOUTS = {
    "esc50": Layout("ESC-50", lambda root, _: list_official(root), lambda: fetch_esc50(DATA_FOLDER)),
    "esc10": Layout("ESC-50", lambda root, _: list_official(root, subset=True), lambda: fetch_esc50(DATA_FOLDER)),
    "folder": Layout("class folders, a CSV manifest or annotation files", list_own, may_skip=True),
    "classes": Layout("class folders", lambda root, data: list_own(root, data, CLASS_FOLDERS), may_skip=True),
    "annotations": Layout("annotation files", lambda root, data: list_own(root, data, ANNOTATIONS), may_skip=True),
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
    if not root.is_dir() and not root.is_file():
        raise InputError(f"data.root={root} is neither a folder nor a regular file")
    return root.absolute()


def list_clips(data: DataSettings) -> Listing:
    """Find the labelled clips, and say on standard error what was understood."""
    if (clips := LAYOUTS[data.kind].clips) is None:
        raise InputError(f"data.kind={data.kind} holds graphs, and this needs audio")
    listing = clips(root := data_root(data), data)
    if not listing.clips:
        raise InputError(f"{root} lists no clips" + " in which a sound is present" * bool(listing.recordings))
    say(summary(listing))
    return listing


def summary(listing: Listing) -> str:
    clips, sizes = listing.clips, Counter(label for clip in listing.clips for label in clip.labels)
    text = f"{counted(len(clips), 'clip')} in {counted(len({clip.group for clip in clips}), 'group')}"
    if clips[0].fold is not None:
        text += f" and {counted(len({clip.fold for clip in clips}), 'given fold')}"
    text += f"; {counted(len(sizes), 'class')}: {some([f'{name} ({sizes[name]})' for name in listing.classes], 12)}"
    if recordings := listing.recordings:
        events, rejected = sum(len(each.events) for each in recordings), sum(len(each.rejected) for each in recordings)
        text += f"\n{counted(events, 'event')}{f' and {rejected} absent' * bool(rejected)}"
        text += f" in {counted(len(recordings), 'recording')}"
        if gaps := sum(clip.gap for clip in clips):
            text += f"; the rest is background, in {counted(gaps, 'clip')} (data.partial=true leaves it out)"
    return text


def chosen_folds(listing: Listing, folds: Sequence[int] | None) -> list[int] | None:
    if folds and listing.clips[0].fold is None:
        raise InputError("folds=... needs data that names its folds")
    return choose_folds(folds, sorted({clip.fold or 0 for clip in listing.clips})) if folds else None


def spellings_for(classes: Sequence[str], needed: Iterable[str]) -> dict[str, str]:
    """A model's classes by `name_key`, once it is known to have the `needed` ones."""
    known = {name_key(name): name for name in classes}
    if unknown := sorted(label for label in set(needed) if name_key(label) not in known):
        names = ", ".join(unknown[:5]) + ", ..." * (len(unknown) > 5)
        raise InputError(f"the model has no class called {names}{did_you_mean(unknown[0], classes)}")
    return known


def clips_for_model(listing: Listing, classes: Sequence[str], folds: Sequence[int] | None) -> list[Clip]:
    """The clips of the chosen folds, with their labels spelled as a model's classes are."""
    chosen = chosen_folds(listing, folds)
    clips = [clip for clip in listing.clips if chosen is None or clip.fold in chosen]
    events = [clip for clip in clips if not clip.gap]
    known = spellings_for(classes, (label for clip in events or clips for label in clip.labels))
    if gaps := [clip for clip in clips if clip.gap and name_key(clip.labels[0]) not in known]:
        say(f"left out {counted(len(gaps), 'clip')} between events: the model has no class {gaps[0].labels[0]}")
        clips = events
    return [replace(clip, labels=tuple(known[name_key(label)] for label in clip.labels)) for clip in clips]


def recordings_for_model(
    listing: Listing, classes: Sequence[str], folds: Sequence[int] | None, background: str = "background"
) -> list[Annotated]:
    """The annotated recordings of the chosen folds, with their labels spelled as a model's classes are.

    Stretches marked as `background` are not events, and a class that the model lacks need not be rejected.
    """
    if not listing.recordings:
        raise InputError("scoring events needs their times: annotation files, or a manifest with start and end")
    chosen = chosen_folds(listing, folds)
    if chosen and (divided := next((each for each in listing.recordings if each.fold is None), None)):
        raise InputError(f"{divided.name} lies in several folds, so folds=... cannot choose its events")
    recordings = [each for each in listing.recordings if chosen is None or each.fold in chosen]
    labels = {event.label for recording in recordings for event in recording.events}
    known = spellings_for(classes, (label for label in labels if name_key(label) != name_key(background)))
    known.pop(name_key(background), None)

    def respelled(events: Sequence[Event]) -> tuple[Event, ...]:
        return tuple(event._replace(label=known[key]) for event in events if (key := name_key(event.label)) in known)

    return [replace(each, events=respelled(each.events), rejected=respelled(each.rejected)) for each in recordings]
