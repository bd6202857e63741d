"""Telling one compressed file from several joined end to end, whose times each start again at zero."""

import re
from itertools import pairwise

from audiograph.audio.byte_access import FileBytes, Recent

# Formats that say how they begin only once. MP3 and its like need no help: FFmpeg counts their frames.
JOINABLE = re.compile(rb"OggS|fLaC|FLV\x01|\x1a\x45\xdf\xa3|....ftyp|0&\xb2u|MAC |TTA1|\.snd", re.DOTALL)
ALWAYS_SEARCHED = 2**26  # bytes; a larger file is searched if its counters look wrong
SEARCH_BYTES, PROBE_BYTES, PROBES = 2**20, 2**17, 16

known_starts: Recent[list[int]] = Recent(64)


def split_joined(data: FileBytes) -> list[FileBytes]:
    head = data.read(0, 8)
    if not JOINABLE.match(head):
        return [data]
    starts = known_starts.get(data.key, lambda: [0] if is_evidently_one(data, head) else find_starts(data, head))
    return [data.part(start, end) for start, end in pairwise([*starts, data.size])]


def find_starts(data: FileBytes, head: bytes) -> list[int]:
    """Where the file's first bytes occur again."""
    found = []
    for offset in range(0, data.size, SEARCH_BYTES):
        piece = data.read(offset, SEARCH_BYTES + len(head) - 1)
        found += [offset + match.start() for match in re.finditer(re.escape(head), piece)]
    if head.startswith(b"OggS"):  # streams that play together have their first pages side by side
        return [0] + [
            at for last, at in pairwise(found) if at - last > 1024 or b"OggS" in data.read(last + 4, at - last - 4)
        ]
    return found


def is_evidently_one(data: FileBytes, head: bytes) -> bool:
    """Spare a large file the search, if the numbers of its pages or frames keep rising."""
    if data.size <= ALWAYS_SEARCHED:
        return False
    ends = [data.size * probe // PROBES for probe in range(1, PROBES + 1)]
    if head.startswith(b"OggS"):
        numbers = [last_ogg_page(before(data, end), data.read(14, 4)) for end in ends]
    elif head.startswith(b"fLaC") and flac_length_holds(data):
        numbers = [last_flac_frame(before(data, end)) for end in ends]
    else:
        return not head.startswith(b"fLaC")
    return all(0 <= earlier < later for earlier, later in pairwise(numbers))


def flac_length_holds(data: FileBytes) -> bool:
    """Whether the header's count of samples ends within the file's last frame."""
    info = data.read(8, 18)
    frame_size, claimed = int.from_bytes(info[2:4]), int.from_bytes(info[13:]) % 2**36
    return claimed > 0 < frame_size and last_flac_frame(before(data, data.size)) == (claimed - 1) // frame_size


def before(data: FileBytes, end: int) -> bytes:
    return data.read(max(end - PROBE_BYTES, 0), min(end, PROBE_BYTES))


def last_ogg_page(piece: bytes, serial: bytes) -> int:
    """The sequence number of the last page, or -1 if it is of another stream."""
    page = piece[piece.rfind(b"OggS\0", 0, -22) :][:22]
    return int.from_bytes(page[18:], "little") if page[14:18] == serial else -1


def last_flac_frame(piece: bytes) -> int:
    """The number of the last frame whose header's checksum is right, or -1."""
    position = max(len(piece) - 6, 0)
    while (position := piece.rfind(b"\xff\xf8", 0, position)) >= 0:
        header = piece[position : position + 16]
        ones = 8 - (header[4] ^ 255).bit_length()  # the number is coded as in UTF-8
        end = 4 + max(ones, 1)
        extras = {6: 1, 7: 2}.get(header[2] >> 4, 0) + {12: 1, 13: 2, 14: 2}.get(header[2] & 15, 0)
        if crc8(header[: end + extras + 1]) == 0:
            number = header[4] & (127 >> ones)
            for byte in header[5:end]:
                number = number << 6 | byte & 63
            return number
    return -1


def crc8(data: bytes) -> int:
    remainder = 0
    for byte in data:
        remainder ^= byte
        for _ in range(8):
            remainder = (remainder << 1) ^ (0x107 if remainder & 128 else 0)
    return remainder
