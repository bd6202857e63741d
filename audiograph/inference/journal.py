"""Finished recordings' rows, kept on disk so that a killed run continues and memory stays flat."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from audiograph.inference.decision import Prediction
from audiograph.runtime.errors import AudioError, InputError

COMMIT_INTERVAL_SECONDS = 0.5
SCHEMA = """
    PRAGMA synchronous = NORMAL;
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS files (file BLOB PRIMARY KEY, version TEXT);
    CREATE TABLE IF NOT EXISTS rows (file BLOB, fields TEXT, embedding BLOB);
    CREATE INDEX IF NOT EXISTS rows_by_file ON rows (file);
    COMMIT;
"""


class Journal:
    """`version` stands for the file's state, the model and the settings; rows of another one are never served."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.committed = time.monotonic()

    def has(self, file: str, version: str) -> bool:
        query = "SELECT 1 FROM files WHERE file = ? AND version = ?"
        return self.database.execute(query, (os.fsencode(file), version)).fetchone() is not None

    def record(self, file: str, version: str, rows: Iterable[Prediction]) -> None:
        """All of a recording's rows or, if reading it fails part-way, none."""
        key = os.fsencode(file)
        self.forget(key)
        packed = (
            (key, json.dumps(row[:-1]), None if row.embedding is None else row.embedding.tobytes()) for row in rows
        )
        try:
            self.database.executemany("INSERT INTO rows VALUES (?, ?, ?)", packed)
        except AudioError:
            self.forget(key)
            raise
        self.database.execute("INSERT INTO files VALUES (?, ?)", (key, version))
        if time.monotonic() - self.committed > COMMIT_INTERVAL_SECONDS:
            self.database.commit()
            self.committed = time.monotonic()

    def forget(self, key: bytes) -> None:
        self.database.execute("DELETE FROM files WHERE file = ?", (key,))
        self.database.execute("DELETE FROM rows WHERE file = ?", (key,))

    def rows(self, file: str) -> Iterator[Prediction]:
        query = "SELECT fields, embedding FROM rows WHERE file = ? ORDER BY rowid"
        for fields, embedding in self.database.execute(query, (os.fsencode(file),)):
            row = Prediction(*json.loads(fields))
            yield row._replace(embedding=np.frombuffer(embedding, np.float32)) if embedding else row


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Kept at `path` until the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.executescript(SCHEMA)
            try:
                yield Journal(database)
            finally:
                database.commit()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"another audiograph process is using {path}") from None
        raise InputError(f"cannot keep progress in {path}: {error}") from None
    path.unlink()
