"""ESC-50 and its ESC-10 subset (Piczak 2015), in the official layout."""

from pathlib import Path

from audiograph.audio.reading import Source
from audiograph.datasets.corpus import Clip, Listing
from audiograph.datasets.table import read_table
from audiograph.runtime.errors import InputError

FOLDER = "ESC-50-master"
TABLE = "meta/esc50.csv"
COLUMNS = {name: (name.replace("_", ""),) for name in ("filename", "fold", "target", "category", "esc10", "src_file")}


def list_esc50(root: Path, subset: bool = False) -> Listing:
    root = root / FOLDER if (root / FOLDER).is_dir() else root
    if not (root / TABLE).is_file():
        raise InputError(f"{root} has no {TABLE}; name the unpacked ESC-50 folder, or add data.kind=folder")
    rows = read_table(root / TABLE, COLUMNS, ("filename", "fold", "target", "category") + ("esc10",) * subset)
    clips, numbers = [], {}
    for row in rows:
        if subset and row.cells["esc10"].lower() not in ("true", "1"):
            continue
        name, category = row.cells["filename"], row.cells["category"]
        if not (root / "audio" / name).is_file():
            raise row.error(f"the clip {root / 'audio' / name} is missing")
        numbers[category] = row.whole_number("target")
        group = row.cells.get("src_file") or name
        clips.append(Clip(name, Source(root / "audio" / name), (category,), group, row.whole_number("fold")))
    if not clips:
        raise InputError(f"{root / TABLE} lists no {'ESC-10 ' * subset}clips")
    return Listing(clips, tuple(sorted(numbers, key=numbers.__getitem__)))
