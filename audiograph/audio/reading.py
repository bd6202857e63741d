"""Streaming a recording as blocks of samples at the model's rate."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import soundfile
import soxr

from audiograph.audio.discovery import FFMPEG_SUFFIXES
from audiograph.runtime.errors import AudioError

BLOCK_SAMPLES = 2**19
MIN_RATE, MAX_RATE = 1000, 1_000_000
MAX_CHANNELS = 256
MAX_AMPLITUDE = 1e12  # beyond it, power overflows float32

Blocks = Iterator[tuple[np.ndarray, int]]  # float32 (S, channels), with their sample rate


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


def read_blocks(source: Source, sample_rate: int) -> Iterator[np.ndarray]:
    """Yield (S, channels) blocks at `sample_rate`, or raise AudioError with the cause."""
    resampler = None
    block = None
    for block, native_rate in decode(source):
        block = checked(block, native_rate, source.channel)
        if native_rate != sample_rate and resampler is None:
            resampler = soxr.ResampleStream(native_rate, sample_rate, block.shape[1])
        yield resampler.resample_chunk(block) if resampler else block
    if block is None:
        raise AudioError(f"has no samples after {source.start:g} s" if source.start else "has no samples")
    if resampler:
        yield resampler.resample_chunk(block[:0], last=True)


class Original(NamedTuple):
    samples: np.ndarray  # float32 (S, channels)
    sample_rate: int
    subtype: str | None  # soundfile's name for uncompressed or lossless samples, such as PCM_16


def read_original(source: Source) -> Original:
    """A stretch as it was recorded: at its own rate and, unless the source picks one, with all channels."""
    blocks = [(checked(block, rate, source.channel), rate) for block, rate in decode(source)]
    if not blocks:
        raise AudioError(f"has no samples after {source.start:g} s" if source.start else "has no samples")
    return Original(np.concatenate([block for block, _ in blocks]), blocks[0][1], None)


def read_duration(path: Path) -> float:
    """A file's true length in seconds."""
    return sum(len(block) / rate for block, rate in decode(Source(path)))


def checked(block: np.ndarray, sample_rate: int, channel: int | None) -> np.ndarray:
    channels = block.shape[1]
    if not MIN_RATE <= sample_rate <= MAX_RATE:
        raise AudioError(f"its sample rate of {sample_rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"has {channels} channels, and the limit is {MAX_CHANNELS}")
    if channel is not None:
        if channel > channels:
            raise AudioError(f"has no channel {channel}, only {channels}")
        block = block[:, channel - 1 : channel]
    if not -MAX_AMPLITUDE < block.min() <= block.max() < MAX_AMPLITUDE:
        raise AudioError("has NaN, infinite or impossibly large samples")
    return np.ascontiguousarray(block, dtype=np.float32)


def decode(source: Source) -> Blocks:
    if isinstance(source.audio, np.ndarray):
        yield from stretch(array_blocks(source.audio, source.sample_rate), source)
        return
    if hasattr(source.audio, "read"):
        # read1 returns what has arrived, where read would wait for more.
        pipe = SimpleNamespace(read=getattr(source.audio, "read1", source.audio.read))
        yield from stretch(ffmpeg_blocks(cast(BinaryIO, pipe)), source)
        return
    if not isinstance(source.audio, Path):
        blocks = (block for chunk in source.audio for block in array_blocks(np.asarray(chunk), source.sample_rate))
        yield from stretch(blocks, source)
        return
    try:
        status = source.audio.stat()
        if not stat.S_ISREG(status.st_mode):
            raise AudioError("cannot be read (no permission, or not a regular file)")
        if status.st_size == 0:
            raise AudioError("is an empty file")
        with source.audio.open("rb", buffering=0) as file:
            if source.audio.suffix.lower() in FFMPEG_SUFFIXES:
                yield from stretch(ffmpeg_blocks(file), source)
            else:
                yield from sndfile_blocks(file, source)
    except OSError as error:
        raise AudioError(f"cannot be read ({error.strerror})") from None


def sndfile_blocks(file: BinaryIO, source: Source) -> Blocks:
    try:
        # libsndfile closes the descriptor even when it fails to open, so it gets its own.
        with soundfile.SoundFile(os.dup(file.fileno())) as sound:
            if sound.frames == 0:
                raise AudioError(why_no_frames(file))
            first = min(round(source.start * sound.samplerate), sound.frames)
            last = sound.frames if source.end is None else round(source.end * sound.samplerate)
            if first:
                sound.seek(first)
            size = BLOCK_SAMPLES // sound.channels
            # libsndfile's own conversion of 16-bit samples is several times slower than NumPy's.
            dtype = "int16" if sound.subtype == "PCM_16" else "float32"
            while first < last and len(block := sound.read(min(size, last - first), dtype, always_2d=True)):
                first += len(block)
                yield as_float(block), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise AudioError(f"is not audio, or is damaged ({error.error_string.rstrip('.')})") from None


def why_no_frames(file: BinaryIO) -> str:
    file.seek(0)
    after_header = file.read(2**20).partition(b"data")[2][4:]
    if after_header:
        return "has a header that was never finalised: it counts zero samples, yet data follows"
    return "has a header but no samples"


def ffmpeg_blocks(file: BinaryIO) -> Blocks:
    import av

    try:
        with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise AudioError("has no audio stream")
            to_float = av.AudioResampler(format="flt")
            for packet in container.decode(audio=0):
                for frame in to_float.resample(packet):
                    yield frame.to_ndarray().reshape(frame.samples, -1), frame.sample_rate
    except AudioError:
        raise
    except (av.FFmpegError, ValueError) as error:
        raise AudioError(f"is not audio, or is damaged ({getattr(error, 'strerror', error)})") from None


def array_blocks(samples: np.ndarray, sample_rate: int) -> Blocks:
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise AudioError(f"should be real samples in one or two dimensions, not {samples.dtype}{samples.shape}")
    samples = samples[:, None] if samples.ndim == 1 else samples
    if samples.shape[0] < samples.shape[1]:  # channels first, as torch and librosa give them
        samples = samples.T
    for first in range(0, len(samples) if samples.size else 0, BLOCK_SAMPLES):
        yield as_float(samples[first : first + BLOCK_SAMPLES]), sample_rate


def as_float(block: np.ndarray) -> np.ndarray:
    if block.dtype.kind == "f":
        return block.astype(np.float32, copy=False)
    # Python lists of samples arrive as int64 whatever their depth.
    half_range = 2.0 ** (8 * min(block.itemsize, 4) - 1)
    scaled = np.multiply(block, 1 / half_range, dtype=np.float32)
    return scaled - 1 if block.dtype.kind == "u" else scaled


def stretch(blocks: Iterable[tuple[np.ndarray, int]], source: Source) -> Blocks:
    """Keep what lies between the source's start and end."""
    position = 0
    for block, rate in blocks:
        first = max(round(source.start * rate) - position, 0)
        last = len(block) if source.end is None else round(source.end * rate) - position
        if last <= 0:
            return
        position += len(block)
        if len(kept := block[first:last]):
            yield kept, rate
