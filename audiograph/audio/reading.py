"""Streaming a recording as blocks of samples, at the model's rate or at its own."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import soxr

from audiograph.audio.arrays import array_blocks, chunk_blocks
from audiograph.audio.byte_access import FileBytes, PipeBytes, file_version
from audiograph.audio.decoding import open_tracks, pipe_blocks
from audiograph.audio.track import ENDLESS, Blocks, Track
from audiograph.runtime.errors import AudioError

MIN_RATE, MAX_RATE = 1000, 1_000_000
MAX_CHANNELS = 256
HEAD_BYTES = 4096
MAX_AMPLITUDE = 1e12  # beyond it, power overflows float32


@dataclass(frozen=True)
class Source:
    """A recording, or one stretch or channel of it.

    `audio` is a file, a binary pipe, an array (S,) or (S, channels), or an iterable of such arrays.
    Arrays need `sample_rate`. A pipe or an iterator can be read once.
    """

    audio: Path | BinaryIO | np.ndarray | Iterable[np.ndarray]
    sample_rate: int = 0
    start: float = 0
    end: float | None = None
    channel: int | None = None


class Original(NamedTuple):
    samples: np.ndarray  # float32 (S, channels)
    sample_rate: int
    subtype: str | None  # soundfile's name for uncompressed or lossless samples, such as PCM_16


def read_blocks(source: Source, sample_rate: int) -> Iterator[np.ndarray]:
    """Yield (S, channels) blocks at `sample_rate`, or raise AudioError with the cause."""
    return resampled(checked(decode(source), source), sample_rate)


def read_original(source: Source) -> Original:
    """A stretch as it was recorded: at its own rate and, unless the source picks one, with all channels."""
    subtypes: set[str | None] = set()
    blocks = checked(decode(source, subtypes), source)
    first, rate = next(blocks)
    samples = np.concatenate(list(resampled(chain([(first, rate)], blocks), rate)))
    return Original(samples, rate, subtypes.pop() if len(subtypes) == 1 else None)


def read_duration(path: Path) -> float:
    """A file's true length in seconds, found without decoding it."""
    with opened(path) as tracks:
        return sum(track.count_frames() / track.sample_rate for track in tracks)


def resampled(blocks: Blocks, sample_rate: int) -> Iterator[np.ndarray]:
    """The rate can change where files were joined."""
    for native_rate, run in groupby(blocks, lambda pair: pair[1]):
        if native_rate == sample_rate:
            yield from (block for block, _ in run)
            continue
        resampler = None
        for block, _ in run:
            resampler = resampler or soxr.ResampleStream(native_rate, sample_rate, block.shape[1])
            yield resampler.resample_chunk(block)
        assert resampler is not None
        yield resampler.resample_chunk(block[:0], last=True)


def checked(blocks: Blocks, source: Source) -> Blocks:
    """At least one block, each of usable samples and with the same channels."""
    width = 0
    for block, sample_rate in blocks:
        if not len(block):
            continue
        check_rate(sample_rate)
        channels = block.shape[1]
        if channels > MAX_CHANNELS:
            raise AudioError(f"has {channels} channels, and the limit is {MAX_CHANNELS}")
        if source.channel is not None:
            if source.channel > channels:
                raise AudioError(f"has no channel {source.channel}, only {channels}")
            block = block[:, source.channel - 1 : source.channel]
        if not -MAX_AMPLITUDE < block.min() <= block.max() < MAX_AMPLITUDE:
            raise AudioError("has NaN, infinite or impossibly large samples")
        width = width or block.shape[1]
        if block.shape[1] != width:
            block = block.mean(axis=1, keepdims=True).repeat(width, axis=1)
        yield np.ascontiguousarray(block), sample_rate
    if not width:
        raise AudioError(f"has no samples after {source.start:g} s" if source.start else "has no samples")


def check_rate(sample_rate: int) -> None:
    if not MIN_RATE <= sample_rate <= MAX_RATE:
        raise AudioError(f"its sample rate of {sample_rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")


def decode(source: Source, subtypes: set[str | None] | None = None) -> Blocks:
    """The source's stretch, unchecked. `subtypes` is told how each track that is read stores its samples."""
    audio = source.audio
    try:
        if isinstance(audio, Path):
            yield from file_blocks(audio, source.start, source.end, set() if subtypes is None else subtypes)
        elif hasattr(audio, "read"):
            yield from stretch(pipe_blocks(PipeBytes(cast(BinaryIO, audio))), source)
        elif isinstance(audio, np.ndarray):
            yield from stretch(array_blocks(audio, source.sample_rate), source)
        else:
            yield from stretch(chunk_blocks(audio, source.sample_rate), source)
    except OSError as error:
        raise AudioError(f"cannot be read ({error.strerror or error})") from None


def file_blocks(path: Path, start: float, end: float | None, subtypes: set[str | None]) -> Blocks:
    with opened(path) as tracks:
        elapsed, previous = 0.0, None
        for track in tracks:
            if previous and (start or end is not None):
                elapsed += previous.count_frames() / previous.sample_rate
            rate, previous = track.sample_rate, track
            first = max(round((start - elapsed) * rate), 0)
            last = ENDLESS if end is None else round((end - elapsed) * rate)
            if last <= 0:
                break
            for block in track.blocks(first, last):
                subtypes.add(track.subtype)
                first += len(block)
                yield block, rate
            if first == last:
                break


@contextmanager
def opened(path: Path) -> Iterator[Iterator[Track]]:
    """A file's tracks. Leaving the block raises AudioError if the file is no longer the one that was opened."""

    def usable(track: Track) -> Track:
        check_rate(track.sample_rate)
        return track

    def check_unchanged() -> None:
        if file_version(path.stat()) != version:
            raise AudioError("changed while it was read")

    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise AudioError("cannot be read (no permission, or not a regular file)")
        if status.st_size == 0:
            raise AudioError("is an empty file")
        version = file_version(status)
        with path.open("rb", buffering=0) as file:
            try:
                yield map(
                    usable, open_tracks(FileBytes(file, version, file.read(HEAD_BYTES), status.st_size), path.name)
                )
            except AudioError:
                check_unchanged()  # which would be the real cause
                raise
        check_unchanged()
    except OSError as error:
        raise AudioError(f"cannot be read ({error.strerror})") from None


def stretch(blocks: Blocks, source: Source) -> Blocks:
    """Keep what lies between the source's start and end."""
    elapsed = 0.0
    for rate, run in groupby(blocks, lambda pair: pair[1]):
        check_rate(rate)
        first = round((source.start - elapsed) * rate)
        last = ENDLESS if source.end is None else round((source.end - elapsed) * rate)
        position = 0
        for block, _ in run:
            yield block[max(first - position, 0) : max(last - position, 0)], rate
            position += len(block)
            if position >= last:
                return
        elapsed += position / rate
