"""What the page can ask for."""

import base64
import mimetypes
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from flask import Blueprint, Flask, Response, request
from pydantic import AfterValidator, Field
from werkzeug.exceptions import HTTPException

from audiograph.audio.reading import Source
from audiograph.config.fields import Section, Share
from audiograph.config.keys import Schema, validate
from audiograph.reviewing.decisions import Conflict, Decision
from audiograph.reviewing.detections import TIME_DIGITS, Claim
from audiograph.reviewing.excerpts import LONGEST_SECONDS, PLAYBACK_RATE, read_excerpt
from audiograph.reviewing.ledger import Ledger, Selection
from audiograph.reviewing.opinions import Opinions
from audiograph.reviewing.precision import FEWEST_DECISIONS
from audiograph.reviewing.retraining import Retraining
from audiograph.reviewing.summaries import Json, describe, overview, precision_by_class, time_axis, totals
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import readable
from audiograph.runtime.text import clean_name

LISTED_RECORDINGS, LISTED_NEIGHBOURS = 8, 200
Seconds = Annotated[float, Field(ge=0, le=1e9), AfterValidator(lambda seconds: round(seconds, TIME_DIGITS))]


class Stretch(Section):
    file: str
    start: Seconds
    end: Seconds


class Labelled(Stretch):
    label: Annotated[str, AfterValidator(clean_name)]

    @property
    def claim(self) -> Claim:
        return Claim(self.file, self.start, self.end, self.label)


class Verdict(Section):
    verdict: Literal["present", "absent"]
    start: Seconds
    end: Seconds
    label: str


class Change(Labelled):
    decision: Verdict | None
    seen: Verdict | None


class Target(Section):
    target: Share


def asked(schema: type[Schema]) -> Schema:
    values = request.get_json() if request.method == "POST" else request.args.to_dict()
    if not isinstance(values, dict):
        raise InputError("the request should be a JSON object")
    return validate(schema, values)


def encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


