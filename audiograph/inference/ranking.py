"""Ranking stretches by the cosine between their mean node embedding and an example's."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from audiograph.inference.sketches import Example, Sketch, unit
from audiograph.runtime.jobs import batched

BLOCK_STEPS, CHUNK_STEPS, EXAMPLES_AT_ONCE = 2**17, 2**11, 16
SHORTLIST = 2048  # stretches per block and example whose cosine is worked out
RIDGE = 5  # times the mean eigenvalue: only the directions that dominate the input are damped
ENOUGH_STEPS = 200  # with fewer, the input says little about what is common


class Hit(NamedTuple):
    file: str
    start: float
    end: float
    similarity: float


def whitening(sample: np.ndarray) -> np.ndarray:
    """(D, D) that damps what the steps (n, D) have in common, such as the hum of a place, without removing it."""
    steps = unit(sample.astype(np.float32))
    values, axes = np.linalg.eigh(steps.T @ steps / (len(steps) + ENOUGH_STEPS))
    return (axes / np.sqrt(values + RIDGE / len(values))).astype(np.float32)


def best_hits(
    sketches: Iterable[tuple[str, Sketch]], examples: Sequence[Example], white: np.ndarray, step: float, top: int
) -> list[Hit]:
    """The `top` stretches that do not overlap, each scored by the example that it is most like."""
    hits: list[Hit] = []
    for block in blocks(sketches):
        floor = hits[-1].similarity if len(hits) == top else -np.inf
        hits = sorted(hits + block.hits(examples, white, step, top, floor), key=lambda hit: -hit.similarity)[:top]
    return hits


class Block:
    """Whole recordings end to end, so that many short ones cost no more than one long one."""

    def __init__(self, recordings: Sequence[tuple[str, Sketch]]) -> None:
        self.recordings = recordings
        self.steps = np.concatenate([sketch.steps for _, sketch in recordings])
        sizes = np.array([len(sketch.steps) for _, sketch in recordings])
        self.firsts = sizes.cumsum() - sizes
        self.limits = np.repeat(self.firsts + sizes, sizes)  # where each step's recording ends

    def hits(self, examples: Sequence[Example], white: np.ndarray, step: float, top: int, floor: float) -> list[Hit]:
        found = []
        for some in batched(examples, EXAMPLES_AT_ONCE):
            queries = unit(np.stack([example.vector for example in some]) @ white).astype(np.float32)
            for example, query, products in zip(some, queries, self.products(queries @ white.T), strict=True):
                # A hit rules out the stretches that overlap it, which are fewer than twice its steps.
                starts, ends = self.shortlist(products, example.steps, max(SHORTLIST, 2 * example.steps * top))
                sums = self.sums(starts, ends) @ white
                similarity = np.minimum(unit(sums) @ query, 1)
                found.append(np.stack([starts, ends, similarity])[:, (similarity > floor) & sums.any(1)])
        return [self.hit(*stretch, step) for stretch in self.apart(np.concatenate(found, axis=1), top)]

    def products(self, directions: np.ndarray) -> np.ndarray:
        """(examples, steps), in chunks that stay in the processor's cache."""
        chunks = (self.steps[first : first + CHUNK_STEPS] for first in range(0, len(self.steps), CHUNK_STEPS))
        return np.concatenate([chunk.astype(np.float32) @ directions.T for chunk in chunks]).T

    def shortlist(self, products: np.ndarray, length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The stretches with the largest mean product. A recording shorter than `length` is one stretch."""
        allowed = np.arange(length, len(products) + length) <= self.limits
        allowed[self.firsts] = True
        starts = np.flatnonzero(allowed)
        ends = np.minimum(starts + length, self.limits[starts])
        if len(starts) <= count:
            return starts, ends
        totals = np.append(0, products.cumsum(dtype=np.float64))
        best = np.sort(np.argpartition((totals[starts] - totals[ends]) / (ends - starts), count)[:count])
        return starts[best], ends[best]

    def sums(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(starts), self.steps.shape[1]), np.int16)
        for offset in range((ends - starts).max()):
            steps = self.steps.take(starts + offset, axis=0, mode="clip")
            steps[starts + offset >= ends] = 0
            sums += steps
        return sums.astype(np.float32)

    def apart(self, stretches: np.ndarray, top: int) -> Iterator[tuple[int, int, float]]:
        """From starts, ends and similarities (3, n), the best that overlap no better one."""
        taken = bytearray(len(self.steps))
        for index in np.argsort(-stretches[2], kind="stable").tolist():
            start, end = int(stretches[0, index]), int(stretches[1, index])
            if 1 not in taken[start:end]:
                taken[start:end] = b"\1" * (end - start)
                yield start, end, float(stretches[2, index])
                if not (top := top - 1):
                    return

    def hit(self, start: int, end: int, similarity: float, step: float) -> Hit:
        index = int(self.firsts.searchsorted(start, "right")) - 1
        (file, sketch), first = self.recordings[index], int(self.firsts[index])
        times = (round(min((place - first) * step, sketch.seconds), 4) for place in (start, end))
        return Hit(file, next(times), next(times), round(similarity, 4))


def blocks(sketches: Iterable[tuple[str, Sketch]]) -> Iterator[Block]:
    held, size = [], 0
    for recording in sketches:
        held.append(recording)
        size += len(recording[1].steps)
        if size >= BLOCK_STEPS:
            yield Block(held)
            held, size = [], 0
    if held:
        yield Block(held)
