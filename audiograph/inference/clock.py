"""When a recording began, as its recorder wrote it down. A file's own dates change when it is copied."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from audiograph.audio.byte_access import FileBytes
from audiograph.audio.chunks import RIFF, find_samples
from audiograph.audio.reading import HEAD_BYTES
from audiograph.runtime.errors import AudioError

YEARS = range(1980, 2100)  # a clock that was never set starts in 1970
MAX_CHUNKS, MAX_GUANO_BYTES = 64, 2**16
# 20240501_053000.WAV, S4A01234_20240501$053000.wav, and with milliseconds 20240501_053000_250.WAV
IN_NAME = re.compile(r"(?<![0-9])([0-9]{8})[_$T-]([0-9]{6})(?:_([0-9]{3}))?(?![0-9])")
PIECE = re.compile(r"(?i)[-_ .](part|piece|seg|segment|chunk|slice)[-_ ]?\d+$")  # named for the whole's start
GUANO_TIME = re.compile(rb"(?m)^[ \t]*Timestamp[ \t]*:\s*(\d{4}-\d\d-\d\d[T ]\d[^\r\n\0]*)")
AUDIOMOTH_COMMENT = re.compile(
    rb"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4}) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
)


def start_time(path: Path) -> datetime | None:
    """From GUANO, else the name, else AudioMoth's comment, which editors copy into every piece that they cut."""
    try:
        with path.open("rb", buffering=0) as file:
            data = FileBytes(file, (), file.read(HEAD_BYTES), path.stat().st_size)
            if stamped := guano_time(data):
                return stamped
    except OSError as error:
        raise AudioError(f"cannot be read ({error.strerror})") from None
    if PIECE.search(path.stem):
        return None
    named, commented = time_in_name(path.stem), audiomoth_time(data.head)
    if named and commented and abs(commented.replace(tzinfo=None) - named) < timedelta(seconds=1):
        return commented  # which also has the zone
    return named or commented


def time_in_name(name: str) -> datetime | None:
    times = {parsed(f"{day}T{time}.{fraction or 0}") for day, time, fraction in IN_NAME.findall(name)} - {None}
    return times.pop() if len(times) == 1 else None


def guano_time(data: FileBytes) -> datetime | None:
    samples = find_samples(data.read)
    if samples is None or samples.layout is not RIFF:
        return None
    position = RIFF.first
    for _ in range(MAX_CHUNKS):
        if not (chunk := RIFF.chunk(data.read, position)):
            break
        if chunk.name == b"guan":
            found = GUANO_TIME.search(data.read(chunk.start, min(chunk.end - chunk.start, MAX_GUANO_BYTES)))
            return parsed(found[1].decode("latin-1").strip()) if found else None
        end = samples.true_end(data.read, data.size) if chunk.name == RIFF.samples else chunk.end
        position = RIFF.after(data.read, chunk.start, end)
    return None


def audiomoth_time(header: bytes) -> datetime | None:
    if not (found := AUDIOMOTH_COMMENT.search(header)):
        return None
    time, day, month, year, sign, hours, minutes = (part.decode() for part in found.groups(b""))
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    local = parsed(f"{year}-{month}-{day}T{time}")
    if local is None or offset.days:
        return None
    return local.replace(tzinfo=timezone(-offset if sign == "-" else offset))


def parsed(text: str) -> datetime | None:
    with suppress(ValueError):
        # Song Meters write an offset's hour with one digit, as in -4:00.
        time = datetime.fromisoformat(re.sub(r"(?<=[+-])(\d:\d\d)$", r"0\1", text))
        return time if time.year in YEARS else None
    return None


def clock_text(began: datetime | None, seconds: float) -> str:
    """ISO 8601, such as 2024-05-01T05:30:12.400; empty if the recording has no time."""
    return (began + timedelta(milliseconds=round(seconds * 1000))).isoformat("T", "milliseconds") if began else ""
