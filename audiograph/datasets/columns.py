"""Which column of a table of labels is which. What could be read in two ways is refused."""

import re
from collections.abc import Mapping
from itertools import product

from audiograph.datasets.cells import is_time
from audiograph.datasets.table import Table, heading
from audiograph.runtime.errors import InputError

MILLISECONDS = ("ms", "msec", "millis", "milliseconds")
UNITS = ("", "s", "sec", "secs", "second", "seconds", *MILLISECONDS)


def with_units(*words: str) -> tuple[str, ...]:
    return tuple(map("".join, product(words, ("", "time"), UNITS)))


# The first heading of each role is its own name, which wins over the others.
HEADINGS = {
    "file": (
        *("file", "filename", "filepath", "path", "slicefilename", "fname", "audio", "beginpath", "beginfile"),
        *("audiofile", "audiofilename", "audiopath", "audiofilepath", "soundfile", "soundfiles"),
    ),
    "label": (
        *("label", "labels", "class", "classname", "category", "species", "eventlabel", "eventlabels"),
        *("annotation", "primarylabel", "commonname", "scientificname", "speciescode", "scenelabel"),
    ),
    "start": with_units("start", "begin", "onset", "eventonset"),
    "end": with_units("end", "stop", "finish", "eventoffset"),
    "duration": with_units("duration", "dur", "length", "delta"),
    "file_offset": ("fileoffset",),  # Raven's start within one file of a sequence
    "end_file": ("endpath", "endfile"),
    "group": ("group", "recording", "fsid", "srcfile", "identifier"),
    "fold": ("fold",),
    "verdict": ("verdict", "present", "presence"),
}
OFFSET = with_units("offset")  # an end in DCASE's words, a start in librosa's
TIME_ROLES = ("start", "end", "duration", "file_offset")
LIKE_A_TIME = re.compile(
    r"(?!.*(date|day|year|hour|utc|freq|hz))(.*(start|begin|onset|offset).*|from(s|sec)?|t[01]|[tx]min)"
)
NEVER_A_TIME = re.compile(r"(.*(id|index|confidence|score|probability|freq|hz)|target|selection|row|no|unnamed)?\d*")


def has(role: str, headings: set[str], mapped: Mapping[str, str]) -> bool:
    """Whether a row of headings has a column for `role`."""
    accepted = {*HEADINGS[role], *OFFSET * (role in ("start", "end")), heading(mapped.get(role, ""))} - {""}
    return not accepted.isdisjoint(headings)


def choose_columns(table: Table, mapped: Mapping[str, str]) -> dict[str, int]:
    """The column of each role. `mapped` holds the user's headings, an empty one for "none"."""
    headings = table.headings
    # UrbanSound8K's times refer to the uncut recording.
    untimed = not mapped.get("start", "slicefilename" not in headings)
    settled = {*mapped, *TIME_ROLES * untimed, *["end"] * bool(mapped.get("duration"))}
    found = {role: mapped_column(table, role, name) for role, name in mapped.items() if name}

    def free(accepted: tuple[str, ...]) -> list[int]:
        present = [headings.index(name) for name in accepted if name in headings]
        taken = {index for role, index in found.items() if role != "file_offset"}  # which may be the start itself
        present = [index for index in present if index not in taken]
        return [index for index in present if any(table.column(index))] or present[:1]

    for role, accepted in HEADINGS.items():
        if role not in settled and (candidates := free(accepted)):
            found[role] = only_reading(table, role, candidates)
    if not untimed and (offsets := free(OFFSET)):
        if found.keys().isdisjoint(TIME_ROLES):
            name = table.header[offsets[0]]
            raise InputError(f"{table.path}: {name} could be a start or an end; say which, as in {hint('start', name)}")
        if (role := "end" if "start" in found else "start") not in settled:
            found.setdefault(role, offsets[0])
    if "start" not in found and "file_offset" in found:
        found["start"] = found.pop("file_offset")
    if "end" in found or ("start" not in found and "duration" not in mapped):  # then it is the file's length
        found.pop("duration", None)
    if not untimed:
        check_no_times_are_missed(table, found, mapped)
    return {role: found[role] for role in HEADINGS if role in found}


def hint(role: str, name: str) -> str:
    return f"'data.columns={role}:{name}'"


def mapped_column(table: Table, role: str, name: str) -> int:
    if heading(name) not in table.headings:
        raise InputError(f"{table.path} has no column {name} (data.columns), only {', '.join(table.header)}")
    if role in TIME_ROLES and re.search(r"(samples?|frames?|minutes)$", heading(name)):
        raise InputError(f"{table.path}: {name} should be in seconds or milliseconds")
    return table.headings.index(heading(name))


def only_reading(table: Table, role: str, candidates: list[int]) -> int:
    """The first of several columns, if the choice changes nothing that is learned."""
    first, *others = candidates
    if table.headings[first] == role or role not in ("label", *TIME_ROLES):
        return first
    for other in others:
        ours, theirs = table.column(first), table.column(other)
        renamed = len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))
        if not (renamed if role == "label" else ours == theirs) and table.headings[other] != "scenelabel":
            names = table.header[first], table.header[other]
            raise InputError(
                f"{table.path}: the {role} could be {' or '.join(names)}; say which, as in {hint(role, names[0])}"
            )
    return first


def check_no_times_are_missed(table: Table, found: Mapping[str, int], mapped: Mapping[str, str]) -> None:
    """Times under unknown headings would give whole files the labels of their stretches."""
    has_start, has_end = "start" in found, "end" in found or "duration" in found or "end" in mapped
    if has_start and has_end:
        return
    headings, files = table.headings, table.column(found["file"]) if "file" in found else [""] * len(table.lines)
    numeric = [
        index
        for index, name in enumerate(headings)
        if index not in found.values() and not NEVER_A_TIME.fullmatch(name)
        if (cells := list(filter(None, table.column(index))))
        if all(map(is_time, cells))
    ]

    def varies_within_a_file(index: int) -> bool:
        return len(set(zip(files, table.column(index), strict=True))) > len(set(files))

    if has_start and not numeric and varies_within_a_file(found["start"]):
        raise InputError(f"{table.path} has several starts for one file but no ends; add a column end or duration")
    if any(
        has_start or "end" in found or LIKE_A_TIME.fullmatch(headings[i]) or varies_within_a_file(i) for i in numeric
    ):
        names = [table.header[index] for index in numeric]
        missing = ["start"] * (not has_start) + ["end"] * (not has_end)
        example = ",".join(f"{role}:{name}" for role, name in zip(missing, names, strict=False))
        raise InputError(
            f"{table.path}: the numbers under {', '.join(names)} may be times; if so, say which is which, as in "
            f"'data.columns={example}', and if not, add data.columns={'end' if has_start else 'start'}:"
        )


def describe_columns(table: Table, found: Mapping[str, int]) -> str:
    used = [role if table.header[index] == role else f"{role} = {table.header[index]}" for role, index in found.items()]
    unused = [
        name or f"column {index + 1}"
        for index, name in enumerate(table.header)
        if index not in found.values() and any(table.column(index))
    ]
    return ", ".join(used) + f"; not used: {', '.join(unused)}" * bool(unused)
