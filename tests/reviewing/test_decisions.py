import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import call, read_csv, refusal
from scipy.stats import binomtest
from surveyed import EVENTS, ODD_FILE, review_of, write_card

import audiograph
from audiograph.config.data import DataSettings
from audiograph.config.lookup import load_recipe
from audiograph.datasets.listing import list_clips
from audiograph.datasets.sources import list_material
from audiograph.reviewing import decisions
from audiograph.reviewing.decisions import Conflict, Decision
from audiograph.reviewing.detections import Claim
from audiograph.reviewing.ledger import Selection
from audiograph.reviewing.precision import precision, suggested_threshold
from audiograph.reviewing.retraining import retraining
from audiograph.reviewing.summaries import precision_by_class
from audiograph.runtime.errors import InputError


@pytest.fixture
def ledger(checkpoint):
    write_card()
    return review_of(checkpoint).ledger


def present(claim, **changes):
    return Decision("present", *claim[1:])._replace(**changes)


def decide_some(ledger):
    first, second, third = ledger.claims[:3]
    ledger.decide(first, present(first, start=1.25))
    ledger.decide(second, present(second, verdict="absent"))
    ledger.decide(third, present(third, label="Chirps"))
    ledger.decide(drawn := Claim(ODD_FILE, 4, 5.5, "=owl"), present(drawn))


@pytest.mark.parametrize("out", ["reviewed.csv", "card/reviewed.csv", "elsewhere/reviewed.csv"])
def test_decisions_are_a_manifest_and_are_continued(checkpoint, out):
    write_card()
    decide_some(ledger := review_of(checkpoint, out=out).ledger)
    listing = list_clips(DataSettings(root=Path(out)))
    assert {each.path.resolve().name: (each.events, each.rejected) for each in listing.recordings} == {
        "a.wav": (((1.25, 3, "siren"),), ((4, 6, "siren"),)),
        "b.wav": (((1, 3, "chirps"),), ((1, 3, "knocks"),)),
        Path(ODD_FILE).name: (((4, 5.5, "=owl"),), ()),
    }
    again = review_of(checkpoint, out=out, overwrite=True).ledger
    assert again.store.decisions == ledger.store.decisions and again.select(Selection()).tolist() == [3, 4, 5]
    assert Path("events.csv").read_text(encoding="utf-8") == EVENTS
    figures = [(each["label"], each["right"], each["reviewed"]) for each in precision_by_class(again, 0.9)]
    assert figures == [("knocks", 0, 1), ("siren", 1, 2)]


def test_filters(ledger):
    decide_some(ledger)
    for keys, rows in [
        ({"order": "most"}, [5, 4, 3]),
        ({"state": "all", "label": "hum", "high": 0.9}, [3]),
        ({"state": "decided", "file": "B.W"}, [2]),
        ({"state": "added"}, [6]),
        ({"state": "all", "order": "time", "low": 0.8}, [4, 2, 3, 5]),
        ({"state": "wrong", "keep": 0}, [0, 1]),
    ]:
        assert ledger.select(Selection(**keys)).tolist() == rows


def test_two_reviews_share_a_file(ledger, checkpoint):
    other, claim = review_of(checkpoint).ledger, ledger.claims[0]
    drawn = [Claim("a.wav", index, index + 1, "owl") for index in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each, by: by.decide(each, present(each)), drawn, [ledger, other] * 8))
    assert len(read_csv("reviewed.csv")) == 16
    ledger.decide(claim, present(claim))
    with pytest.raises(Conflict):
        other.decide(claim, present(claim, verdict="absent"))
    other.decide(claim, None, seen=present(claim))
    assert len(read_csv("reviewed.csv")) == 16


def test_what_the_user_wrote_is_kept(ledger, checkpoint):
    Path("reviewed.csv").write_text(
        "Note;File;Start;End;Label;Verdict\nfaint;card/a.wav;1,0;3;siren;yes\n;/other/card.wav;2,5;4;owl;no\n"
        ";card/b.wav;;;hum;present\n"
    )
    claim = ledger.claims[0]
    ledger.decide(claim, present(claim, end=2.5), seen=present(claim))
    assert [list(row.values())[:6] for row in read_csv("reviewed.csv")] == [
        ["", "/other/card.wav", "2.5", "4", "owl", "no"],
        ["", "card/b.wav", "", "", "hum", "present"],
        ["faint", "card/a.wav", "1", "2.5", "siren", "present"],
    ]


def test_a_decision_that_fails_changes_nothing(ledger, monkeypatch):
    first, second = ledger.claims[:2]
    ledger.decide(first, present(first, verdict="absent"))
    before = Path("reviewed.csv").read_bytes()
    for decision, cause in [(present(first), "already marked absent"), (present(second, label="a;b"), "several")]:
        with pytest.raises(InputError, match=cause):
            ledger.decide(second, decision)
    monkeypatch.setattr(decisions.os, "fsync", lambda _: Path("full/disk").stat())
    with pytest.raises(OSError):
        ledger.decide(second, present(second))
    assert Path("reviewed.csv").read_bytes() == before and second not in ledger.store.decisions


