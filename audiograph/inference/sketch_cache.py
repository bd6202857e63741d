"""Sketches on disk: one SQLite file per model, which lets runs share it and makes each write whole or absent."""

import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from audiograph.inference.sketches import Sketch
from audiograph.runtime.errors import InputError

WAIT_SECONDS = 600
SCHEMA = """
PRAGMA page_size = 32768;
CREATE TABLE IF NOT EXISTS sketches (
    path BLOB PRIMARY KEY, version TEXT, seconds REAL, width INTEGER, checksum INTEGER, steps BLOB
);
CREATE INDEX IF NOT EXISTS versions ON sketches (path, version);
"""
SELECT = "SELECT path, seconds, width, checksum, steps FROM sketches WHERE path BETWEEN ? AND ? ORDER BY path"


class DamagedCache(Exception):
    """What was damaged has been removed, so the work can be tried again."""


class SketchCache:
    """Recordings are known by the bytes of their absolute paths."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def versions(self, paths: Collection[bytes]) -> dict[bytes, str]:
        """Of these recordings, and of all that sort among them."""
        query = "SELECT path, version FROM sketches INDEXED BY versions WHERE path BETWEEN ? AND ?"
        return dict(self.connection.execute(query, (min(paths), max(paths))))

    def write(self, entries: Iterable[tuple[bytes, str, Sketch]]) -> None:
        def row(path: bytes, version: str, sketch: Sketch) -> tuple[object, ...]:
            width, steps = sketch.steps.shape[1], sketch.steps.tobytes()
            return path, version, sketch.seconds, width, checksum(path, sketch.seconds, width, steps), steps

        with self.connection:
            rows = (row(*entry) for entry in entries)
            self.connection.executemany("INSERT OR REPLACE INTO sketches VALUES (?, ?, ?, ?, ?, ?)", rows)

    def forget(self, paths: Iterable[bytes]) -> None:
        with self.connection:
            for path in paths:
                self.connection.execute("DELETE FROM sketches WHERE path = ?", (path,))

    def read(self, paths: Collection[bytes]) -> Iterator[tuple[bytes, Sketch]]:
        """In the order of their paths."""
        missing = set(paths)
        for path, seconds, width, expected, steps in self.connection.execute(SELECT, (min(paths), max(paths))):
            if path in missing and isinstance(steps, bytes) and checksum(path, seconds, width, steps) == expected:
                missing.remove(path)
                yield path, Sketch(np.ndarray((len(steps) // width, width), np.int8, steps), seconds)
        if missing:
            self.forget(missing)
            raise DamagedCache


def checksum(path: bytes, seconds: float, width: int, steps: bytes) -> int:
    return zlib.crc32(steps, zlib.crc32(b"%b %a %a" % (path, float(seconds or 0), width)))


@contextmanager
def open_cache(file: Path) -> Iterator[SketchCache]:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, WAIT_SECONDS)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.executescript(SCHEMA)
            yield SketchCache(connection)
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise unusable(file, str(error)) from None
        file.unlink(missing_ok=True)
        raise DamagedCache from None
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise unusable(file, str(error.strerror)) from None


def unusable(file: Path, cause: str) -> InputError:
    return InputError(f"cannot keep embeddings in {file} ({cause}); set AUDIOGRAPH_CACHE to another folder")
