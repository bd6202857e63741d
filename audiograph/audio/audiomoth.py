"""AudioMoth's triggered recordings (T.WAV), with the silence that the recorder skipped put back.

In place of a silence the firmware writes one block of 256 samples. Its first 32 are +1 or -1, the bits
(lowest first) of the number of blocks that it stands for, and the rest are 0.
"""

import re
from collections.abc import Iterator

import numpy as np

from audiograph.audio.byte_access import FileBytes, Recent
from audiograph.audio.pcm import PcmFormat, PcmTrack
from audiograph.audio.track import silence
from audiograph.runtime.errors import AudioError

BLOCK, BITS = 256, 32
SCAN_BYTES = 2**20
MAX_FRAMES = 2**33  # the firmware ends a file at a quarter of this
NAME = re.compile(r"(T|\dt)\.(?i:wav)$")
COMMENT = re.compile(rb"AudioMoth[^\0]*(threshold|trigger)")

known_markers: Recent[np.ndarray] = Recent(64)


def is_triggered(name: str, header: bytes, pcm: PcmFormat) -> bool:
    return (pcm.channels, pcm.subtype) == (1, "PCM_16") and bool(NAME.search(name) or COMMENT.search(header))


def find_markers(samples: FileBytes) -> np.ndarray:
    """Rows of a marker's first frame in the file and the number of frames that it stands for."""
    found = [np.zeros((0, 2), np.int64)]
    for offset in range(0, samples.size, SCAN_BYTES):
        data = samples.read(offset, SCAN_BYTES + 2 * BLOCK)
        values = np.frombuffer(data, "<i2", len(data) // 2)
        # Blocks are aligned with the file or, if the header was written apart, with the first sample.
        for shift in {0, -samples.start // 2 % BLOCK}:
            aligned = values[shift : shift + SCAN_BYTES // 2]
            blocks = aligned[: len(aligned) // BLOCK * BLOCK].reshape(-1, BLOCK)
            rows = np.flatnonzero(np.abs(blocks[:, 0]) == 1)
            rows = rows[(np.abs(blocks[rows, :BITS]) == 1).all(1) & ~blocks[rows, BITS:].any(1)]
            counts = (blocks[rows, :BITS] == 1) @ 2 ** np.arange(BITS)
            found.append(np.column_stack([offset // 2 + shift + rows * BLOCK, counts * BLOCK])[counts > 0])
    markers = np.concatenate(found)
    return markers[markers[:, 0].argsort()]


class TriggeredTrack:
    def __init__(self, stored: PcmTrack) -> None:
        self.stored, self.sample_rate, self.subtype = stored, stored.sample_rate, stored.subtype
        positions, silences = known_markers.get(stored.samples.key, lambda: find_markers(stored.samples)).T
        # Piece i is the stored frames from starts[i] to ends[i], then a silence; it begins at true frame times[i].
        self.starts, self.ends = np.append(0, positions + BLOCK), np.append(positions, stored.count_frames())
        self.times = np.append(0, np.cumsum(self.ends - self.starts + np.append(silences, 0)))
        if self.count_frames() > MAX_FRAMES:
            raise AudioError("is damaged: it marks more skipped silence than an AudioMoth file can hold")

    def count_frames(self) -> int:
        return int(self.times[-1])

    def blocks(self, first: int, last: int) -> Iterator[np.ndarray]:
        for piece in range(np.searchsorted(self.times, first, "right") - 1, len(self.starts)):
            start, end, time = int(self.starts[piece]), int(self.ends[piece]), int(self.times[piece])
            if time >= last:
                return
            yield from self.stored.blocks(start + max(first - time, 0), min(end, start + last - time))
            yield from silence(min(last, int(self.times[piece + 1])) - max(first, time + end - start), 1)