@dataclass
class Review:
    ledger: Ledger
    opinions: Opinions
    retraining: Retraining

    def __post_init__(self) -> None:
        self.recordings, self.axis = self.ledger.store.recordings, time_axis(self.ledger)

    def app(self, prefix: str) -> Flask:
        mimetypes.add_type("text/javascript", ".js")  # Windows may have been told otherwise
        app, api = Flask(__name__, static_url_path=f"{prefix}/static"), Blueprint("api", __name__)
        app.add_url_rule(f"{prefix}/", "page", lambda: app.send_static_file("index.html"))
        for view in (self.about, self.overview, self.queue, self.item, self.neighbours, self.precision):
            api.get(view.__name__)(view)
        for view in (self.excerpt, self.candidates, self.groups, self.search_progress):
            api.get(view.__name__)(view)
        for view in (self.decide, self.search):
            api.post(view.__name__)(view)
        app.register_blueprint(api, url_prefix=f"{prefix}/api")
        for kind in (InputError, OSError, HTTPException):
            app.register_error_handler(kind, refusal)
        return app

    @contextmanager
    def recording(self, stretch: Stretch) -> Iterator[Path]:
        if stretch.end <= stretch.start:
            raise InputError("a stretch should end after its start")
        try:
            yield self.recordings.path(stretch.file)
        except AudioError as error:
            raise AudioError(f"{stretch.file} {error}") from None

    def about(self) -> Json:
        with self.ledger.current():
            names = {"input": readable(str(self.opinions.input)), "out": readable(str(self.ledger.store.path))}
            return names | {"classes": sorted(self.ledger.spellings.values()), "totals": totals(self.ledger)}

    def overview(self) -> Json:
        selection = asked(Selection)
        named = (name for name in self.recordings.files if selection.file.casefold() in name.casefold())
        with self.ledger.current():
            if len(self.axis.offsets) < len(self.ledger.files):
                self.axis = time_axis(self.ledger)
            shown = overview(self.ledger, selection, self.axis)
            return shown | {"recordings": list(islice(named, LISTED_RECORDINGS)), "totals": totals(self.ledger)}

    def queue(self) -> Json:
        with self.ledger.current():
            return {"rows": self.ledger.select(asked(Selection)).tolist()}

    def item(self) -> Json:
        """By its row, or else by what it claims."""
        with self.ledger.current():
            if (row := request.args.get("row", type=int)) is None:
                return self.described(asked(Labelled).claim)
            if not 0 <= row < len(self.ledger.claims):
                raise InputError(f"there is no detection {row}")
            return self.described(self.ledger.claims[row])

    def described(self, claim: Claim) -> Json:
        return describe(self.ledger, claim) | {"totals": totals(self.ledger)}

    def neighbours(self) -> Json:
        stretch = asked(Stretch)
        with self.ledger.current():
            claims = self.ledger.near(stretch.file, stretch.start, stretch.end)[:LISTED_NEIGHBOURS]
            return {"items": [describe(self.ledger, claim) for claim in claims]}

    def decide(self) -> Json:
        change = asked(Change)
        decision, seen = (Decision(**each.model_dump()) if each else None for each in (change.decision, change.seen))
        with self.recording(change) if decision else nullcontext():
            self.ledger.decide(change.claim, decision, seen)
        with self.ledger.current():
            return self.described(change.claim)

    def precision(self) -> Json:
        with self.ledger.current():
            classes = precision_by_class(self.ledger, asked(Target).target)
            rows = (line.decision for line in self.ledger.store.lines if line.decision)
            present = sorted({row.label for row in rows if row.verdict == "present"})
            figures = {
                "classes": classes,
                "fewest": FEWEST_DECISIONS,
                "present": present,
                "totals": totals(self.ledger),
            }
        chosen = [each for each in classes if each["threshold"] is not None and "," not in each["label"]]
        thresholds = ",".join(f"{each['label']}:{each['threshold']:g}" for each in chosen)
        return figures | {
            "thresholds": thresholds and shlex.quote(f"threshold={thresholds}"),
            "retrain": readable(self.retraining.command),
            "keeps_classes": self.retraining.keeps_classes,
        }

    def excerpt(self) -> Json:
        stretch = asked(Stretch)
        end = min(stretch.end, stretch.start + LONGEST_SECONDS)
        with self.recording(stretch) as path:
            source = Source(path, 0, stretch.start, end, self.opinions.channel)
            excerpt = read_excerpt(source, self.opinions.predictor.audio.top_hz)
        arrays = {"samples": encoded(excerpt.samples), "levels": encoded(excerpt.levels), "shape": excerpt.levels.shape}
        return excerpt._asdict() | arrays | {"rate": PLAYBACK_RATE}

    def candidates(self) -> Json:
        with self.recording(stretch := asked(Stretch)) as path:
            found = self.opinions.candidates(path, stretch.start, stretch.end)
        return {"candidates": [{"label": label, "confidence": confidence} for label, confidence in found]}

    def groups(self) -> Json:
        with self.recording(stretch := asked(Stretch)) as path:
            return {"groups": self.opinions.groups(path, stretch.start, stretch.end)}

    def search(self) -> Json:
        with self.recording(query := asked(Labelled)) as path:
            hits, skipped = self.opinions.similar(path, query.start, query.end)
        similarities: dict[Claim, float] = {}
        with self.ledger.current():
            for hit in hits:
                claim = self.ledger.claim_for_hit(Claim(readable(hit.file), hit.start, hit.end, query.label))
                if claim not in self.ledger.store.decisions:
                    similarities.setdefault(claim, hit.similarity)
        found = [{"claim": claim._asdict(), "similarity": value} for claim, value in similarities.items()]
        return {"hits": found, "skipped": list(map(readable, skipped))}

    def search_progress(self) -> Json:
        return {"share": self.opinions.index.share_done if self.opinions.index else 0}


def refusal(error: Exception) -> tuple[Json | Response, int]:
    if isinstance(error, HTTPException):
        return Response(f"{error.description}\n", mimetype="text/plain"), error.code or 500
    if isinstance(error, OSError):
        return {"error": readable(f"{error.filename or 'the disk'}: {error.strerror}")}, 500
    return {"error": readable(str(error))}, 409 if isinstance(error, Conflict) else 422
