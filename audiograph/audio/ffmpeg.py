"""The general decoder: whatever FFmpeg recognises in the bytes of a file or a pipe."""

import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any

import av
import numpy as np

from audiograph.audio.byte_access import Cursor, FileBytes, PipeBytes, Recent
from audiograph.audio.chunks import MAX_PADDING
from audiograph.audio.track import Blocks, block_frames, silence
from audiograph.runtime.errors import AudioError

# No protocol has this name, so a playlist or a reference can open neither files nor addresses.
OPTIONS = {"protocol_whitelist": "none"}
FILE_OPTIONS = {"indexmem": str(2**24)}  # bytes; keeps the index of a day-long MP3 dense
LIVE_OPTIONS = {"analyzeduration": "1000000", "ignore_length": "1"}
SUBTYPES = {"u8": "PCM_U8", "s16": "PCM_16", "s32": "PCM_24"}
LEAD_IN = 1  # seconds decoded before a stretch, as a frame draws on those before it
MIN_GAP, MAX_GAP = 0.1, 60  # seconds; timestamps that jump by less are jitter, and by more a new clock
COUNTED, MIN_COUNTED_GAP = {"mp3", "avi"}, 0.005  # formats whose timestamps are a count, so without jitter
PAST_THE_END = 10**7  # seconds

# Options are chosen before the format is known, and each format takes those that it has.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)

Placed = Iterator[tuple[int, np.ndarray]]  # blocks, each after the number of its first frame


@contextmanager
def named_errors(advice: str = "") -> Iterator[None]:
    try:
        yield
    except AudioError:
        raise
    except (av.FFmpegError, ValueError) as error:
        raise AudioError(f"is not audio, or is damaged ({getattr(error, 'strerror', error)}){advice}") from None


class Feed:
    """A cursor for PyAV, which would take Ctrl-C during a read for the end of the file."""

    def __init__(self, cursor: Cursor) -> None:
        self.seekable, self.seek, self.tell = cursor.seekable, cursor.seek, cursor.tell
        self.failure: BaseException | None = None
        # Unlike a function, a generator is already within its `try` when it starts to run.
        next(reads := self.reads(cursor))
        self.read = reads.send

    def reads(self, cursor: Cursor) -> Generator[bytes, int, None]:
        data = b""
        try:
            while True:
                data = cursor.read((yield data))
        except (OSError, KeyboardInterrupt) as failure:
            self.failure = failure
        while True:
            yield b""

    @contextmanager
    def raising(self) -> Iterator[None]:
        try:
            yield
        finally:
            if failure := self.failure:
                self.failure = None
                raise failure


class Decoder:
    """One open container. Its first frame sets time zero, the rate and the channels."""

    def __init__(self, cursor: Cursor, options: dict[str, str]) -> None:
        self.cursor, self.feed = cursor, Feed(cursor)
        with self.feed.raising():
            self.container = av.open(self.feed, "r", container_options=OPTIONS | options)
        streams = [stream for stream in self.container.streams.audio if stream.codec_context]
        if not streams:
            raise AudioError("has an unknown audio codec" if self.container.streams.audio else "has no audio stream")
        self.stream = streams[0]
        kind = self.container.format.name
        if (kind, self.stream.codec_context.name) == ("caf", "alac"):  # FFmpeg would trim the last packet twice
            self.stream.codec_context.options = {"flags2": "+skip_manual"}
        self.min_gap = MIN_COUNTED_GAP if kind in COUNTED else MIN_GAP
        frames = decoded(self.packets())
        if (first := first_sound(frames)) is None:
            raise AudioError("has a header but no samples")
        self.from_start: Iterator[Any] | None = chain([first], frames)
        self.origin, self.sample_rate, self.layout = first.time or 0, first.sample_rate, first.layout
        self.subtype = SUBTYPES.get(first.format.packed.name)
        self.steady = True  # until the timestamps are seen to start again

    def packets(self) -> Iterator[Any]:
        """A file may break off within its last packet. Any other failure would cut it short."""
        reached = largest = 0
        try:
            with self.feed.raising():
                for packet in self.container.demux(self.stream):
                    reached, largest = (packet.pos or reached) + packet.size, max(largest, packet.size)
                    yield packet
        except av.FFmpegError:
            if self.cursor.position - reached > 2 * largest + MAX_PADDING or self.cursor.read(1):
                raise

    def start(self) -> Placed | None:
        """Everything, if nothing has been read yet."""
        frames, self.from_start = self.from_start, None
        return frames and self.placed(frames, 0)

    def seek(self, seconds: float) -> Placed | None:
        """Everything from somewhat before `seconds` on, if the container can find the place."""
        claimed = (self.container.duration or 0) / av.time_base
        for target in (seconds - LEAD_IN, seconds - 10 * LEAD_IN, min(seconds, claimed) - 30 * LEAD_IN):
            if target <= 0 or not self.steady:
                break
            self.from_start = None
            with suppress(av.FFmpegError, AudioError), self.feed.raising():
                self.container.seek(round((self.origin + target) * av.time_base))
                packets = self.packets()
                if self.container.format.name == "ogg":  # a page's times are known from the page before
                    packets = chain.from_iterable(
                        page for _, page in islice(groupby(packets, attrgetter("pos")), 1, None)
                    )
                first = first_sound(frames := decoded(packets))
                if first and first.time is not None and first.time - self.origin <= seconds - LEAD_IN / 2:
                    return self.placed(chain([first], frames), round((first.time - self.origin) * self.sample_rate))
        return None

    def placed(self, frames: Iterable[Any], position: int) -> Placed:
        """Silence stands in for what is damaged or missing, so that later times stay true."""
        rate, channels, origin = self.sample_rate, self.layout.nb_channels, self.origin
        form = converter = None
        for frame in frames:
            if isinstance(frame, float):
                blocks: Iterable[np.ndarray] = silence(round(min(frame, MAX_GAP) * rate), channels)
            else:
                if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    converter = av.AudioResampler("fltp", self.layout, rate)  # which most codecs give already
                gap = 0 if frame.time is None else frame.time - origin - position / rate
                if not -MIN_GAP < gap < MAX_GAP:
                    origin, gap, self.steady = origin + gap, 0, False
                assert converter is not None
                blocks = [as_array(part) for part in converter.resample(frame)]
                if gap > self.min_gap:
                    blocks = chain(silence(round(gap * rate), channels), blocks)
            for block in blocks:
                yield position, block
                position += len(block)


