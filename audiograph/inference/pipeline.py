"""Scoring the windows of many recordings in batches, on threads, in order and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from audiograph.audio.windows import Window
from audiograph.inference.decision import ScoredWindow
from audiograph.runtime.errors import AudioError
from audiograph.runtime.jobs import map_ahead, read_ahead

End = AudioError | None  # closes a recording's windows


class Pipeline(NamedTuple):
    score: Callable[[list[Window]], Iterable[ScoredWindow]]
    batch_size: int
    workers: int
    start_worker: Callable[[], None] | None = None

    def run(self, recordings: Iterable[Iterator[Window]]) -> Iterator[Iterator[ScoredWindow]]:
        """One iterator per recording, to be used up in turn. It raises AudioError if the recording is broken."""
        with ThreadPoolExecutor(self.workers, initializer=self.start_worker) as pool:
            # An error takes the place of the closing None.
            closed = (chain(windows, [None]) for windows in recordings)
            windows = chain.from_iterable(read_ahead(pool, closed, self.workers))
            scored = chain.from_iterable(map_ahead(pool, self.score_batch, self.batches(windows), 2 * self.workers))
            for first in scored:
                yield until_end(chain([first], scored))

    def follow(self, windows: Iterable[Window]) -> Iterator[ScoredWindow]:
        """Score each window before the next is read, so that no row waits for later audio."""
        with ThreadPoolExecutor(1, initializer=self.start_worker) as pool:
            for window in windows:
                yield from pool.submit(self.score, [window]).result()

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
        windows = [item for item in batch if isinstance(item, Window)]
        scored = iter(self.score(windows) if windows else ())
        return [next(scored) if isinstance(item, Window) else item for item in batch]


def until_end(items: Iterator[ScoredWindow | End]) -> Iterator[ScoredWindow]:
    while (item := next(items)) is not None:
        if isinstance(item, AudioError):
            raise item
        yield item
