"""The `predict` command's work: every recording under a path, resumably, into one format."""

import filecmp
import sys
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TextIO

from audiograph import __version__
from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.config.blueprint import checkpoint_path
from audiograph.config.options import Decision, Format, PredictOptions
from audiograph.inference.formats import PER_RECORDING_SUFFIXES, Writer
from audiograph.inference.journal import Journal, open_journal
from audiograph.inference.predictor import Predictor
from audiograph.inference.results import NOTHING, Prediction
from audiograph.runtime.console import duration, progress, say
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import atomic, check_free, content_hash, digest, fingerprint
from audiograph.runtime.jobs import run_jobs

FILES_PER_CLUSTER_JOB = 64
SUMMARY_LABELS = 10


class FolderJob:
    def __init__(self, options: PredictOptions) -> None:
        self.options, self.out = options, options.out and options.out.absolute()
        self.root, self.files = list_input(options.input)
        self.format = output_format(options)
        per_recording = self.format in PER_RECORDING_SUFFIXES
        self.journal_file = self.out and (self.out / ".partial" if per_recording else Path(f"{self.out}.partial"))
        # A run that was killed while writing left some of its own files; `save` tells those from others.
        if not (per_recording and self.journal_file and self.journal_file.exists()):
            for path in self.destinations():
                check_free(path, options.overwrite)
        self.predictor = Predictor(options.checkpoint, options.device)
        self.decision = Decision(**{name: getattr(options, name) for name in Decision.model_fields})
        audio = self.predictor.audio
        self.predictor.check(self.decision)
        self.writer = Writer(
            self.format,
            self.decision,
            len(self.predictor.classes),
            self.predictor.engine.embedding_size,
            (audio.low_hz, audio.top_hz),
        )
        weights = content_hash(checkpoint_path(options.checkpoint))
        self.settings = digest(__version__, weights, self.decision.model_dump(), self.root.resolve())
        self.skipped: set[str] = set()
        self.labels: Counter[str] = Counter()

    def destinations(self) -> Iterator[Path]:
        if self.out and self.format in PER_RECORDING_SUFFIXES:
            yield from (self.out / (file + PER_RECORDING_SUFFIXES[self.format]) for file in self.files)
        elif self.out:
            yield self.out
        elif self.format in PER_RECORDING_SUFFIXES and len(self.files) > 1:
            raise InputError(f"format={self.format} writes one file per recording, so it needs out=FOLDER")

    def run(self) -> int:
        started = time.monotonic()
        with open_journal(self.journal_file) as journal:
            finished = self.classify(journal)
            if self.out is None:
                self.write(sys.stdout, finished, journal)
            else:
                deque(finished, maxlen=0)  # rows from an earlier run are merged in by name order below
                if self.format in PER_RECORDING_SUFFIXES:
                    for file, path in zip(self.files, self.destinations(), strict=True):
                        if file not in self.skipped:
                            self.save(path, [file], journal)
                else:
                    self.save(self.out, [file for file in self.files if file not in self.skipped], journal)
        self.summarise(time.monotonic() - started)
        return 1 if self.skipped else 0

    def classify(self, journal: Journal) -> Iterator[str]:
        """Yield each file as its rows reach the journal, passing over those that an earlier run left there."""
        versions = {file: self.version(file) for file in self.files}
        pending = [file for file in self.files if not journal.has(file, versions[file])]
        if resumed := len(self.files) - len(pending):
            say(f"continuing: {resumed} of {len(self.files)} files are already done")
        with progress("classifying", len(self.files), resumed) as report:
            for done, (rows, file) in enumerate(zip(self.rows(pending), pending, strict=True), resumed + 1):
                try:
                    journal.record(file, versions[file], rows)
                except AudioError as error:
                    self.skipped.add(file)
                    say(f"skipped {file}: {error}")
                else:
                    yield file
                report(done)

    def version(self, file: str) -> str:
        try:
            return f"{self.settings}:{fingerprint(self.root / file)}"
        except OSError:  # reading it will name the cause
            return ""

    def rows(self, files: Sequence[str]) -> Iterator[Iterable[Prediction]]:
        options = self.options
        if not options.cluster:
            sources = (Source(self.root / file, channel=options.channel) for file in files)
            yield from self.predictor.rows(sources, self.decision, options.batch_size, options.workers)
            return
        size = min(FILES_PER_CLUSTER_JOB, len(files) // FILES_PER_CLUSTER_JOB + 1)
        jobs = [[self.root / file for file in files[first : first + size]] for first in range(0, len(files), size)]
        work = partial(predict_remotely, checkpoint_path(options.checkpoint).absolute(), options.device, self.decision)
        for results in run_jobs(work, jobs, 1, options.cluster):
            yield from map(replay, results)

    def save(self, path: Path, files: Iterable[str], journal: Journal) -> None:
        with atomic(path) as scratch:
            with scratch.open("w", encoding="utf-8", newline="") as stream:
                self.write(stream, files, journal)
            if path.exists() and not filecmp.cmp(scratch, path, shallow=False):
                check_free(path, self.options.overwrite)

    def write(self, stream: TextIO, files: Iterable[str], journal: Journal) -> None:
        self.writer.write_header(stream)
        for file in files:
            self.writer.write(stream, file, self.counted(journal.rows(file)))

    def counted(self, rows: Iterable[Prediction]) -> Iterator[Prediction]:
        for row in rows:
            self.labels[row.label or NOTHING] += 1
            yield row

    def summarise(self, seconds: float) -> None:
        sys.stdout.flush()
        done = len(self.files) - len(self.skipped)
        counts = f"{done} of {len(self.files)} files in {duration(seconds)}, {self.labels.total()} {self.decision.mode}"
        say(counts + (f", written to {self.options.out}" if self.out else ""))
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


def output_format(options: PredictOptions) -> Format:
    is_jsonl = options.out is not None and options.out.suffix.lower() in (".jsonl", ".ndjson", ".json")
    chosen = options.format or ("jsonl" if is_jsonl else "csv")
    if chosen in PER_RECORDING_SUFFIXES and (options.embeddings or options.top_k > 1):
        raise InputError(f"format={chosen} has no place for embeddings or top_k; use csv or jsonl")
    return chosen


def predict_remotely(
    checkpoint: Path, device: str, decision: Decision, paths: list[Path]
) -> list[list[Prediction] | AudioError]:
    return [rows for _, rows in Predictor(checkpoint, device).predict_many(paths, **decision.model_dump())]


def replay(result: list[Prediction] | AudioError) -> Iterator[Prediction]:
    if isinstance(result, AudioError):
        raise result
    yield from result
