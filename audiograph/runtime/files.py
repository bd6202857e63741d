"""Where files live, and how they are written without risk to earlier ones."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from audiograph.runtime.errors import InputError


def bundled(folder: str) -> Path:
    """`recipes` or `checkpoints`: inside the package once installed, beside it in a clone."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("AUDIOGRAPH_CACHE") or user_cache_path("audiograph")).absolute()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{digest(path.name)}.{os.getpid()}.tmp{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def check_free(path: Path, overwrite: bool, inputs: Iterable[Path] = (), key: str = "out") -> None:
    """Refuse, before any work is done, a file that is an input, an earlier result, or cannot be written.

    `key` is the option that named the file.
    """
    if target := identity(path):
        if not path.resolve().is_file():
            raise InputError(f"{path} is a folder or a device; {key} needs a file name")
        for source in inputs:
            if identity(source) == target:
                same = "an input" if source.absolute() == path.absolute() else f"the input {source}"
                raise InputError(f"{path} is {same}, which is never replaced; choose another {key}")
        if not overwrite:
            raise InputError(f"{path} already exists; choose another {key}, or add overwrite=true")
    check_writable(path.parent)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written to. Nothing is left behind."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"cannot write to {folder}: {existing} is not a folder")
    try:
        TemporaryFile(dir=existing).close()  # permission bits do not tell of a locked card or a network share
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def identity(path: Path) -> tuple[int, int] | None:
    """Equal for every name and link of one file; None if there is none."""
    try:
        status = path.resolve().stat()  # resolved, as `new/../a.wav` is `a.wav` once `new` is made
    except (OSError, RuntimeError):  # the latter for a loop of links
        return None
    return status.st_dev, status.st_ino


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Keep a second process from writing the same results."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(lock_file).acquire(timeout=1)
    except Timeout:
        raise InputError(f"another audiograph process is writing to {lock_file.parent}") from None
    with lock:
        yield


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(path: Path) -> str:
    """Changes whenever the file does: the change time catches copies that keep size and date."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def readable(name: str) -> str:
    """A name from the file system as valid text, whatever the locale made of its bytes."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
