"""ESC-50 and its ESC-10 subset (Piczak 2015), in the official layout, and the download of its archive."""

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from audiograph.audio.reading import Source
from audiograph.datasets.clips import Clip, Listing
from audiograph.datasets.table import read_table
from audiograph.runtime.console import progress, say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import cache_folder

FOLDER = "ESC-50-master"
TABLE = "meta/esc50.csv"
COLUMNS = {name: (name.replace("_", ""),) for name in ("filename", "fold", "target", "category", "esc10", "src_file")}
URL = "https://github.com/karoldvl/ESC-50/archive/master.zip"
TYPICAL_BYTES = 646_000_000  # the server does not always announce a length
MAX_UNPACKED_BYTES = 4_000_000_000
WANTED = re.compile(r"[^/]+/(audio/\w[\w.-]*|meta/esc50\.csv|LICENSE)")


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


def fetch_esc50(data: Path) -> Path:
    """The ESC-50 folder in `data`, which appears only once it is whole and checked."""
    target = data / FOLDER
    if not target.is_dir():
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "download.lock"):  # ranks and parallel runs download once
            if not target.is_dir():
                download_to(target)
    return target


def download_to(target: Path) -> None:
    import requests

    url = os.environ.get("AUDIOGRAPH_ESC50_URL", URL)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download") as scratch:
        archive, unpacked = Path(scratch, "esc50.zip"), Path(scratch, FOLDER)
        try:
            with requests.get(url, stream=True, timeout=30) as response, archive.open("wb") as file:
                response.raise_for_status()
                say("downloading ESC-50 (about 600 MB; CC BY-NC 3.0)")
                with progress("downloading", int(response.headers.get("Content-Length", TYPICAL_BYTES))) as report:
                    for chunk in response.iter_content(2**20):
                        file.write(chunk)
                        report(file.tell())
        except OSError as error:
            raise InputError(
                f"cannot download ESC-50 ({type(error).__name__}); get {url} and unpack it to {target}, "
                "or give data.root=DIR"
            ) from None
        # The archive is made from a branch and has no stable checksum, so its contents are checked instead.
        try:
            unpack(archive, unpacked)
            list_esc50(unpacked)
        except (zipfile.BadZipFile, zlib.error, InputError) as error:
            raise InputError(f"{url} is not a whole ESC-50 archive ({error})") from None
        unpacked.rename(target)


def unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        wanted = {entry: match[1] for entry in zipped.infolist() if (match := WANTED.fullmatch(entry.filename))}
        if sum(entry.file_size for entry in wanted) > MAX_UNPACKED_BYTES:
            raise InputError("it unpacks to more than 4 GB")
        for entry, name in wanted.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(entry) as source, (folder / name).open("wb") as destination:
                shutil.copyfileobj(source, destination)
