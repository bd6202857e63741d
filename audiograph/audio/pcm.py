"""Uncompressed samples, read straight from a file or a pipe."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
import soundfile

from audiograph.audio.byte_access import FileBytes, PipeBytes
from audiograph.audio.chunks import WRAP, SampleChunk
from audiograph.audio.track import as_float, block_frames

LIVE_BLOCK_SECONDS = 0.25
TYPES = {"PCM_U8": "u1", "PCM_S8": "i1", "PCM_16": "i2", "PCM_24": "i3", "PCM_32": "i4", "FLOAT": "f4", "DOUBLE": "f8"}


class PcmFormat(NamedTuple):
    sample_rate: int
    channels: int
    subtype: str
    byte_order: str

    @classmethod
    def of(cls, sound: soundfile.SoundFile, chunk: SampleChunk) -> "PcmFormat | None":
        if sound.subtype not in TYPES:
            return None
        # arecord's S24_LE counts 24 bits and stores 32.
        frame_bytes = int.from_bytes(chunk.wav_format[12:14], "little")
        subtype = "PCM_32" if (sound.subtype, frame_bytes) == ("PCM_24", 4 * sound.channels) else sound.subtype
        byte_order = {"LITTLE": "<", "BIG": ">"}.get(sound.endian, chunk.layout.byte_order)
        return cls(sound.samplerate, sound.channels, subtype, byte_order)

    @property
    def frame_bytes(self) -> int:
        return self.channels * int(TYPES[self.subtype][1])

    def decode(self, data: bytes) -> np.ndarray:
        """The whole frames in `data`."""
        count = len(data) // self.frame_bytes * self.channels
        if self.subtype == "PCM_24":  # as overlapping 32-bit words, less each one's lowest byte
            padded = b"\0" + data if self.byte_order == "<" else data + b"\0"
            samples = np.ndarray(count, self.byte_order + "i4", padded, strides=(3,)) & -256
        else:
            samples = np.frombuffer(data, self.byte_order + TYPES[self.subtype], count)
        return as_float(samples).reshape(-1, self.channels)


class PcmTrack:
    def __init__(self, samples: FileBytes, pcm: PcmFormat) -> None:
        self.samples, self.pcm = samples, pcm
        self.sample_rate = pcm.sample_rate
        self.subtype: str | None = pcm.subtype

    def count_frames(self) -> int:
        return self.samples.size // self.pcm.frame_bytes

    def blocks(self, first: int, last: int) -> Iterator[np.ndarray]:
        last, step, width = min(last, self.count_frames()), block_frames(self.pcm.channels), self.pcm.frame_bytes
        for frame in range(first, last, step):
            yield self.pcm.decode(self.samples.read(frame * width, min(step, last - frame) * width))


def piped_pcm(pipe: PipeBytes, chunk: SampleChunk, pcm: PcmFormat) -> Generator[tuple[np.ndarray, int], None, int]:
    """Yield samples as they arrive, and return the offset at which they ended."""
    limit = max(int(LIVE_BLOCK_SECONDS * pcm.sample_rate), 1) * pcm.frame_bytes
    position, end, data = chunk.start, chunk.claimed_end, b""
    while True:
        if position == end:
            if chunk.ends_at(pipe.read, end):
                return end
            end += WRAP
        if not (arrived := pipe.take(position, min(limit - len(data), end - position))):
            return position
        position += len(arrived)
        data += arrived
        if len(block := pcm.decode(data)):
            data = data[len(block) * pcm.frame_bytes :]
            yield block, pcm.sample_rate
