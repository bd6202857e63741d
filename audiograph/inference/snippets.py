"""Cutting each labelled row from its recording into class folders."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path, PurePosixPath

import numpy as np
import soundfile

from audiograph.audio.discovery import SYSTEM_FOLDERS
from audiograph.audio.reading import Source, read_blocks, read_original
from audiograph.inference.decision import Prediction
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import atomic, check_writable, digest
from audiograph.runtime.text import name_key, printable

MAX_NAME_BYTES = 180
HELD_SECONDS = 30  # of a snippet, in memory at once
MAX_WAV_SAMPLES = 2**29 - 2**10  # of 8 bytes each in 4 GB
UNSAFE = re.compile(r'[<>:"/\\|?*]|^[. ]|[. ]$')  # on Windows, or hidden
RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
SNIPPET = re.compile(r"(.+)_part\d+\.wav")


class Snippets:
    """`CLASS/RECORDING_partMILLISECONDS.wav`, so that training keeps the snippets of one recording in one fold."""

    def __init__(
        self, folder: Path, files: Sequence[str], classes: Sequence[str], check: Callable[[Path], None]
    ) -> None:
        """`check` refuses to replace an earlier file, unless that is allowed."""
        check_writable(folder)
        self.folder, self.check, self.count = folder, check, 0
        self.stems = safe_names({file: str(PurePosixPath(file).with_suffix("")) for file in files})
        self.class_folders = safe_names({name: name for name in classes})

    def earlier(self) -> Iterator[Path]:
        """Snippets that are there already, of recordings with the names of ours."""
        stems = set(self.stems.values())
        for name in self.class_folders.values():
            if (folder := self.folder / name).exists():
                yield from (
                    path for path in folder.iterdir() if (match := SNIPPET.fullmatch(path.name)) and match[1] in stems
                )

    def cut(
        self, file: str, source: Source, rows: Iterable[Prediction], labels_of: Callable[[Prediction], list[str]]
    ) -> Iterator[Prediction]:
        """Pass the rows on. A recording that fails part-way gets no rows, and so no snippets."""
        made: list[Path] = []
        count = 0
        try:
            for row in rows:
                for label in labels_of(row):
                    name = f"{self.stems[file]}_part{round(row.start * 1000):08}.wav"
                    path = self.folder / self.class_folders[label] / name
                    is_new = not path.exists()
                    with atomic(path) as scratch:
                        write_stretch(scratch, replace(source, start=row.start, end=row.end))
                        if not (is_new or same_sound(scratch, path)):  # a killed run leaves its own
                            self.check(path)
                    made += [path] * is_new
                    count += 1
                yield row
        except InputError:
            for path in made:
                path.unlink(missing_ok=True)
            raise
        self.count += count


def safe_names(wanted: Mapping[str, str]) -> dict[str, str]:
    """Names that any file system takes, and that differ in more than letter case or `_` for a space."""
    names = {key: UNSAFE.sub("_", printable(name)) for key, name in wanted.items()}
    uses = Counter(map(name_key, names.values()))
    for key, name in names.items():
        if RESERVED.match(name) or name in SYSTEM_FOLDERS:
            name = f"_{name}"
        short = name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").lstrip(". ")
        if short != name or not name or uses[name_key(names[key])] > 1:
            name = f"{short}-{digest(key)[:8]}"
        names[key] = os.fsdecode(name.encode())  # UTF-8 in any locale
    return names


def write_stretch(path: Path, source: Source) -> None:
    """At the recording's own rate and, if it is lossless, its own depth."""
    assert source.end is not None
    split = source.start + HELD_SECONDS if source.end - source.start > 2 * HELD_SECONDS else source.end
    samples, rate, subtype = read_original(replace(source, end=split))
    channels = samples.shape[1]
    kind = "WAV" if (source.end - source.start) * rate * channels < MAX_WAV_SAMPLES else "RF64"
    subtype = subtype if subtype and soundfile.check_format(kind, subtype) else "PCM_24"
    try:
        with soundfile.SoundFile(os.fsencode(path), "w", rate, channels, subtype, format=kind) as sound:
            sound.write(samples)
            for block in read_blocks(replace(source, start=split), rate) if split < source.end else ():
                sound.write(block if block.shape[1] == channels else block.mean(1, keepdims=True).repeat(channels, 1))
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot write a snippet to {path.parent} (is the disk full?): {error.error_string}") from None


def same_sound(first: Path, second: Path) -> bool:
    """The bytes may differ, since the header of float samples holds the time of writing."""
    try:
        blocks = (soundfile.blocks(os.fsencode(path), 2**16) for path in (first, second))
        return all(np.array_equal(*pair) for pair in zip_longest(*blocks))
    except soundfile.LibsndfileError:
        return False
