"""The `predict` command's work on files: every recording under a path, resumably, into one format."""

import filecmp
import os
import re
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TextIO

from audiograph import __version__
from audiograph.audio.discovery import describe_passed_over, find_recordings
from audiograph.audio.reading import Source, read_duration
from audiograph.inference.clock import start_time
from audiograph.inference.decision import DecodeOptions, Prediction
from audiograph.inference.job import Job, JobOptions
from audiograph.inference.journal import Journal, open_journal
from audiograph.inference.predictor import Predictor
from audiograph.inference.snippets import Snippets
from audiograph.inference.tally import Recording
from audiograph.runtime.console import progress, say
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import atomic, check_free, content_hash, digest, fingerprint, identity, readable
from audiograph.runtime.jobs import batched, run_jobs
from audiograph.runtime.text import printable

FILES_PER_CLUSTER_JOB = 64
SMALL_JOB_BYTES = 2**25
UNREACHABLE = "cannot be read"  # how a recording's error begins when the fault is not in its content


class Input(NamedTuple):
    root: Path  # the folder that names are relative to
    files: list[str]
    passed_over: Counter[str]

    def is_small(self) -> bool:
        total = 0
        for file in self.files:
            with suppress(OSError):
                total += (self.root / file).stat().st_size
            if total > SMALL_JOB_BYTES:
                return False
        return True


def list_input(path: Path) -> Input:
    passed_over: Counter[str] = Counter()
    if not path.exists():
        raise InputError(f"input={path} does not exist")
    if not path.is_dir():
        return Input(path.absolute().parent, [path.name], passed_over)
    files = [found.relative_to(path).as_posix() for found in find_recordings(path, passed_over)]
    if not files:
        others = f"; {describe_passed_over(passed_over)}" * bool(passed_over)
        raise InputError(f"input={path} holds no audio files{others}")
    return Input(path.absolute(), files, passed_over)


