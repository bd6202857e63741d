"""A loaded model: the object that `audiograph.load` returns, and that the commands use."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.config.blueprint import checkpoint_path, read_blueprint
from audiograph.config.keys import validate
from audiograph.config.options import EVENT_THRESHOLD, Compute, Decision
from audiograph.inference.engines import open_engine
from audiograph.inference.events import WINDOWS_PER_MOMENT, find_events
from audiograph.inference.pipeline import Pipeline
from audiograph.inference.results import Prediction, ScoredWindow
from audiograph.inference.verdicts import Judge
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.threads import usable_cores

MAX_DEFAULT_WORKERS = 8  # more threads only queue for the interpreter

Audio = str | PathLike[str] | ArrayLike


class Predictor:
    def __init__(self, checkpoint: str | PathLike[str] | None = None, device: str = "auto") -> None:
        path = checkpoint_path(None if checkpoint is None else Path(checkpoint))
        blueprint = read_blueprint(path)
        self.engine = open_engine(path, validate(Compute, {"device": device}).device)
        self.audio, self.classes, self.judge = blueprint.recipe.audio, blueprint.classes, Judge(blueprint)

    def classify(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> Prediction:
        """Judge one recording on its whole length. `options` are `top_k`, `threshold`, `hop` and `channel`."""
        return self.predict(audio, sample_rate, **options, mode="clips")[0]

    def embed(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> np.ndarray:
        embedding = self.classify(audio, sample_rate, **options, embeddings=True).embedding
        assert embedding is not None
        return embedding

    def predict(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> list[Prediction]:
        """The rows of one recording, in any `mode`. Raises AudioError if it cannot be read."""
        [(name, rows)] = self.predict_many([audio], sample_rate, **options)
        if isinstance(rows, AudioError):
            raise AudioError(f"{name if isinstance(name, Path) else 'the array'} {rows}")
        return rows

    def predict_many(
        self, recordings: str | PathLike[str] | Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> Iterator[tuple[Path | int, list[Prediction] | AudioError]]:
        """For a folder, or many paths or arrays: each path (or array's index) with its rows or its error."""
        decision = validate(Decision, options)
        if isinstance(recordings, str | PathLike):
            recordings = find_recordings(Path(recordings)) if Path(recordings).is_dir() else [recordings]
        names: dict[int, Path | int] = {}

        def sources(items: Iterable[Audio]) -> Iterator[Source]:
            for index, item in enumerate(items):
                source = as_source(item, sample_rate, decision.channel)
                names[index] = source.audio if isinstance(source.audio, Path) else index
                yield source

        for index, rows in enumerate(self.rows(sources(recordings), decision)):
            try:
                result: list[Prediction] | AudioError = list(rows)
            except AudioError as error:
                result = error
            yield names.pop(index), result

    def rows(
        self, sources: Iterable[Source], decision: Decision, batch_size: int | None = None, workers: int | None = None
    ) -> Iterator[Iterator[Prediction]]:
        """A stream of rows per source, each to be used up in turn."""
        for windows in self.windows(sources, decision, batch_size, workers):
            yield self.decide(windows, decision)

    def windows(
        self, sources: Iterable[Source], decision: Decision, batch_size: int | None = None, workers: int | None = None
    ) -> Iterator[Iterator[ScoredWindow]]:
        self.check(decision)
        events = decision.mode == "events"
        hop = decision.hop or (self.audio.window / WINDOWS_PER_MOMENT if events else None)
        batch_size = batch_size or self.engine.batch_size
        workers = workers or min(usable_cores(), MAX_DEFAULT_WORKERS)
        with self.engine.one_thread():
            yield from Pipeline(self.engine.score, self.audio, hop, events, batch_size, workers).run(sources)

    def check(self, decision: Decision) -> None:
        if decision.hop and decision.hop > self.audio.window:
            raise InputError(f"hop={decision.hop:g} would skip audio; the model's window is {self.audio.window:g} s")
        if decision.mode == "events" and (decision.embeddings or decision.top_k > 1):
            raise InputError("embeddings and top_k belong to clips and windows, not to mode=events")

    def decide(self, windows: Iterator[ScoredWindow], decision: Decision) -> Iterator[Prediction]:
        if decision.mode == "events":
            threshold = EVENT_THRESHOLD if decision.threshold is None else decision.threshold
            yield from find_events(windows, self.judge, threshold)
        else:
            for window in windows if decision.mode == "windows" else [self.judge.merge(windows)]:
                yield self.judge.predict(window, decision)


def as_source(audio: Audio, sample_rate: int | None, channel: int | None) -> Source:
    if isinstance(audio, str | PathLike):
        return Source(Path(audio), channel=channel)
    if sample_rate is None:
        raise InputError("an array needs its sample_rate")
    samples = np.asarray(audio.detach().cpu() if hasattr(audio, "detach") else audio)  # a torch tensor, or any array
    return Source(samples, sample_rate, channel=channel)
