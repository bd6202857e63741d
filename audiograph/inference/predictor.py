"""A loaded model: the object that `audiograph.load` returns, and that the commands use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.audio.windows import Window, read_windows
from audiograph.config.keys import validate
from audiograph.config.running import Placement
from audiograph.inference.decision import DecisionRule, DecodeOptions, Mode, Prediction, ScoredWindow
from audiograph.inference.engines import open_model
from audiograph.inference.events import CELL_SECONDS, Moments, find_events, spread_scores, tapered, timeline
from audiograph.inference.exports import is_export
from audiograph.inference.pipeline import Pipeline
from audiograph.inference.settling import settled_early, without_late_moments
from audiograph.models.spec import checkpoint_path
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.jobs import usable_cores
from audiograph.runtime.memory import keep_freed_memory

if TYPE_CHECKING:
    from audiograph.inference.explanation import Explanation
    from audiograph.inference.ranking import Hit

MAX_DEFAULT_WORKERS = 8  # more threads only queue for the interpreter
WINDOWS_PER_MOMENT = 5  # for a model that has only window scores; a detector needs two

Audio = str | PathLike[str] | ArrayLike
Item = TypeVar("Item")


class Predictor:
    """Its methods take a path, or an array (S,), (S, channels) or (channels, S) with its `sample_rate`, and:

    mode: a row for the whole recording (`clips`), for each of its `windows`, or for each of its `events`.
    top_k: classes listed in each row's `top`.
    threshold: lowest confidence that gets a label, for all classes or by class name; by default the model's own.
    classes: the only classes to report.
    hop: seconds between windows.
    channel: the channel to listen to, from 1; by default a mix of all.
    embeddings: whether to fill each row's `embedding`.
    """

    def __init__(
        self,
        checkpoint: str | PathLike[str] | None,
        device: str,
        batch_size: int | None = None,
        workers: int | None = None,
        outputs: Sequence[str] = (),
        small_job: bool = False,
    ) -> None:
        """`outputs` names what the engine must give beside scores and embeddings, such as `nodes`.

        For a `small_job`, `device="auto"` does not start a GPU where the CPU could run an export.
        """
        keep_freed_memory()
        self.path = checkpoint_path(None if checkpoint is None else Path(checkpoint))
        spec, self.engine = open_model(self.path, validate(Placement, {"device": device}).device, outputs, small_job)
        self.spec = spec
        self.audio, self.classes, self.rule = spec.audio, spec.classes, DecisionRule(spec)
        self.last_rule = self.rule
        self.step_seconds = self.engine.step_seconds if spec.model.detect else CELL_SECONDS
        self.batch_size = batch_size or self.engine.batch_size
        self.workers = workers or min(usable_cores(), MAX_DEFAULT_WORKERS)

    def classify(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        top_k: int = 1,
        threshold: float | Mapping[str, float] | None = None,
        classes: Sequence[str] | None = None,
        hop: float | None = None,
        channel: int | None = None,
        embeddings: bool = False,
    ) -> Prediction:
        """The label of one recording, judged on its whole length."""
        keys = {"top_k": top_k, "threshold": threshold, "classes": classes, "hop": hop, "channel": channel}
        return self.rows_of_one(audio, sample_rate, keys | {"embeddings": embeddings})[0]

    def embed(
        self, audio: Audio, sample_rate: int | None = None, *, hop: float | None = None, channel: int | None = None
    ) -> np.ndarray:
        """One float32 vector (F,) for the whole recording; zeros for silence."""
        return np.asarray(self.classify(audio, sample_rate, hop=hop, channel=channel, embeddings=True).embedding)

    def predict(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        mode: Mode = "clips",
        top_k: int = 1,
        threshold: float | Mapping[str, float] | None = None,
        classes: Sequence[str] | None = None,
        hop: float | None = None,
        channel: int | None = None,
        embeddings: bool = False,
    ) -> list[Prediction]:
        """The rows of one recording. Raises AudioError if it cannot be read."""
        keys = {"top_k": top_k, "threshold": threshold, "classes": classes, "hop": hop, "channel": channel}
        return self.rows_of_one(audio, sample_rate, keys | {"embeddings": embeddings, "mode": mode})

    def rows_of_one(self, audio: Audio, sample_rate: int | None, keys: dict[str, Any]) -> list[Prediction]:
        [(name, rows)] = self.predict_many([audio], sample_rate, **keys)
        if isinstance(rows, AudioError):
            raise AudioError(f"{name if isinstance(name, Path) else 'the array'} {rows}")
        return rows

    def predict_many(
        self,
        recordings: str | PathLike[str] | Iterable[Audio],
        sample_rate: int | None = None,
        *,
        mode: Mode = "clips",
        top_k: int = 1,
        threshold: float | Mapping[str, float] | None = None,
        classes: Sequence[str] | None = None,
        hop: float | None = None,
        channel: int | None = None,
        embeddings: bool = False,
    ) -> Iterator[tuple[Path | int, list[Prediction] | AudioError]]:
        """For a folder, or many paths or arrays: each path (or array's index) with its rows or its error."""
        keys = {"top_k": top_k, "threshold": threshold, "classes": classes, "hop": hop, "channel": channel}
        options = validate(DecodeOptions, keys | {"embeddings": embeddings, "mode": mode})
        if isinstance(recordings, str | PathLike):
            recordings = find_recordings(Path(recordings)) if Path(recordings).is_dir() else [recordings]
        names: dict[int, Path | int] = {}

        def sources(items: Iterable[Audio]) -> Iterator[Source]:
            for index, item in enumerate(items):
                source = as_source(item, sample_rate, options.channel)
                names[index] = source.audio if isinstance(source.audio, Path) else index
                yield source

        for index, rows in enumerate(self.rows(sources(recordings), options)):
            try:
                result: list[Prediction] | AudioError = list(rows)
            except AudioError as error:
                result = error
            yield names.pop(index), result

    def stream(
        self,
        chunks: Iterable[ArrayLike] | BinaryIO,
        sample_rate: int | None = None,
        *,
        mode: Mode = "events",
        top_k: int = 1,
        threshold: float | Mapping[str, float] | None = None,
        classes: Sequence[str] | None = None,
        hop: float | None = None,
        channel: int | None = None,
        embeddings: bool = False,
    ) -> Iterator[Prediction]:
        """The rows of live audio, each as soon as it is known: an event within a window and 0.6 s of its end.

        `chunks` are arrays of any length, or a binary pipe that carries a file. If they break off with an error or
        Ctrl-C, what is running gets its row before that is raised again.
        """
        keys = {"top_k": top_k, "threshold": threshold, "classes": classes, "hop": hop, "channel": channel}
        options = validate(DecodeOptions, keys | {"embeddings": embeddings, "mode": mode})
        self.check(options)
        failures: list[BaseException] = []
        if hasattr(chunks, "read"):
            source = Source(cast(BinaryIO, chunks), channel=channel)
        elif isinstance(chunks, str | bytes | PathLike) or hasattr(chunks, "shape"):
            raise InputError("stream takes chunks of audio, one after another; for a file or one array, use predict")
        elif sample_rate is None:
            raise InputError("chunks need their sample_rate")
        else:
            source = Source(until_failure(map(as_array, chunks), failures), sample_rate, channel=channel)

        def rows() -> Iterator[Prediction]:
            windows = until_failure(self.follow(source, options), failures)
            if first := next(windows, None):
                yield from self.decode(chain([first], windows), options, live=True)
            if failures:
                raise AudioError(f"the stream {failures[0]}") if type(failures[0]) is AudioError else failures[0]

        return rows()

    def moments(
        self, audio: Audio, sample_rate: int | None = None, *, hop: float | None = None, channel: int | None = None
    ) -> Moments:
        """Every class's score along one recording: `times` (steps,) in seconds, and `scores` (steps, C)."""
        options = validate(DecodeOptions, {"mode": "events", "hop": hop, "channel": channel})
        for windows in self.windows([as_source(audio, sample_rate, channel)], options):
            times, scores, ends = zip(*timeline(windows, self.step_seconds), strict=True)
        return Moments(np.concatenate(times), np.concatenate(scores), ends[-1])

    def explain(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        channel: int | None = None,
    ) -> "Explanation":
        """Why one window got its label: the one at `start`, or the most confident of a stretch or of the whole."""
        if is_export(self.path):
            raise InputError(f"{self.path} is an export, which hides its graph; explain needs the .safetensors file")
        from audiograph.inference.explanation import explain

        return explain(self, audio, sample_rate, start=start, end=end, channel=channel)

    def search(
        self,
        query: Audio,
        recordings: str | PathLike[str],
        sample_rate: int | None = None,
        *,
        top: int = 100,
        channel: int | None = None,
    ) -> "list[Hit]":
        """The `top` stretches of a file or folder that sound most like `query`: a path, a folder or an array."""
        from audiograph.inference.search import find_similar

        channel = validate(DecodeOptions, {"channel": channel}).channel
        return find_similar(self, as_source(query, sample_rate, None), Path(recordings), top, channel)

    def rows(self, sources: Iterable[Source], options: DecodeOptions) -> Iterator[Iterator[Prediction]]:
        """From recordings to labels: a stream of rows per source, each to be used up in turn."""
        return (self.decode(windows, options) for windows in self.windows(sources, options))

    def decode(
        self, windows: Iterable[ScoredWindow], options: DecodeOptions, live: bool = False
    ) -> Iterator[Prediction]:
        """One recording's rows. Events come in order of their start or, if `live`, of their end."""
        rule = self.decision_rule(options)
        if options.mode == "events":
            thresholds = np.where(rule.is_event & rule.wanted, rule.event_thresholds, np.inf)
            if live:
                windows = settled_early(windows, options.hop or self.event_hop, self.step_seconds)
            return find_events(timeline(windows, self.step_seconds), self.step_seconds, self.classes, thresholds, live)
        return rule.predict_along(windows if options.mode == "windows" else map(rule.merge, [windows]))

    def decision_rule(self, options: DecodeOptions) -> DecisionRule:
        """The last one is kept, as a folder's files share it."""
        if (rule := self.last_rule).options is not options:
            rule = self.last_rule = DecisionRule(self.spec, options)
        return rule

    def windows(self, sources: Iterable[Source], options: DecodeOptions) -> Iterator[Iterator[ScoredWindow]]:
        """Decode each source, cut it into windows and score them."""
        self.check(options)
        recordings = self.scan(sources, *self.hop_and_outputs(options))
        if options.mode != "events":
            return recordings
        return (without_late_moments(each, options.hop or self.event_hop, self.step_seconds) for each in recordings)

    def follow(self, source: Source, options: DecodeOptions) -> Iterator[ScoredWindow]:
        """The windows of one source, each scored as soon as its last sample is there."""
        hop, outputs = self.hop_and_outputs(options)
        return self.pipeline(outputs).follow(read_windows(source, self.audio, hop))

    def hop_and_outputs(self, options: DecodeOptions) -> tuple[float | None, list[str]]:
        return (options.hop or self.event_hop, ["moments"]) if options.mode == "events" else (options.hop, [])

    def pipeline(self, outputs: Sequence[str]) -> Pipeline:
        return Pipeline(partial(self.score, outputs=outputs), self.batch_size, self.workers, self.engine.start_worker)

    def scan(
        self, sources: Iterable[Source], hop: float | None = None, outputs: Sequence[str] = ()
    ) -> Iterator[Iterator[ScoredWindow]]:
        """Each source's windows, every `hop` seconds, to be used up in turn; a broken source raises AudioError.

        `outputs` names the further fields to fill: `nodes`, a row every `engine.step_seconds`, and `moments` with
        their `weights`, a row every `step_seconds`.
        """
        return self.pipeline(outputs).run(read_windows(source, self.audio, hop) for source in sources)

    @property
    def event_hop(self) -> float:
        """A detector's windows overlap by half, in whole steps."""
        if not self.spec.model.detect:
            return self.audio.window / WINDOWS_PER_MOMENT
        return min(self.audio.window, max(1, round(self.audio.window / 2 / self.step_seconds)) * self.step_seconds)

    def score(self, windows: list[Window], outputs: Sequence[str] = ()) -> list[ScoredWindow]:
        """`outputs` names the further fields to fill."""
        detects = self.spec.model.detect
        names = ["scores", "embedding", *(name for name in outputs if detects or name != "moments")]
        parts = self.engine.score(np.stack([window.samples for window in windows]), names)
        scored = []
        for window, *values in zip(windows, *parts, strict=True):
            fields = dict(zip(names, values, strict=True))
            if "moments" in fields:
                fields["weights"] = tapered(len(fields["moments"]))
            elif "moments" in outputs:
                fields["moments"], fields["weights"] = spread_scores(window, fields["scores"], self.audio.sample_rate)
            scored.append(ScoredWindow(window.start, window.end, **fields))
        return scored

    def check(self, options: DecodeOptions) -> None:
        self.decision_rule(options)  # which refuses unknown class names
        if options.hop and options.hop > self.audio.window:
            raise InputError(f"hop={options.hop:g} would skip audio; the model's window is {self.audio.window:g} s")
        if options.mode == "events" and (options.embeddings or options.top_k > 1):
            raise InputError("embeddings and top_k belong to clips and windows, not to mode=events")


def as_source(audio: Audio, sample_rate: int | None, channel: int | None) -> Source:
    if isinstance(audio, str | PathLike):
        return Source(Path(audio), channel=channel)
    if sample_rate is None:
        raise InputError("an array needs its sample_rate")
    return Source(as_array(audio), sample_rate, channel=channel)


def as_array(samples: Any) -> np.ndarray:
    return np.asarray(samples.detach().cpu() if hasattr(samples, "detach") else samples)  # a torch tensor, or any array


def until_failure(items: Iterable[Item], failures: list[BaseException]) -> Iterator[Item]:
    try:
        yield from items
    except (Exception, KeyboardInterrupt) as error:
        failures.append(error)
