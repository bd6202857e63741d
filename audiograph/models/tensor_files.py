"""Safetensors files, for checkpoints and for what a run keeps. Reading a header needs no torch.

Python opens them, since the library takes only UTF-8 paths and calls an unreadable file missing.
"""

import json
import zlib
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from safetensors.numpy import load

MAX_HEADER_BYTES = 4_000_000
CHECKSUM, UNSET_CHECKSUM = "crc32", "########"
FINGERPRINTS = "training.fingerprints"  # of the clips that a model has learned from; like the next, it is no weight
EXCERPTS, WINDOWS = "training.excerpts", "training.windows"  # the memory from which a detector rehearses its classes


class Header(NamedTuple):
    metadata: dict[str, str]
    shapes: dict[str, list[int]]
    spans: dict[str, tuple[int, int]]  # in bytes, from `data_start`
    data_start: int


def read_header(path: Path) -> Header:
    """Raises ValueError unless the file is safetensors, and as long as its header says."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        if size > MAX_HEADER_BYTES:
            raise ValueError("no header within the limit")
        try:
            tensors = json.loads(file.read(size))
            metadata = dict(tensors.pop("__metadata__", None) or {})
            shapes = {name: list(map(int, entry["shape"])) for name, entry in tensors.items()}
            spans = {
                name: (int(each["data_offsets"][0]), int(each["data_offsets"][1])) for name, each in tensors.items()
            }
        except (AttributeError, LookupError, TypeError, OverflowError, RecursionError):
            raise ValueError("a malformed header") from None
    if path.stat().st_size != 8 + size + max((end for _, end in spans.values()), default=0):
        raise ValueError("the wrong length")
    return Header(metadata, shapes, spans, 8 + size)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load(path.read_bytes())


def read_bytes_of(path: Path, name: str) -> bytes | None:
    """One tensor's bytes, without reading the others."""
    header = read_header(path)
    if name not in header.spans:
        return None
    start, end = header.spans[name]
    with path.open("rb") as file:
        file.seek(header.data_start + start)
        return file.read(end - start)


def with_checksum(content: bytes) -> bytes:
    """Fill in the `UNSET_CHECKSUM` that the metadata holds."""
    checksum = zlib.crc32(memoryview(content)[8 + int.from_bytes(content[:8], "little") :])
    return content.replace(UNSET_CHECKSUM.encode(), f"{checksum:08x}".encode(), 1)


def chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(2**20), b"")


def checksum_of_rest(file: BinaryIO) -> str:
    return f"{reduce(lambda value, chunk: zlib.crc32(chunk, value), chunks(file), 0):08x}"


def is_whole(path: Path) -> bool:
    """A power cut can leave a file empty, short, or of full length but filled with zeros."""
    try:
        header = read_header(path)
    except (FileNotFoundError, ValueError):
        return False
    with path.open("rb") as file:
        file.seek(header.data_start)
        if CHECKSUM in header.metadata:
            return header.metadata[CHECKSUM] == checksum_of_rest(file)
        return any(chunk.count(0) < len(chunk) for chunk in chunks(file))
