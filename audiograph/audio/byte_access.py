"""Files and pipes as bytes at an offset, which is all that a decoder gets to see of them."""

import io
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import BinaryIO, Generic, TypeVar

import soundfile

ReadAt = Callable[[int, int], bytes]  # offset, count; fewer bytes come only at the end
Value = TypeVar("Value")


def file_version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class FileBytes:
    """`size` bytes of an open file, from `start` on."""

    file: BinaryIO
    version: tuple[int, ...]
    head: bytes  # of the file; a header is read in many small steps
    size: int
    start: int = 0
    whole: bool = True

    @property
    def key(self) -> Hashable:
        return self.version, self.start, self.size

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        first, count = self.start + offset, min(count, self.size - offset)
        if first + count <= len(self.head):
            return self.head[first : first + count]
        self.file.seek(first)
        return self.file.read(count)

    def part(self, start: int, end: int) -> "FileBytes":
        if (start, end) == (0, self.size):
            return self
        return FileBytes(self.file, self.version, self.head, end - start, self.start + start, whole=False)

    def open_sndfile(self) -> soundfile.SoundFile:
        if not self.whole:
            return SoundStream(Cursor(self.read, self.size))
        self.file.seek(0)
        # libsndfile closes the descriptor even when it fails to open, so it gets its own.
        return SoundStream(os.dup(self.file.fileno()))


class SoundStream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which restarts the decoder."""
        return False


class PipeBytes:
    """Bytes are held until something later is taken, so that a header can be looked at twice."""

    def __init__(self, pipe: BinaryIO) -> None:
        self.receive = getattr(pipe, "read1", pipe.read)  # read1 does not wait for more than has arrived
        self.held = bytearray()
        self.start = 0

    def read(self, offset: int, count: int) -> bytes:
        first = offset - self.start
        while len(self.held) < first + count and (arrived := self.receive(2**16)):
            self.held += arrived
        return bytes(self.held[first : first + count])

    def take(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes, waiting only for the first."""
        if not self.read(offset, 1):
            return b""
        del self.held[: offset - self.start]
        self.start = offset
        return bytes(self.held[:count])


class Cursor:
    """A nameless file object for a library to read; without a size it cannot seek."""

    def __init__(self, read_at: ReadAt, size: int | None = None) -> None:
        self.read_at, self.size, self.position = read_at, size, 0

    @classmethod
    def over(cls, data: bytes) -> "Cursor":
        return cls(lambda offset, count: data[offset : offset + count], len(data))

    def read(self, count: int) -> bytes:
        data = self.read_at(self.position, count)
        self.position += len(data)
        return data

    def seekable(self) -> bool:
        return self.size is not None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(offset + (0, self.position, self.size or 0)[whence], 0)
        return self.position

    def tell(self) -> int:
        return self.position


class Recent(Generic[Value]):
    """What was learned of the files last read, so that their next stretch need not learn it again."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.entries: list[tuple[Hashable, Value]] = []
        self.lock = threading.Lock()

    def pop(self, key: Hashable) -> Value | None:
        with self.lock:
            index = next((index for index, entry in enumerate(self.entries) if entry[0] == key), None)
            return None if index is None else self.entries.pop(index)[1]

    def put(self, key: Hashable, value: Value) -> None:
        with self.lock:
            self.entries = [(key, value), *self.entries[: self.limit - 1]]

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self.lock:
            value = next((value for known, value in self.entries if known == key), None)
        if value is None:
            value = compute()
            if value is not None:
                self.put(key, value)
        return value
