import sys
import types

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from audiograph.datasets.clips import Event
from audiograph.evaluation.events import Scoreboard, sweep, tally_events
from audiograph.evaluation.scenes import THRESHOLDS, HeldOutScenes, average_precision, detection_figures
from audiograph.inference.events import Moments, find_events
from audiograph.models.spec import read_spec

CLASSES = ["a", "b", "c"]


@pytest.fixture
def sed_eval(monkeypatch):
    """Its dcase_util imports pkg_resources, which setuptools has dropped and the metrics do not use."""
    monkeypatch.setitem(sys.modules, "pkg_resources", types.ModuleType("pkg_resources"))
    return pytest.importorskip("sed_eval").sound_event


def random_events(rng):
    starts = np.sort(rng.uniform(0, 25, rng.integers(20, 45)))
    return [Event(start, start + rng.exponential(0.7), rng.choice(CLASSES)) for start in starts]


def counted(found, truth, seconds=60, **keys):
    board = Scoreboard(truth, CLASSES, **keys)
    for event in sorted(found):
        board.matcher(0, CLASSES.index(event.label)).add(event.start, event.end)
    return board.tallies(seconds).at(0)


@pytest.mark.parametrize("collar", [0.2, 0.5, 1.5])
def test_counts_equal_those_of_sed_eval(sed_eval, collar):
    rng = np.random.default_rng(0)
    by_event = sed_eval.EventBasedMetrics(CLASSES, t_collar=collar, evaluate_offset=False)
    by_segment, total = sed_eval.SegmentBasedMetrics(CLASSES, time_resolution=1.0), None
    for _ in range(8):
        truth, found = random_events(rng), random_events(rng)
        lists = [
            [{"filename": "x", "onset": start, "offset": end, "event_label": str(label)} for start, end, label in part]
            for part in (truth, found)
        ]
        by_event.evaluate(*lists)
        by_segment.evaluate(*lists)
        tallies = counted(found, truth, collar=collar)
        assert tally_events(found[::-1], truth, CLASSES, 60, collar).hits.tolist() == tallies.events.hits.tolist()
        total = tallies if total is None else total.plus(tallies)
    for tally, theirs in zip(total, (by_event, by_segment), strict=True):
        for ours, key in ((tally.hits, "Ntp"), (tally.found, "Nsys"), (tally.true, "Nref")):
            assert ours.tolist() == [theirs.class_wise[name][key] for name in CLASSES]
        figures, overall = tally.figures(), theirs.overall_f_measure()
        assert 0 < figures["f1"] == pytest.approx(overall["f_measure"])
        assert (figures["precision"], figures["recall"]) == pytest.approx((overall["precision"], overall["recall"]))


def test_false_alarms_per_hour_and_onset_error():
    found = [Event(1.5, 2, "a"), Event(4.9, 6, "a"), Event(9, 10, "a"), Event(1, 2, "b")]
    figures = counted(found, [Event(1, 2, "a"), Event(5, np.inf, "a")], 1800).events.figures()
    assert (figures["false_alarms_per_hour"], figures["onset_error"]) == (4, pytest.approx(0.3))


def test_only_marked_and_rejected_stretches_of_a_partial_recording_count():
    found = [Event(1, 2, "a"), Event(3, 4, "a"), Event(10, 11, "a"), Event(20, 25, "a"), Event(20, 21, "b")]
    partial = counted(found, [Event(1, 4, "a")], rejected=[Event(20, 22, "a")])
    assert (partial.events.hits.tolist(), partial.events.found.tolist()) == ([1, 0, 0], [3, 0, 0])
    assert (partial.segments.hits[0], partial.segments.found[0], partial.segments.true[0]) == (2, 4, 3)
    assert partial.events.figures()["false_alarms_per_hour"] is None
    assert partial.plus(counted(found[:1], [], 3600)).events.figures()["false_alarms_per_hour"] == 1


def test_a_sweep_finds_what_the_decoder_finds_at_each_threshold():
    scores = np.random.default_rng(0).random((400, 3)) ** 3
    blocks = [Moments(np.arange(first, first + 25) / 10, scores[first:][:25], 40) for first in range(0, 400, 25)]
    thresholds = np.array([[0.3, 0.5, np.inf], [0.6, 0.2, 0.4]])
    swept = list(sweep(iter(blocks), 0.1, thresholds))
    for row, values in enumerate(thresholds):
        ours = sorted(event._replace(label=CLASSES[column]) for at, column, event in swept if at == row)
        assert len(ours) > 5 and ours == list(find_events(blocks, 0.1, CLASSES, values))


def test_average_precision_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, marks = rng.random(500).round(1).astype(np.float16), rng.integers(-1, 2, 500)
    expected = average_precision_score(marks[marks >= 0], scores[marks >= 0].astype(float))
    assert average_precision(scores, marks) == pytest.approx(expected)


def test_held_out_scenes_give_segment_figures_and_curves(detector):
    scores, marks = np.zeros((4, 20, 5), np.float16), np.zeros((4, 20, 5), np.int8)
    marks[:, :, 0] = 1  # sounds that fill their scenes stay apart
    scores[0, :, 0], scores[1, 10:, 0], scores[3, :10, 0] = 0.92, 0.92, 0.62
    scores[2, :, 1], marks[2, :, 1] = 0.92, -1
    scenes, spec = HeldOutScenes(scores, marks, np.array([0.1])), read_spec(detector)
    figures = detection_figures({1: scenes}, spec.model_copy(update={"event_thresholds": ()}), choose=False)
    assert (figures["precision"], figures["recall"], figures["false_alarms_per_hour"]) == (2 / 3, 0.5, 450)
    assert figures["segments"] == {"precision": 1, "recall": 0.5, "f1": 2 / 3}
    assert figures["curves"]["recall"] == [0.5 if threshold < 0.62 else 0.25 for threshold in THRESHOLDS]
    assert detection_figures({}, spec, choose=True)["scenes"] == 0
