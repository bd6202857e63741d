"""Finished recordings' rows, kept on disk so that a killed run continues and memory stays flat."""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from audiograph.inference.decision import Prediction
from audiograph.runtime.console import say
from audiograph.runtime.errors import AudioError, InputError

COMMIT_INTERVAL_SECONDS = 0.5
SIGNATURE = b"SQLite format 3\0"
SCHEMA = """
    CREATE TABLE IF NOT EXISTS files (file BLOB PRIMARY KEY, version TEXT);
    CREATE TABLE IF NOT EXISTS rows (file BLOB, fields BLOB, embedding BLOB);
    CREATE INDEX IF NOT EXISTS rows_by_file ON rows (file);
"""
DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


class Journal:
    """`version` stands for the file's state, the model and the settings; rows of another one are never served.

    It is stored with a checksum of the rows, since SQLite does not notice zeros within a value.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.committed = time.monotonic()

    def has(self, file: str, version: str) -> bool:
        stored = self.database.execute("SELECT version FROM files WHERE file = ?", (os.fsencode(file),)).fetchone()
        return stored is not None and stored[0] == f"{version}:{self.checksum(file)}".encode()

    def checksum(self, file: str) -> int:
        total = 0
        for values in self.packed_rows(file):
            total = zlib.crc32(b"".join(value for value in values if isinstance(value, bytes)), total)
        return total

    def record(self, file: str, version: str, rows: Iterable[Prediction]) -> None:
        """All of a recording's rows or, if reading it fails part-way, none."""
        key = os.fsencode(file)
        self.forget(file)
        packed = (
            (key, json.dumps(row[:-1]), None if row.embedding is None else row.embedding.tobytes()) for row in rows
        )
        try:
            self.database.executemany("INSERT INTO rows VALUES (?, ?, ?)", packed)
        except AudioError:
            self.forget(file)
            raise
        self.database.execute("INSERT INTO files VALUES (?, ?)", (key, f"{version}:{self.checksum(file)}"))
        if time.monotonic() - self.committed > COMMIT_INTERVAL_SECONDS:
            self.database.commit()
            self.committed = time.monotonic()

    def forget(self, file: str) -> None:
        self.database.execute("DELETE FROM files WHERE file = ?", (os.fsencode(file),))
        self.database.execute("DELETE FROM rows WHERE file = ?", (os.fsencode(file),))

    def packed_rows(self, file: str) -> Iterator[tuple[bytes, bytes | None]]:
        query = "SELECT fields, embedding FROM rows WHERE file = ? ORDER BY rowid"
        return self.database.execute(query, (os.fsencode(file),))

    def rows(self, file: str) -> Iterator[Prediction]:
        for fields, embedding in self.packed_rows(file):
            row = Prediction(*json.loads(fields))
            yield row._replace(embedding=np.frombuffer(embedding, np.float32)) if embedding else row


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """Kept at `path` until the block completes. Without a path, nothing is kept."""
    try:
        with closing(reopened(path) if path else connect("")) as database:
            database.executescript(SCHEMA)
            try:
                yield Journal(database)
            finally:
                database.commit()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"another audiograph process is using {path}") from None
        raise InputError(f"cannot keep progress in {path or 'the temporary folder'}: {error}") from None
    if path:
        path.unlink(missing_ok=True)


def connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=1)
    database.text_factory = bytes  # damaged text need not be UTF-8
    with suppress(sqlite3.DatabaseError):  # the next statement fails alike, where the connection can be closed
        database.executescript("PRAGMA synchronous = NORMAL; PRAGMA locking_mode = EXCLUSIVE;")
    return database


def reopened(path: Path) -> sqlite3.Connection:
    """A journal that a power cut has damaged starts again; a file that is no journal is left alone."""
    foreign = InputError(f"{path} is where progress is kept, but holds something else; move it, or choose another out")
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError), path.open("rb") as file:
        if not SIGNATURE.startswith(file.read(len(SIGNATURE)).rstrip(b"\0")):
            raise foreign
    database = connect(path)
    try:
        database.executescript("BEGIN EXCLUSIVE; COMMIT;")  # the lock stays
        if {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")} - {b"files", b"rows"}:
            database.close()
            raise foreign
        if database.execute("PRAGMA integrity_check(1)").fetchone() == (b"ok",):
            return database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in DAMAGED:
            database.close()
            raise
    database.close()
    say(f"{path} is damaged, so the run starts afresh")
    path.unlink()
    return reopened(path)
