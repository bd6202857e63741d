"""Recordings in, scored windows out, in order and in bounded memory.

Worker threads decode the beginning of each recording, which is all of a short one, and score batches.
The rest of a long recording is decoded by the caller's thread while the workers score it.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from audiograph.audio.reading import Source
from audiograph.audio.windows import Window, read_windows
from audiograph.config.recipe import AudioSettings
from audiograph.inference.events import sound_span
from audiograph.inference.results import ScoredWindow
from audiograph.runtime.errors import AudioError
from audiograph.runtime.threads import map_ahead

Scorer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # samples (B, S) to scores and embeddings
SOURCES_PER_TASK = 4
WINDOWS_AHEAD = 4


class End(NamedTuple):
    """Closes a recording's windows."""

    error: AudioError | None = None


class Pipeline(NamedTuple):
    score: Scorer
    audio: AudioSettings
    hop: float | None
    locate_sound: bool
    batch_size: int
    workers: int

    def run(self, sources: Iterable[Source]) -> Iterator[Iterator[ScoredWindow]]:
        """One iterator per source, to be used up in turn. It raises AudioError if the source is broken."""
        sources = iter(sources)
        tasks = iter(lambda: list(islice(sources, SOURCES_PER_TASK)), [])
        with ThreadPoolExecutor(self.workers) as pool:
            windows = chain.from_iterable(map_ahead(pool, self.begin, tasks, 2 * self.workers))
            scored = chain.from_iterable(map_ahead(pool, self.score_batch, self.batches(windows), 2 * self.workers))
            for first in scored:
                yield until_end(chain([first], scored))

    def decode(self, source: Source) -> Iterator[Window | End]:
        try:
            yield from read_windows(source, self.audio, self.hop)
        except AudioError as error:
            yield End(error.with_traceback(None))
        else:
            yield End()

    def begin(self, sources: list[Source]) -> Iterator[Window | End]:
        streams = map(self.decode, sources)
        return chain(*(chain(list(islice(stream, WINDOWS_AHEAD)), stream) for stream in streams))

    def batches(self, items: Iterable[Window | End]) -> Iterator[list[Window | End]]:
        batch, windows = [], 0
        for item in items:
            batch.append(item)
            windows += isinstance(item, Window)
            if windows == self.batch_size or len(batch) > 4 * self.batch_size:
                yield batch
                batch, windows = [], 0
        yield batch

    def score_batch(self, batch: list[Window | End]) -> list[ScoredWindow | End]:
        samples = [item.samples for item in batch if isinstance(item, Window)]
        results = zip(*self.score(np.stack(samples)) if samples else (), strict=True)

        def scored(window: Window) -> ScoredWindow:
            sound = sound_span(window, self.audio.sample_rate) if self.locate_sound else None
            scores, embedding = next(results)
            return ScoredWindow(window.start, window.end, scores, embedding, sound)

        return [scored(item) if isinstance(item, Window) else item for item in batch]


def until_end(items: Iterator[ScoredWindow | End]) -> Iterator[ScoredWindow]:
    for item in items:
        if isinstance(item, End):
            if item.error:
                raise item.error
            return
        yield item
