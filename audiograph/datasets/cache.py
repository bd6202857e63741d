"""Decoding clips once into a memory-mapped file of frames, cut exactly as prediction cuts them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from filelock import FileLock

from audiograph.audio.windows import read_windows
from audiograph.datasets.clips import Clip
from audiograph.datasets.corpus import FrameStore
from audiograph.models.classifier import AudioClassifier
from audiograph.models.device import torch_threads
from audiograph.runtime.console import progress
from audiograph.runtime.errors import AudioError
from audiograph.runtime.files import atomic, cache_folder, digest, fingerprint, read_json, write_json
from audiograph.runtime.jobs import read_ahead, usable_cores

CACHE_VERSION = 2


class Entry(NamedTuple):
    """What became of one clip."""

    audible: list[bool]  # one per window
    content: str  # equal for copies of one recording
    error: str | None = None


def cached_frames(clips: Sequence[Clip], place: Any, make_model: Callable[[], Any]) -> tuple[FrameStore, list[Entry]]:
    """`place` names the data set and front end, whose outdated cache is replaced. The model is built only on a miss."""
    folder = cache_folder() / "frames" / digest(CACHE_VERSION, place)
    folder.mkdir(parents=True, exist_ok=True)
    key = digest([(clip.source, file_state(clip)) for clip in clips])
    frames_file, index_file = folder / f"{key}.f32", folder / f"{key}.json"
    with FileLock(folder / "lock"):
        index = read_json(index_file) if index_file.exists() and frames_file.exists() else None
        if index is None or frames_file.stat().st_size != 4 * np.prod(index["shape"]):
            for outdated in folder.iterdir():
                if outdated.name != "lock":
                    outdated.unlink()
            with atomic(frames_file) as scratch, scratch.open("wb") as file:
                index = write_frames(clips, make_model().eval(), file)
            write_json(index_file, index)
    return FrameStore(frames_file, tuple(index["shape"])), [Entry(*entry) for entry in index["entries"]]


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
        for windows in read_ahead(pool, map(decode, clips), usable_cores()):
            position, content, error = file.tell(), hashlib.sha1(), None
            audible: list[bool] = []
            for window in windows:
                if isinstance(window, AudioError):
                    file.truncate(file.seek(position))
                    audible, error = [], str(window)
                else:
                    frames, sounds, checksum = window
                    file.write(frames.tobytes())
                    audible.append(sounds)
                    content.update(checksum)
                    shape = frames.shape
            entries.append(Entry(audible, content.hexdigest()[:16], error))
            report(len(entries))
    return {"shape": (sum(len(entry.audible) for entry in entries), *shape), "entries": entries}