def decoded(packets: Iterable[Any]) -> Iterator[Any]:
    """Frames; for packets that cannot be decoded, their seconds as a float, once sound follows them."""
    good = bad = 0
    lost, cause = 0.0, ""
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            bad, cause = bad + 1, error.strerror
            lost += float((packet.duration or 0) * packet.time_base)
            continue
        if frames and lost:
            yield lost
            lost = 0.0
        good += bool(frames)
        yield from frames
    if bad and not good:
        raise AudioError(f"is not audio, or is damaged ({cause})")
    if bad > 3 + good / 10:
        raise AudioError(f"is damaged: {bad} of its {bad + good} packets cannot be decoded")


def as_array(frame: Any) -> np.ndarray:
    return np.array([np.frombuffer(plane, np.float32, frame.samples) for plane in frame.planes]).T


def first_sound(frames: Iterator[Any]) -> Any:
    return next((frame for frame in frames if not isinstance(frame, float)), None)


# An open container holds FFmpeg's index of the file, which takes time to build, but no file descriptor.
idle_decoders: Recent[Decoder] = Recent(4)


class FfmpegTrack:
    def __init__(self, data: FileBytes, options: dict[str, str] | None = None) -> None:
        self.data, self.options = data, FILE_OPTIONS | (options or {})
        with named_errors():
            self.decoder: Decoder | None = self.borrow()
        self.sample_rate: int = self.decoder.sample_rate
        self.subtype = self.decoder.subtype

    def open(self) -> Decoder:
        return Decoder(Cursor(self.data.read, self.data.size), self.options)

    def borrow(self) -> Decoder:
        decoder = idle_decoders.pop(self.data.key) or self.open()
        decoder.cursor.read_at = self.data.read
        return decoder

    @contextmanager
    def reading(self, seconds: float) -> Iterator[Placed]:
        with named_errors():
            decoder, self.decoder = self.decoder or self.borrow(), None
            if not (placed := decoder.seek(seconds) or decoder.start()):
                steady, decoder = decoder.steady, self.open()
                decoder.steady, placed = steady, decoder.start()
            assert placed is not None
            with decoder.feed.raising():
                yield placed
        idle_decoders.put(self.data.key, decoder)

    def count_frames(self) -> int:
        with self.reading(PAST_THE_END) as placed:
            return max((position + len(block) for position, block in placed), default=0)

    def blocks(self, first: int, last: int) -> Iterator[np.ndarray]:
        held, count = [], 0
        with self.reading(first / self.sample_rate) as placed:
            for position, block in placed:
                if position >= last:
                    break
                if position + len(block) > first:
                    held.append(block[max(first - position, 0) : last - position])
                    count += len(held[-1])
                if count >= block_frames(block.shape[1]):
                    yield np.concatenate(held)
                    held, count = [], 0
        if held:
            yield np.concatenate(held)


def piped(pipe: PipeBytes, start: int) -> Blocks:
    """Yield each frame as soon as it is decoded."""
    with named_errors("; formats that keep an index at their end, such as M4A, must be given as files"):
        decoder = Decoder(Cursor(lambda offset, count: pipe.take(start + offset, count)), LIVE_OPTIONS)
        for _, block in decoder.start() or ():
            yield block, decoder.sample_rate
