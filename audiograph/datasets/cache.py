"""Decoding clips once into a memory-mapped file of frames, cut exactly as prediction cuts them."""

import hashlib
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from filelock import BaseFileLock, FileLock, Timeout

from audiograph.audio.windows import read_windows
from audiograph.datasets.clips import Clip
from audiograph.datasets.corpus import FrameStore
from audiograph.datasets.seen import fingerprint_clip
from audiograph.models.classifier import AudioClassifier
from audiograph.models.device import torch_threads
from audiograph.models.tensor_files import checksum_of_rest
from audiograph.runtime.console import progress
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import atomic, cache_folder, digest, fingerprint, read_json, write_json
from audiograph.runtime.jobs import map_ahead, read_ahead, usable_cores

CACHE_VERSION = 3
LEASES: dict[Path, BaseFileLock] = {}  # held until this process ends, as its workers open the frames at any time


class Entry(NamedTuple):
    """What became of one clip."""

    audible: list[bool]  # one per window
    content: str  # equal for exact copies of one recording
    error: str | None
    fingerprint: str  # in hexadecimal; near for copies in another format


def cached_frames(clips: Sequence[Clip], place: Any, make_model: Callable[[], Any]) -> tuple[FrameStore, list[Entry]]:
    """`place` names the data set and front end, whose outdated cache is replaced. The model is built only on a miss."""
    folder = cache_folder() / "frames" / digest(CACHE_VERSION, place)
    folder.mkdir(parents=True, exist_ok=True)
    key = digest([(clip.source, file_state(clip)) for clip in clips])
    frames_file, index_file = folder / f"{key}.f32", folder / f"{key}.json"
    with FileLock(folder / "lock"):
        if (lease := folder / f"{key}.{digest(platform.node(), os.getpid())}.lease") not in LEASES:
            LEASES[lease] = FileLock(lease, thread_local=False)
            LEASES[lease].acquire()
        remove_unused(folder)
        index = read_index(index_file, frames_file)
        if index is None:
            with atomic(frames_file) as scratch, scratch.open("wb") as file:
                index = write_frames(clips, make_model().eval(), file)
            write_json(index_file, index | {"checksum": checksum(frames_file)})
    return FrameStore(frames_file, tuple(index["shape"])), [Entry(*entry) for entry in index["entries"]]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return checksum_of_rest(file)


def read_index(index_file: Path, frames_file: Path) -> dict[str, Any] | None:
    """None if either file is missing or damaged."""
    try:
        index = read_json(index_file)
        return index if index["checksum"] == checksum(frames_file) else None
    except (FileNotFoundError, InputError, KeyError, TypeError):
        return None


def remove_unused(folder: Path) -> None:
    """Remove the caches on which no living process has a lease."""
    kept = {"lock"}
    for lease in folder.glob("*.lease"):
        try:
            FileLock(lease).acquire(timeout=0).lock.release()
        except Timeout:
            kept.add(lease.name.partition(".")[0])
        else:
            lease.unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.name.partition(".")[0] not in kept:
            path.unlink(missing_ok=True)


def file_state(clip: Clip) -> tuple[Path, str] | None:
    assert isinstance(clip.source.audio, Path)
    return (clip.source.audio.resolve(), fingerprint(clip.source.audio)) if clip.source.audio.exists() else None


def write_frames(clips: Sequence[Clip], model: AudioClassifier, file: BinaryIO) -> dict[str, Any]:
    def decode(clip: Clip) -> Iterator[tuple[np.ndarray, bool, bytes]]:
        for window in read_windows(clip.source, model.spec.audio):
            with torch.inference_mode():
                frames = model.frontend(torch.tensor(window.samples[None], device=model.device))
                audible = bool(model.frame_encoder.audible(frames).any())
            yield frames[0].cpu().numpy(), audible, hashlib.sha1(window.samples.tobytes()).digest()

    entries: list[Entry] = []
    shape: tuple[int, ...] = ()
    with torch_threads(1), ThreadPoolExecutor(usable_cores()) as pool, progress("decoding", len(clips)) as report:
        fingerprints = map_ahead(pool, fingerprint_clip, clips, usable_cores())
        for windows in read_ahead(pool, map(decode, clips), usable_cores()):
            position, content, error = file.tell(), hashlib.sha1(), None
            audible: list[bool] = []
            for window in windows:
                if isinstance(window, AudioError):
                    file.truncate(file.seek(position))
                    audible, error = [], str(window)
                else:
                    frames, sounds, samples_hash = window
                    file.write(frames.tobytes())
                    audible.append(sounds)
                    content.update(samples_hash)
                    shape = frames.shape
            entries.append(Entry(audible, content.hexdigest()[:16], error, next(fingerprints).hex()))
            report(len(entries))
    return {"shape": (sum(len(entry.audible) for entry in entries), *shape), "entries": entries}
