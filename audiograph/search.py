"""Find the stretches of recordings that sound most like one or more examples."""

import os
import sys
from itertools import chain

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Channel, Count, Location
from audiograph.config.running import Placement
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free
from audiograph.runtime.text import write_csv, write_rows


class SearchOptions(UsesCheckpoint, Placement):
    example = "audiograph search query=bark.wav input=recordings out=hits.csv"

    query: Location
    """An example of the sound, or a folder of examples."""
    input: Location
    """A recording, or a folder to search."""
    out: Location | None = None
    """Result file (default: standard output)."""
    top: Count = 100
    """Hits to list."""
    channel: Channel | None = None
    """Channel of the input to listen to, from 1 (default: a mix of all)."""


def run(options: SearchOptions) -> int:
    # Read as numpy loads. The products are small, so more threads would only wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from audiograph.audio.reading import Source
    from audiograph.inference.exports import export_beside
    from audiograph.inference.predictor import Predictor
    from audiograph.inference.ranking import Hit
    from audiograph.inference.search import SearchIndex, query_files

    queries = query_files(options.query)
    predictor = Predictor(options.checkpoint, options.device, workers=options.workers, outputs=["nodes"])
    index = SearchIndex(predictor, options.input, options.channel)
    if options.out:
        inputs = chain(queries, [predictor.path, export_beside(predictor.path)], map(index.root.joinpath, index.files))
        check_free(options.out, options.overwrite, inputs)
    hits = index.search(index.examples(map(Source, queries)), options.top)
    index.name_skipped()
    rows = [Hit._fields, *hits]
    if not options.out:
        write_rows(sys.stdout, rows)
    elif options.out.exists() and (lost := [file for file in index.skipped if not (index.root / file).exists()]):
        raise InputError(f"{lost[0]} vanished during the search, so {options.out} was left as it is")
    else:
        write_csv(options.out, rows)
    searched = f"{len(index.files) - len(index.skipped)} of {len(index.files)} files"
    say(f"{len(hits)} hits in {searched}" + (f", written to {options.out}" if options.out else ""))
    return 1 if index.skipped else 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
