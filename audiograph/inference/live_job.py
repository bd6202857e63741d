"""The `predict` command's work on a pipe: each row is written as soon as it is known."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from itertools import chain
from pathlib import Path
from types import FrameType
from typing import Any, BinaryIO, TextIO, cast

from audiograph.audio.reading import Source
from audiograph.inference.clock import parsed
from audiograph.inference.decision import DecodeOptions, Prediction, ScoredWindow
from audiograph.inference.job import PIPE, Job, JobOptions
from audiograph.inference.predictor import Predictor
from audiograph.inference.tally import Recording
from audiograph.runtime.console import duration
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import check_free

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StoppablePipe:
    """Ends at Ctrl-C as if the audio had, so that what is running gets its row."""

    def __init__(self, pipe: BinaryIO) -> None:
        self.receive = getattr(pipe, "read1", pipe.read)
        self.stopped_by = 0
        self.waiting = False
        self.first_arrival: datetime | None = None

    def read(self, count: int) -> bytes:
        data = b""
        try:
            self.waiting = True
            data = b"" if self.stopped_by else self.receive(count)
            self.waiting = False
        except KeyboardInterrupt:
            self.stopped_by = self.stopped_by or signal.SIGINT
        self.first_arrival = self.first_arrival or datetime.now().astimezone()
        return data

    def stop(self, number: int, _: FrameType | None) -> None:
        """Scoring is left to finish, unless this is the second signal."""
        interrupts, self.stopped_by, self.waiting = self.waiting or self.stopped_by, number, False
        if interrupts:
            raise KeyboardInterrupt

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        earlier = {number: signal.signal(number, self.stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


class LiveJob(Job):
    def __init__(self, predictor: Predictor, options: DecodeOptions, job: JobOptions) -> None:
        super().__init__(predictor, options, job)
        self.seconds = 0.0
        self.failure: AudioError | None = None
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("input=- reads audio from a pipe, as in: arecord -f cd | audiograph predict input=-")
        if job.snippets or job.cluster:
            raise InputError(f"{'snippets' if job.snippets else 'cluster'}=... needs files, not input=-")
        if job.clock and not job.started:
            raise InputError("a pipe holds no time; add started=now if the audio is live, or started=2024-05-01T05:30")
        self.began = parsed(job.started or "")
        if job.started not in (None, "now") and not self.began:
            raise InputError(f"started={job.started}: should be now, or a time such as 2024-05-01T05:30")
        for key, path in (("out", job.out), ("summary", job.summary)):
            if path:
                check_free(path, job.overwrite, [*self.models, Path("/dev/stdin")], key)

    def work(self) -> int:
        pipe = StoppablePipe(sys.stdin.buffer)
        with pipe.catching_signals():
            windows = self.windows(Source(cast(BinaryIO, pipe), channel=self.options.channel))
            # An earlier result is given up only once there is audio.
            if (first := next(windows, None)) is None:
                if pipe.stopped_by:
                    return 128 + pipe.stopped_by
                raise InputError(f"the pipe {self.failure}")
            recording = Recording(PIPE.name, PIPE, pipe.first_arrival if self.job.started == "now" else self.began)
            with self.open_output() as stream:
                self.writer.header(stream)
                rows = self.predictor.decode(chain([first], windows), self.options, live=True)
                self.write(stream, recording, flushed(rows, stream))
        self.tally.add(recording._replace(seconds=self.seconds))
        if pipe.stopped_by:
            return 128 + pipe.stopped_by
        if self.failure:
            self.skip(f"the pipe after {self.seconds:.1f} s", self.failure)
        return 1 if self.failure else 0

    def windows(self, source: Source) -> Iterator[ScoredWindow]:
        try:
            for window in self.predictor.follow(source, self.options):
                self.seconds = window.end
                yield window
        except AudioError as error:
            self.failure = error

    def open_output(self) -> Any:
        """Rows go straight to `out`: live audio cannot be heard again, and others may be following the file."""
        if self.out is None:
            return nullcontext(sys.stdout)
        self.out.parent.mkdir(parents=True, exist_ok=True)
        if self.job.overwrite:
            self.out.unlink(missing_ok=True)  # rather than write through a link
        return self.out.open("x", encoding="utf-8", newline="")

    def covered(self) -> str:
        return f"{duration(self.seconds)} of audio"


def flushed(rows: Iterable[Prediction], stream: TextIO) -> Iterator[Prediction]:
    """Flush before each wait for a row."""
    stream.flush()
    for row in rows:
        yield row
        stream.flush()