def test_tables_as_people_save_them(ledger, checkpoint):
    tables = [
        "My survey\n\nFile;Start (s);End (s);Label;Confidence\ncard\\a.wav;1,0;0:03;siren;0,6\n;;;;\nb.wav;0;2;;0,1\n",
        "Begin Time (s)\tEnd Time (s)\tLabel\tBegin Path\tFile Offset (s)\n"
        f"21\t23\tsiren\t{Path.cwd()}/card/a.wav\t1\n",
    ]
    for table in tables:
        Path("events.csv").write_text(table)
        assert review_of(checkpoint).ledger.claims == ledger.claims[:1]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "no header row"),
        ("file,label,confidence\na.wav,hum,1", "mode=events"),
        ("file,start,end,label\na.wav,1,2,hum\na.wav,nan,2,hum", "line 3"),
        ("file,start,end,label\na.wav,3,2,hum", "should come after"),
        ("file,start,end,label,confidence\na.wav,1,2,hum,85", "from 0 to 1"),
        ("file,start,end,label\nelse.wav,1,2,hum", "none of the recordings"),
    ],
)
def test_malformed_detections(ledger, checkpoint, table, cause):
    Path("events.csv").write_text(table)
    assert cause in refusal("review", "input=card", "detections=events.csv", f"checkpoint={checkpoint}")


def test_out_is_never_another_file(ledger, checkpoint):
    keys = "input=card", "detections=events.csv", f"checkpoint={checkpoint}", "overwrite=true"
    shutil.copy("events.csv", "other.csv")
    assert "is no review" in refusal("review", *keys, "out=other.csv")
    for out in ("events.csv", "card/a.wav"):
        assert "never replaced" in refusal("review", *keys, f"out={out}")


@pytest.mark.parametrize("kind", ["checkpoint", "detector"])
def test_the_model_runs_once_without_detections(kind, request, capsys):
    write_card()
    model = request.getfixturevalue(kind)
    first = review_of(model, detections=None).ledger.claims
    assert "3 of 3 files" in capsys.readouterr().err and (first or kind == "detector")
    assert review_of(model, detections=None).ledger.claims == first and not capsys.readouterr().err


def test_the_command_for_the_shipped_model_runs_and_keeps_its_classes():
    write_card()
    decide_some((review := review_of(None)).ledger)
    command = shlex.split(review.retraining.command)[1:]
    assert call(*command, "train.epochs=1", "train.min_steps=1", "export=false", "out=run").status == 0
    shipped, retrained = (set(audiograph.load(model).classes) for model in (None, "run/final/model.safetensors"))
    assert retrained == shipped | {"Chirps", "=owl"}


def test_retraining_keeps_the_first_examples(ledger, checkpoint, detector, demo):
    def clips(model, *paths, detects=False):
        keys = dict(part.split("=", 1) for part in shlex.split(retraining(model, detects, *paths).command)[2:])
        recipe = load_recipe(keys.pop("recipe"), keys)
        return len(list_material(recipe).listing.clips), recipe

    decide_some(ledger)
    out, examples = Path("reviewed.csv"), len(list((demo / "train").rglob("*.wav")))
    assert clips(None, out)[0] == 3 and clips(None, out, demo / "train")[0] == 3 + examples
    count, recipe = clips(checkpoint, out)
    assert (count, recipe.audio.window) == (3 + examples, 2)

    shutil.copytree(checkpoint.parent.parent, "second run")
    Path("second run/recipe.yaml").write_text(recipe.model_dump_json())
    shutil.copy(out, "more.csv")
    assert clips(Path("second run/final/model.safetensors"), out)[0] == 3 + examples
    assert clips(Path("second run/final/model.safetensors"), Path("more.csv"))[0] == 6 + examples

    shutil.copytree(detector.parent.parent, "no data")
    Path("no data/recipe.yaml").write_text(Path("no data/recipe.yaml").read_text().replace(str(demo), "gone"))
    count, recipe = clips(model := Path("no data/fold1/model.safetensors").absolute(), out, detects=True)
    assert (count, recipe.train.keep_classes, recipe.train.init) == (3, True, str(model))


@pytest.mark.parametrize(("right", "reviewed"), [(0, 4), (7, 10), (30, 30)])
def test_the_interval_is_wilsons(right, reviewed):
    expected = binomtest(right, reviewed).proportion_ci(method="wilson")
    assert precision(np.arange(reviewed) < right)[2:] == pytest.approx(tuple(expected), abs=1e-4)


def test_the_threshold_does_not_depend_on_what_was_reviewed():
    rng = np.random.default_rng(0)
    for confidence in (rng.uniform(0.3, 1, 3000), rng.beta(1, 3, 3000) * 0.7 + 0.3):
        right = rng.random(3000) < confidence
        assert suggested_threshold(confidence, right, 0.8) == pytest.approx(0.8, abs=0.04)
    confidence = np.linspace(0.5, 0.95, 10)
    assert suggested_threshold(confidence, confidence > 0, 0.9) == 0.5
    assert 0.7 < suggested_threshold(confidence, confidence > 0.72, 0.9) < 0.85
    assert suggested_threshold(confidence, confidence < 0.7, 0.9) is None
    assert suggested_threshold(confidence[:9], confidence[:9] > 0, 0.9) is None