class FolderJob(Job):
    def __init__(self, predictor: Predictor, options: DecodeOptions, job: JobOptions, found: Input) -> None:
        super().__init__(predictor, options, job)
        self.root, self.files, self.passed_over = found
        self.recordings: dict[str, Recording] = {}  # those that are done
        if job.started:
            raise InputError("started=... is for input=-; a file's time comes from its name or header")
        is_one_file = self.out is None or (self.out.suffix.lower() == ".txt" and not self.out.is_dir())
        self.suffix = "" if is_one_file else self.format.per_recording
        self.needs_durations = bool(job.summary)
        if is_one_file and self.format.per_recording and (len(self.files) > 1 or (self.out and job.input.is_dir())):
            if self.format.combined:
                self.writer, self.needs_durations = self.new_writer(self.format.combined), True
            elif len(self.files) > 1:
                raise InputError(f"format={self.format_name} writes one file per recording, so it needs out=FOLDER")
        self.snippets = self.open_snippets(job.snippets) if job.snippets else None

    def open_snippets(self, folder: Path) -> Snippets:
        if self.job.input.is_dir() and folder.resolve().is_relative_to(self.root.resolve()):
            raise InputError(f"snippets={folder} lies within input, where they would be taken for recordings")
        check = partial(self.check_output, overwrite=self.job.overwrite, key="snippets")
        return Snippets(folder, self.files, self.predictor.classes, check)

    @cached_property
    def inputs(self) -> dict[tuple[int, int] | None, Path]:
        return {identity(path): path for path in (*self.models, *(self.root / file for file in self.files))}

    def check_output(self, path: Path, overwrite: bool, key: str = "out") -> None:
        same = self.inputs.get(existing) if (existing := identity(path)) else None
        check_free(path, overwrite, [same] if same else [], key)

    def check_outputs(self, results: Iterable[Path], resuming: bool) -> None:
        """A killed run may have left files of its own, which are told from others when they are written again."""
        for path in results:
            self.check_output(path, self.job.overwrite or (resuming and bool(self.suffix)))
        if self.job.summary:
            self.check_output(self.job.summary, self.job.overwrite, "summary")
        for path in self.snippets.earlier() if self.snippets else ():
            self.check_output(path, self.job.overwrite or resuming, "snippets")

    def work(self) -> int:
        if self.out:
            self.save(self.out.absolute())
        else:
            self.print()
        return 1 if self.tally.skipped else 0

    def print(self) -> None:
        self.check_outputs([], resuming=False)
        earlier = [self.job.summary] if self.job.summary and self.job.summary.exists() else []
        reachable = self.reachable() if earlier else set()
        self.writer.header(sys.stdout)
        with open_journal(None) as journal:
            for file in self.classify(self.files, journal, {}):
                self.write_file(sys.stdout, file, journal)
                journal.forget(file)
        self.check_nothing_is_lost(earlier, reachable)

    def save(self, out: Path) -> None:
        """Rows gather in a journal, from which a killed run continues, and reach `out` once all are there."""
        journal_file = out / ".partial" if self.suffix else Path(f"{out}.partial")
        outputs = {out / (file + self.suffix): [file] for file in self.files} if self.suffix else {out: self.files}
        self.check_outputs(outputs, journal_file.exists())
        self.check_output(journal_file, overwrite=True)
        earlier = [path for path in (None if self.suffix else out, self.job.summary) if path and path.exists()]
        reachable = self.reachable() if earlier else set()
        places = self.root.resolve(), self.job.snippets and self.job.snippets.resolve()
        settings = digest(__version__, content_hash(self.predictor.path), self.options.model_dump(), *places)
        versions = {file: settings + version_of(self.root / file) for file in self.files}
        with open_journal(journal_file) as journal:
            for file in (file for file in self.files if journal.has(file, versions[file])):
                with suppress(AudioError):  # it is tried again, and named then
                    self.recordings[file] = self.describe(file)
            if self.recordings:
                say(f"continuing: {len(self.recordings)} of {len(self.files)} files are already done")
            deque(self.classify([file for file in self.files if file not in self.recordings], journal, versions), 0)
            self.check_nothing_is_lost(earlier, reachable)
            for path, files in outputs.items():
                done = [file for file in files if file in self.recordings]
                if done or not (self.suffix or path.exists()):
                    self.write_output(path, done, journal)

    def write_output(self, path: Path, files: Sequence[str], journal: Journal) -> None:
        with atomic(path) as scratch:
            with scratch.open("w", encoding="utf-8", newline="") as stream:
                self.writer.header(stream)
                for file in files:
                    self.write_file(stream, file, journal)
            if path.exists() and not filecmp.cmp(scratch, path, shallow=False):
                self.check_output(path, self.job.overwrite)

    def write_file(self, stream: TextIO, file: str, journal: Journal) -> None:
        self.write(stream, self.recordings[file], journal.rows(file))
        self.tally.add(self.recordings[file])

    def classify(self, files: Sequence[str], journal: Journal, versions: dict[str, str]) -> Iterator[str]:
        """Yield each file once all its rows are in the journal."""
        resumed = len(self.files) - len(files)
        with progress("classifying", len(self.files), resumed) as report:
            for done, (rows, file) in enumerate(zip(self.rows(files), files, strict=True), resumed + 1):
                try:
                    kept = self.snippets.cut(file, self.source(file), rows, self.labels_of) if self.snippets else rows
                    journal.record(file, versions.get(file, ""), kept)
                    self.recordings[file] = self.describe(file)
                except AudioError as error:
                    if not self.root.exists():
                        raise InputError(f"{self.root} vanished; once it is back, run the same command") from None
                    with suppress(AudioError):
                        deque(rows, 0)  # the next file's rows come after these
                    self.skip(file, error)
                else:
                    yield file
                report(done)

    def source(self, file: str) -> Source:
        return Source(self.root / file, channel=self.options.channel)

    def describe(self, file: str) -> Recording:
        path, needs_time = self.root / file, self.job.clock or self.job.summary
        began = start_time(path) if needs_time else None
        if self.job.clock and not began:
            say(f"no time in the name or header of {printable(file)}")
        return Recording(file, path, began, read_duration(path) if self.needs_durations else 0)

    def rows(self, files: Sequence[str]) -> Iterator[Iterator[Prediction]]:
        if not self.job.cluster:
            yield from self.predictor.rows(map(self.source, files), self.options)
            return
        size = min(FILES_PER_CLUSTER_JOB, len(files) // FILES_PER_CLUSTER_JOB + 1)
        jobs = list(batched((self.root / file for file in files), size))
        device, threads = self.job.device, self.job.workers or 1
        work = partial(predict_remotely, self.predictor.path.absolute(), device, threads, self.options)
        for results in run_jobs(work, jobs, 1, self.job.cluster, device, threads):
            yield from map(replay, results)

    def reachable(self) -> set[str]:
        return {file for file in self.files if os.access(path := self.root / file, os.R_OK) and path.is_file()}

    def check_nothing_is_lost(self, earlier: Sequence[Path], reachable: set[str]) -> None:
        """Keep an earlier result if recordings went out of reach during this run, or since that one."""
        if not earlier or not (skipped := self.tally.skipped):
            return
        gone = [file for file, cause in skipped.items() if cause.startswith(UNREACHABLE)]
        lost = [file for file in gone if file in reachable] if self.recordings else list(skipped)
        if gone and not lost and earlier[0] != self.job.summary:
            lost = named_in(earlier[0], gone)
        if lost:
            which = printable(lost[0]) + f" and {len(lost) - 1} more" * (len(lost) > 1)
            raise InputError(f"{earlier[0]} is kept, as {which} could not be read; run again, or choose another name")

    def covered(self) -> str:
        return f"{len(self.recordings)} of {len(self.files)} files"

    def summarise(self, seconds: float) -> None:
        if self.passed_over:
            say(describe_passed_over(self.passed_over))
        super().summarise(seconds)
        if self.snippets:
            say(f"{self.snippets.count} snippets written to {self.job.snippets}")


def named_in(result: Path, files: Sequence[str]) -> list[str]:
    """The first of these files or folders that has a row in a result."""
    names = re.compile(rf"(?:^|[\"'/\t])({'|'.join(re.escape(readable(file)) for file in files)})[,\"/\t]")
    with result.open(encoding="utf-8", errors="replace") as lines:
        return next(([match[1]] for match in map(names.search, lines) if match), [])


def version_of(path: Path) -> str:
    try:
        return fingerprint(path)
    except OSError:  # reading it will name the cause
        return ""


def predict_remotely(
    checkpoint: Path, device: str, threads: int, options: DecodeOptions, paths: list[Path]
) -> list[list[Prediction] | AudioError]:
    predictor = Predictor(checkpoint, device, workers=threads)
    return [rows for _, rows in predictor.predict_many(paths, **options.model_dump())]


def replay(result: list[Prediction] | AudioError) -> Iterator[Prediction]:
    if isinstance(result, AudioError):
        raise result
    yield from result
