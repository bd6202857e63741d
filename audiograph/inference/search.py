"""Search by example: keeping the sketches of a folder up to date, and ranking its stretches."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from audiograph.audio.discovery import describe_passed_over, find_recordings
from audiograph.audio.reading import Source
from audiograph.inference.folder_job import list_input, version_of
from audiograph.inference.predictor import Predictor
from audiograph.inference.ranking import Hit, best_hits, whitening
from audiograph.inference.sketch_cache import DamagedCache, SketchCache, open_cache, unusable
from audiograph.inference.sketches import DIMENSIONS, Example, Sketch, Sketcher
from audiograph.runtime.console import progress, say
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import cache_folder, content_hash, digest
from audiograph.runtime.text import printable

CACHE_FORMAT = 1
MAX_EXAMPLES, MAX_HITS = 1000, 100_000
SAVE_SECONDS = 2
SAMPLED_FILES, SAMPLED_STEPS = 200, 10_000
ATTEMPTS = 4

Items = TypeVar("Items", list[bytes], np.ndarray)


class SearchIndex:
    """The recordings under one path. `skipped` holds the causes for those that could not be read."""

    def __init__(self, predictor: Predictor, input: Path, channel: int | None = None) -> None:
        self.sketcher, self.channel = Sketcher(predictor), channel
        self.root, self.files, self.passed_over = list_input(input)
        prefix = os.fsencode(self.root.resolve()).rstrip(b"/") + b"/"
        self.names = {prefix + os.fsencode(file): file for file in self.files}
        key = digest(CACHE_FORMAT, content_hash(predictor.engine.file), self.sketcher.step_seconds, DIMENSIONS, channel)
        self.cache_file = cache_folder() / "search" / f"{key}.sqlite"
        self.skipped: dict[str, str] = {}
        self.share_done = 0.0  # of the recordings that had to be embedded

    def examples(self, sources: Iterable[Source]) -> list[Example]:
        examples = []
        for source in sources:
            try:
                examples.append(self.sketcher.example(source))
            except AudioError as error:
                name = source.audio if isinstance(source.audio, Path) else "array"
                raise InputError(f"the query {name} {error}") from None
        return examples

    def search(self, examples: Sequence[Example], top: int) -> list[Hit]:
        """Embeds whatever is new or changed first."""
        if not 1 <= top <= MAX_HITS:
            raise InputError(f"top={top} should be between 1 and {MAX_HITS}")
        for _ in range(ATTEMPTS):
            try:
                with open_cache(self.cache_file) as cache:
                    paths = self.update(cache)
                    return self.rank(cache, paths, examples, top) if paths else []
            except DamagedCache:
                say("some cached embeddings were damaged, and are made again")
        raise unusable(self.cache_file, "it is damaged again each time")

    def update(self, cache: SketchCache) -> list[bytes]:
        """Returns the recordings that have a sketch."""
        cached, self.skipped = cache.versions(self.names), {}
        cache.forget([path for path in cached if path not in self.names and not os.path.lexists(path)])
        versions = ((path, version_of(self.root / name)) for path, name in self.names.items())
        pending = {path: version for path, version in versions if cached.get(path) != version}
        if pending:
            with progress("embedding", len(pending)) as report:
                self.embed(cache, pending, report)
        self.share_done = 1
        return [path for path, name in self.names.items() if name not in self.skipped]

    def embed(self, cache: SketchCache, versions: dict[bytes, str], report: Callable[[float], None]) -> None:
        sources = (Source(self.root / self.names[path], channel=self.channel) for path in versions)
        recordings = self.sketcher.predictor.scan(sources, outputs=["nodes"])
        unsaved: list[tuple[bytes, str, Sketch]] = []
        saved = time.monotonic()
        for done, (windows, path) in enumerate(zip(recordings, versions, strict=True), 1):
            try:
                unsaved.append((path, versions[path], self.sketcher.sketch(windows)))
            except AudioError as error:
                self.skipped[self.names[path]] = str(error)
            if done == len(versions) or time.monotonic() - saved > SAVE_SECONDS:
                cache.write(unsaved)
                unsaved, saved = [], time.monotonic()
            self.share_done = done / len(versions)
            report(done)

    def rank(self, cache: SketchCache, paths: list[bytes], examples: Sequence[Example], top: int) -> list[Hit]:
        chosen = spread(paths, SAMPLED_FILES)
        each = SAMPLED_STEPS // len(chosen)
        sample = [spread(sketch.steps, each).copy() for path in chosen for _, sketch in cache.read([path])]
        sketches = ((self.names[path], sketch) for path, sketch in cache.read(paths))
        return best_hits(sketches, examples, whitening(np.concatenate(sample)), self.sketcher.step_seconds, top)

    def name_skipped(self) -> None:
        for file, cause in self.skipped.items():
            say(f"skipped {printable(file)}: {cause}")
        if self.passed_over:
            say(describe_passed_over(self.passed_over))


def spread(items: Items, count: int) -> Items:
    """At most `count` of them, evenly spaced."""
    return items[:: -(-len(items) // count)]


def query_files(query: Path) -> list[Path]:
    if not query.exists():
        raise InputError(f"query={query} does not exist")
    files = list(islice(find_recordings(query), MAX_EXAMPLES + 1)) if query.is_dir() else [query]
    if not files:
        raise InputError(f"query={query} holds no audio files")
    if len(files) > MAX_EXAMPLES:
        raise InputError(f"query={query} holds more than {MAX_EXAMPLES} examples; are query and input swapped?")
    return files


def find_similar(
    predictor: Predictor, query: Source, input: Path, top: int = 100, channel: int | None = None
) -> list[Hit]:
    """`query` is one example, or a folder of them. Recordings that cannot be read are named on standard error."""
    sources = map(Source, query_files(query.audio)) if isinstance(query.audio, Path) else [query]
    index = SearchIndex(predictor, input, channel)
    hits = index.search(index.examples(sources), top)
    index.name_skipped()
    return hits
