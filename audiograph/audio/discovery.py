"""Finding the recordings in a folder."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# A suffix only says that a file is worth opening; its content picks the decoder.
AUDIO_SUFFIXES = {
    *(
        ".wav",
        ".wave",
        ".bwf",
        ".rf64",
        ".bw64",
        ".w64",
        ".aif",
        ".aiff",
        ".aifc",
        ".caf",
        ".au",
        ".snd",
        ".sph",
        ".voc",
    ),
    *(".flac", ".wv", ".ape", ".tta", ".tak", ".shn", ".alac", ".dsf", ".dff"),
    *(
        ".ogg",
        ".oga",
        ".opus",
        ".spx",
        ".mp3",
        ".mp2",
        ".mpga",
        ".m4a",
        ".m4b",
        ".m4r",
        ".aac",
        ".adts",
        ".mka",
        ".weba",
    ),
    *(".amr", ".awb", ".3ga", ".wma", ".ac3", ".eac3", ".dts", ".mpc", ".ra", ".oma", ".qcp", ".dss"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".mxf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts"),
}
SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def find_recordings(folder: Path, passed_over: Counter[str] | None = None) -> Iterator[Path]:
    """Audio files below `folder`, in name order. Links are followed, each folder once.

    A folder that cannot be listed is yielded too, so that reading it names the cause.
    `passed_over` counts the other files by suffix, as the iterator advances.
    """
    root = folder.resolve()
    visited = set()

    def walk(current: Path) -> Iterator[Path]:
        visited.add(current.resolve())
        try:
            with os.scandir(current) as listing:
                names = sorted((entry.name, is_folder(entry)) for entry in listing)
        except OSError:
            yield current
            return
        for name, descend in names:
            path = current / name
            if not descend:
                if path.suffix.lower() in AUDIO_SUFFIXES and not name.startswith("._"):
                    yield path
                elif passed_over is not None:
                    passed_over["hidden" if name.startswith(".") else path.suffix.lower() or "no suffix"] += 1
            elif not name.startswith(".") and name not in SYSTEM_FOLDERS and is_new(path):
                yield from walk(path)

    def is_new(path: Path) -> bool:
        target = path.resolve()
        # A link within the tree leads to what is found under its own name; one above it, back to the root.
        leads_back = path.is_symlink() and (target.is_relative_to(root) or root.is_relative_to(target))
        return target not in visited and not leads_back

    return walk(folder)


def describe_passed_over(passed_over: Counter[str]) -> str:
    """For example: passed over 3 other files (2 .txt, 1 .jpg)."""
    kinds = ", ".join(f"{count} {kind}" for kind, count in passed_over.most_common())
    return f"passed over {passed_over.total()} other file{'s' * (passed_over.total() != 1)} ({kinds})"


def is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads to itself
        return False
