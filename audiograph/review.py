"""Listen to detections in a local web page, and keep the decisions as a manifest to train on."""

import os
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Channel, Location
from audiograph.config.running import Placement
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free

if TYPE_CHECKING:
    from audiograph.reviewing.app import Review


class ReviewOptions(UsesCheckpoint, Placement):
    example = "audiograph review input=recordings detections=events.csv out=reviewed.csv"

    input: Location
    """A recording, or a folder of them."""
    detections: Location | None = None
    """Table from predict mode=events (default: run the model first)."""
    out: Location = Path("reviewed.csv")
    """Manifest of the decisions. An earlier one is continued."""
    overwrite: bool = False
    """Has no effect: earlier decisions are always kept."""
    examples: Location | None = None
    """Labelled sounds to retrain on beside the decisions (default: those of the checkpoint's run)."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    """Port on this machine; 0 takes a free one."""


def open_review(options: ReviewOptions) -> tuple["Review", int]:
    """With the exit status of finding the detections."""
    from audiograph.inference.exports import export_beside
    from audiograph.inference.folder_job import list_input
    from audiograph.inference.predictor import Predictor
    from audiograph.reviewing.app import Review
    from audiograph.reviewing.decisions import DecisionStore
    from audiograph.reviewing.detections import Recordings, detect, read_detections
    from audiograph.reviewing.ledger import Ledger
    from audiograph.reviewing.opinions import Opinions
    from audiograph.reviewing.retraining import retraining

    if options.examples and not options.examples.exists():
        raise InputError(f"examples={options.examples} does not exist")
    found, table, status = list_input(options.input), options.detections, 0
    predictor = Predictor(options.checkpoint, options.device, workers=options.workers, small_job=bool(table))
    inputs = filter(None, [table, predictor.path, export_beside(predictor.path)])
    check_free(options.out, True, chain(inputs, map(found.root.joinpath, found.files)))
    store = DecisionStore(options.out, recordings := Recordings(found))
    if table is None:
        table, status = detect(predictor, options.input, found, options.channel)
    ledger = Ledger(read_detections(table, recordings), store, [*predictor.classes, predictor.spec.background])
    if missing := sorted(ledger.files.keys() - recordings.files.keys()):
        say(f"{len(missing)} of the recordings in {table} are not in {options.input}, such as {missing[0]}")
    opinions = Opinions(predictor, options.input, options.channel)
    again = retraining(options.checkpoint, predictor.spec.model.detect, options.out, options.examples)
    return Review(ledger, opinions, again), status


def run(options: ReviewOptions) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as for search
    from audiograph.reviewing.server import listening, serve

    with listening(options.port) as listener:
        review, status = open_review(options)
        server, link = serve(review.app, listener)
        ledger = review.ledger
        say(f"{ledger.detected} detections; {len(ledger.store.decisions)} decisions so far in {options.out}")
        say("open this link, and press Ctrl-C here when you are done:")
        print(link, flush=True)
        server.serve_forever()
    with ledger.current():  # which also waits for a decision that is being written
        say(f"{len(ledger.store.decisions)} decisions" + f" in {options.out}" * options.out.exists())
        if ledger.store.decisions:
            say(f"to train on them: {review.retraining.command}")
    return status


if __name__ == "__main__":
    raise SystemExit(execute(run))
