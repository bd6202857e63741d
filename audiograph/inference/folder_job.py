"""The `predict` command's work: every recording under a path, resumably, into one format."""

import filecmp
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any, Literal

from pydantic import Field

from audiograph import __version__
from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.config.fields import AnyCase, Location
from audiograph.config.running import Output, Placement
from audiograph.inference.decision import NOTHING, DecodeOptions, Prediction
from audiograph.inference.formats import FORMATS
from audiograph.inference.predictor import Predictor
from audiograph.runtime.console import duration, progress, say
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import atomic, check_free, content_hash, digest, fingerprint, readable
from audiograph.runtime.jobs import batched, run_jobs

FILES_PER_CLUSTER_JOB = 64
SUMMARY_LABELS = 10


class FolderOptions(Placement, Output):
    input: Location
    """A recording, or a folder to search."""
    out: Location | None = None
    """Result file; a folder for audacity and raven (default: standard output)."""
    format: Annotated[Literal[*FORMATS], AnyCase] | None = None  # type: ignore[valid-type]
    """Output format (default: jsonl if `out` ends so, else csv)."""
    batch_size: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Windows scored at once (default: 4 or 8 on a CPU, 128 on a GPU)."""
    cluster: str | None = None
    """Address of a Ray cluster to spread the files over."""


class FolderJob:
    def __init__(self, predictor: Predictor, options: DecodeOptions, job: FolderOptions) -> None:
        self.predictor, self.options, self.job, self.out = predictor, options, job, job.out
        self.root, self.files = list_input(job.input)
        self.skipped: set[str] = set()
        self.labels: Counter[str] = Counter()
        self.predictor.check(self.options)
        suffix = self.out.suffix.lower() if self.out else ""
        name = job.format or next((name for name, kind in FORMATS.items() if suffix in kind.chosen_by), "csv")
        self.suffix = FORMATS[name].per_recording
        if self.suffix and (self.options.embeddings or self.options.top_k > 1):
            raise InputError(f"format={name} has no place for embeddings or top_k; use csv or jsonl")
        if self.suffix and not self.out and len(self.files) > 1:
            raise InputError(f"format={name} writes one file per recording, so it needs out=FOLDER")
        top_k, audio = (
            min(self.options.top_k, len(self.options.classes or self.predictor.classes)),
            self.predictor.audio,
        )
        self.writer = FORMATS[name].writer(
            self.options, top_k, self.predictor.engine.embedding_size, (audio.low_hz, audio.top_hz)
        )

    def run(self) -> int:
        started = time.monotonic()
        if self.out:
            self.save(self.out.absolute())
        else:
            self.writer.header(sys.stdout)
            self.classify(self.files, self.print_rows)
        self.summarise(time.monotonic() - started)
        return 1 if self.skipped else 0

    def classify(self, files: Sequence[str], keep: Callable[[str, Iterable[Prediction]], None]) -> None:
        resumed = len(self.files) - len(files)
        with progress("classifying", len(self.files), resumed) as report:
            for done, (rows, file) in enumerate(zip(self.rows(files), files, strict=True), resumed + 1):
                try:
                    keep(file, rows)
                except AudioError as error:
                    self.skipped.add(file)
                    say(f"skipped {file}: {error}")
                report(done)

    def rows(self, files: Sequence[str]) -> Iterator[Iterable[Prediction]]:
        if not self.job.cluster:
            sources = (Source(self.root / file, channel=self.options.channel) for file in files)
            yield from self.predictor.rows(sources, self.options)
            return
        size = min(FILES_PER_CLUSTER_JOB, len(files) // FILES_PER_CLUSTER_JOB + 1)
        jobs = list(batched((self.root / file for file in files), size))
        work = partial(predict_remotely, self.predictor.path.absolute(), self.job.device, self.options)
        for results in run_jobs(work, jobs, 1, self.job.cluster):
            yield from map(replay, results)

    def print_rows(self, file: str, rows: Iterable[Prediction]) -> None:
        """All of a recording's rows or, if reading it fails part-way, none."""
        with SpooledTemporaryFile(2**22, "w+", encoding="utf-8", newline="") as held:
            self.write(held, file, rows)
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)

    def save(self, out: Path) -> None:
        """Rows gather in a journal, from which a killed run continues, and reach `out` once all are there."""
        from audiograph.inference.journal import open_journal

        journal_file = out / ".partial" if self.suffix else Path(f"{out}.partial")
        outputs = {out / (file + self.suffix): [file] for file in self.files} if self.suffix else {out: self.files}
        # A run that was killed while writing left some of its own files, which are told from others below.
        if not (self.suffix and journal_file.exists()):
            for path in outputs:
                check_free(path, self.job.overwrite)
        settings = digest(
            __version__, content_hash(self.predictor.path), self.options.model_dump(), self.root.resolve()
        )
        versions = {file: settings + version_of(self.root / file) for file in self.files}
        with open_journal(journal_file) as journal:
            pending = [file for file in self.files if not journal.has(file, versions[file])]
            if resumed := len(self.files) - len(pending):
                say(f"continuing: {resumed} of {len(self.files)} files are already done")
            self.classify(pending, lambda file, rows: journal.record(file, versions[file], rows))
            for path, files in outputs.items():
                if self.suffix and files[0] in self.skipped:
                    continue
                with atomic(path) as scratch:
                    with scratch.open("w", encoding="utf-8", newline="") as stream:
                        self.writer.header(stream)
                        for file in files:
                            self.write(stream, file, journal.rows(file))
                    if path.exists() and not filecmp.cmp(scratch, path, shallow=False):
                        check_free(path, self.job.overwrite)

    def write(self, stream: Any, file: str, rows: Iterable[Prediction]) -> None:
        labels: Counter[str] = Counter()

        def counted(row: Prediction) -> Prediction:
            labels[row.label or NOTHING] += 1
            return row

        self.writer.write(stream, readable(file), map(counted, rows))
        self.labels.update(labels)

    def summarise(self, seconds: float) -> None:
        sys.stdout.flush()
        done = len(self.files) - len(self.skipped)
        counts = f"{done} of {len(self.files)} files in {duration(seconds)}, {self.labels.total()} {self.options.mode}"
        say(counts + (f", written to {self.out}" if self.out else ""))
        for label, count in self.labels.most_common(SUMMARY_LABELS):
            say(f"{count:8}  {label}")
        if len(self.labels) > SUMMARY_LABELS:
            say(f"{'':10}and {len(self.labels) - SUMMARY_LABELS} more labels")


def list_input(path: Path) -> tuple[Path, list[str]]:
    """The folder that names are relative to, and the names."""
    if not path.exists():
        raise InputError(f"input={path} does not exist")
    if not path.is_dir():
        return path.absolute().parent, [path.name]
    files = [found.relative_to(path).as_posix() for found in find_recordings(path)]
    if not files:
        raise InputError(f"input={path} holds no audio files")
    return path.absolute(), files


def version_of(path: Path) -> str:
    try:
        return fingerprint(path)
    except OSError:  # reading it will name the cause
        return ""


def predict_remotely(
    checkpoint: Path, device: str, options: DecodeOptions, paths: list[Path]
) -> list[list[Prediction] | AudioError]:
    return [rows for _, rows in Predictor(checkpoint, device).predict_many(paths, **options.model_dump())]


def replay(result: list[Prediction] | AudioError) -> Iterator[Prediction]:
    if isinstance(result, AudioError):
        raise result
    yield from result
