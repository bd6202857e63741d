"""Where the samples of a WAV, RF64, W64, AIFF or CAF file really lie, whatever its header counts."""

import re
import struct
from typing import NamedTuple

from audiograph.audio.byte_access import ReadAt

WRAP = 2**32  # a size field holds the true size modulo this
MAX_METADATA = 2**26  # bytes in one chunk
MAX_PADDING = 4096
FILE_START = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE|FORM....AIF[FC]|caff\0\x01|riff\x2e\x91", re.DOTALL)
NAME = re.compile(rb"[ -~]{4}")
TAG = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX")


class Chunk(NamedTuple):
    name: bytes
    start: int
    end: int


class Layout(NamedTuple):
    """How one family of files frames its chunks."""

    header: struct.Struct  # name and size
    first: int = 12
    alignment: int = 2
    samples: bytes = b"data"
    before_samples: int = 0  # bytes within their chunk
    counted_header: int = 0  # bytes of the header that its size includes

    @property
    def byte_order(self) -> str:
        return self.header.format[0]

    def chunk(self, read: ReadAt, position: int) -> Chunk | None:
        header = read(position, self.header.size)
        if len(header) < self.header.size or not NAME.match(header):
            return None
        name, size = self.header.unpack(header)
        start, size = position + len(header), max(size - self.counted_header, 0)
        return Chunk(name, start, start + size) if size <= MAX_METADATA or name == self.samples else None

    def after(self, read: ReadAt, start: int, end: int) -> int:
        """Where the next chunk begins. Some writers leave out the padding."""
        padding = (start - end) % self.alignment
        return end + padding if padding and not NAME.match(read(end, 4)) else end


RIFF = Layout(struct.Struct("<4sI"))
LAYOUTS = {
    **dict.fromkeys((b"RIFF", b"RF64", b"BW64"), RIFF),
    b"RIFX": Layout(struct.Struct(">4sI")),
    b"FORM": Layout(struct.Struct(">4sI"), samples=b"SSND", before_samples=8),
    b"caff": Layout(struct.Struct(">4sq"), first=8, alignment=1, before_samples=4),
    b"riff": Layout(struct.Struct("<4s12xq"), first=40, alignment=8, counted_header=24),
}


class SampleChunk(NamedTuple):
    layout: Layout
    start: int
    claimed_end: int
    wav_format: bytes  # the "fmt " chunk, if there is one

    def ends_at(self, read: ReadAt, position: int) -> bool:
        """Whether only metadata, padding or another file follows, as opposed to more samples."""
        position = self.layout.after(read, self.start, position)
        rest = read(position, MAX_PADDING)
        if TAG.match(rest) or FILE_START.match(rest):
            return True
        if len(rest) < MAX_PADDING:
            return len(rest) < 16 or not rest.strip(b"\0") or rest.startswith(b"TAG") or bool(NAME.match(rest))
        # Samples can spell a chunk's header by chance, but hardly one whose size leads to a second.
        chunk = self.layout.chunk(read, position)
        if not chunk or chunk.name == self.layout.samples or not read(chunk.end - 1, 1):
            return False
        following = read(self.layout.after(read, chunk.start, chunk.end), 8)
        return not following.strip(b"\0") or bool(NAME.match(following) or TAG.match(following))

    def true_end(self, read: ReadAt, size: int) -> int:
        end = self.claimed_end
        while end < size and not self.ends_at(read, end):
            end += WRAP
        return min(end, size)

    def next_file(self, read: ReadAt, end: int) -> int | None:
        """Where a file begins that was joined to this one."""
        position = self.layout.after(read, self.start, end)
        while not FILE_START.match(read(position, 12)):
            if not (chunk := self.layout.chunk(read, position)) or chunk.name == self.layout.samples:
                return None
            position = self.layout.after(read, chunk.start, chunk.end)
        return position


def find_samples(read: ReadAt, start: int = 0) -> SampleChunk | None:
    """The samples of the file that begins at `start`, if it is of these families."""
    head = read(start, 12)
    if not FILE_START.match(head):
        return None
    layout = LAYOUTS[head[:4]]
    position, long_size, wav_format = start + layout.first, 0, b""
    while chunk := layout.chunk(read, position):
        if chunk.name == b"ds64":
            long_size = int.from_bytes(read(chunk.start + 8, 8), "little")
        elif chunk.name == b"fmt " and layout.byte_order == "<":
            wav_format = read(chunk.start, min(chunk.end - chunk.start, 40))
        elif chunk.name == layout.samples:
            first = chunk.start + layout.before_samples
            if chunk.name == b"SSND":
                first += min(int.from_bytes(read(chunk.start, 4), "big"), MAX_METADATA)
            end = chunk.start + long_size if long_size else chunk.end
            return SampleChunk(layout, first, max(end, first), wav_format)
        position = layout.after(read, chunk.start, chunk.end)
    return None
