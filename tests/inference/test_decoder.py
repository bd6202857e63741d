"""From the moments of windows to events."""

from itertools import pairwise

import numpy as np
import pytest

from audiograph.audio.reading import Source
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import AudioSettings
from audiograph.inference.decision import ScoredWindow
from audiograph.inference.events import CELL_SECONDS, Moments, find_events, spread_scores, tapered, timeline

STEP, RATE, CLASSES = 0.1, 4000, ("cat", "dog")
LEVELS = {".": 0, "-": 0.45, "+": 0.7, "#": 0.9}  # the threshold is 0.6


def blocks_of(scores, cuts=(), step=STEP):
    times, ends = np.arange(len(scores)) * step, [0, *cuts, len(scores)]
    return (Moments(times[first:last], scores[first:last], last * step) for first, last in pairwise(ends))


def scores_of(*lines):
    return np.array([[LEVELS[character] for character in line] for line in lines]).T


def decoded(blocks, step=STEP, threshold=0.6, **options):
    events = find_events(blocks, step, CLASSES, np.broadcast_to(threshold, 2), **options)
    return [(round(event.start, 3), round(event.end, 3), event.label, round(event.confidence, 3)) for event in events]


@pytest.mark.parametrize(
    ("line", "events"),
    [
        ("..++##++..", [(0.2, 0.8, 0.9)]),
        ("###.......###", [(0, 0.3, 0.9), (1, 1.3, 0.9)]),
        ("..##...++..", [(0.2, 0.9, 0.9)]),  # a short pause
        ("..##......++..", [(0.2, 0.4, 0.9), (1, 1.2, 0.7)]),
        ("..--++--------++--..", [(0.2, 1.8, 0.7)]),  # it carries on below the threshold
        ("..--------..", []),  # but must reach it somewhere
        ("....#....", [(0.4, 0.5, 0.9)]),
        ("..++#++..", [(0.2, 0.7, 0.9)]),
        ("#", [(0, 0.1, 0.9)]),
    ],
)
def test_events_of_one_class(line, events):
    found = decoded(blocks_of(scores_of(line, "." * len(line))))
    assert found == [(start, end, "cat", confidence) for start, end, confidence in events]


def test_classes_overlap_each_with_its_own_threshold():
    scores = scores_of("....++++..", "..++++....")
    assert decoded(blocks_of(scores)) == [(0.2, 0.6, "dog", 0.7), (0.4, 0.8, "cat", 0.7)]
    for threshold in (0.8, np.inf):
        assert decoded(blocks_of(scores), threshold=[0.7, threshold]) == [(0.4, 0.8, "cat", 0.7)]


def test_an_event_ends_with_the_recording():
    assert decoded([Moments(np.arange(4) * STEP, scores_of("..##", "...."), 0.37)]) == [(0.2, 0.37, "cat", 0.9)]


@pytest.mark.parametrize("seed", range(12))
def test_the_cutting_of_the_stream_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    scores = np.repeat(rng.random((100, 2)) ** 3, rng.integers(1, 5, 100), axis=0)
    step = (0.05, 0.1, 0.5, 1.2)[seed % 4]
    whole = decoded(blocks_of(scores, step=step), step)
    assert len(whole) > 5 and whole == sorted(whole)
    for cuts in (range(1, len(scores)), np.unique(rng.integers(1, len(scores), 20))):
        assert decoded(blocks_of(scores, cuts, step), step) == whole
        assert sorted(decoded(blocks_of(scores, cuts, step), step, live=True)) == whole


@pytest.mark.parametrize("step", [0.05, 0.1, 0.04])
def test_equal_pauses_are_treated_alike_wherever_they_are(step):
    for pause in range(2, 16):
        line = ("###" + "." * pause) * 40
        assert len(decoded(blocks_of(scores_of(line, "." * len(line)), step=step), step)) in (1, 40)


def test_live_events_come_as_they_end_and_others_in_order_of_start():
    scores, read = scores_of("#" * 30 + "." * 30, "..###" + "." * 55), []

    def arrivals(live):
        read.clear()
        stream = (read.append(block) or block for block in blocks_of(scores, range(1, 60)))
        return {event.label: len(read) for event in find_events(stream, STEP, CLASSES, np.full(2, 0.6), live)}

    live, ordered = arrivals(True), arrivals(False)
    assert list(live) == ["dog", "cat"] and live["dog"] <= 5 + 8
    assert list(ordered) == ["cat", "dog"] and ordered["dog"] == live["cat"] <= 30 + 8


def scored(start, end, score, weights):
    return ScoredWindow(start, end, None, None, np.full((len(weights), 1), score, np.float32), np.array(weights))


def test_overlapping_windows_are_averaged_by_their_weights_and_settle_early():
    windows = [scored(1, 1.4, 1, [1, 1, 3, 1]), scored(1.2, 1.6, 0, [1, 3, 1, 1]), scored(1.6, 1.8, 0.5, [2] * 4)]
    times, scores, ends = zip(*timeline(windows, STEP), strict=True)
    assert list(map(len, times)) == [2, 4, 2] and ends[-1] == 1.8
    assert np.concatenate(times) == pytest.approx(np.arange(10, 18) * STEP)
    assert np.concatenate(scores)[:, 0] == pytest.approx([1, 1, 0.75, 0.25, 0, 0, 0.5, 0.5])


def test_a_detector_is_trusted_most_in_the_middle_of_its_window():
    weights = tapered(9)
    assert weights == pytest.approx(weights[::-1]) and weights[0] > 0 and (np.diff(weights[:5]) > 0).all()


def heard_by_a_window_model(seconds, *sounds):
    """Each sound is (start, length, amplitude, class), in faint hiss. A window gets the class with most energy."""
    tones = np.zeros((2, round(seconds * RATE)))
    for start, length, amplitude, label in sounds:
        span = np.arange(round(start * RATE), round((start + length) * RATE))
        tones[CLASSES.index(label), span] = amplitude * np.sin(span)
    samples = tones.sum(0) + np.random.default_rng(0).normal(0, 1e-3, tones.shape[1])

    def windows():
        for window in read_windows(Source(samples, RATE), AudioSettings(sample_rate=RATE), hop=1):
            energy = np.square(tones[:, round(window.start * RATE) : round(window.end * RATE)]).sum(1)
            scores = 0.9 * (energy == energy.max()) * energy.any()
            yield ScoredWindow(window.start, window.end, scores, None, *spread_scores(window, scores, RATE))

    return [event[:3] for event in decoded(timeline(windows(), CELL_SECONDS), CELL_SECONDS, threshold=0.5)]


def test_sixteen_barks_stay_sixteen():
    starts = 1 + 2.5 * np.arange(16)
    found = heard_by_a_window_model(42, *((start, 0.3, 0.5, "dog") for start in starts))
    assert found == [(start, pytest.approx(start + 0.3), "dog") for start in starts]


def test_a_window_model_does_not_vote_across_silence():
    found = heard_by_a_window_model(16, (6, 0.5, 0.8, "dog"), (8.5, 0.5, 0.2, "cat"))
    assert found == [(6, 6.5, "dog"), (8.5, 9, "cat")]


@pytest.mark.parametrize("seconds", [2, 12])
def test_a_faint_sound_is_told_from_the_hiss_around_it(seconds):
    assert heard_by_a_window_model(seconds, (1, 0.5, 0.01, "cat")) == [(1, 1.5, "cat")]


def test_a_far_fainter_tail_is_no_part_of_the_event():
    assert heard_by_a_window_model(5, (1, 0.5, 0.9, "cat"), (1.5, 2, 0.005, "cat")) == [(1, 1.5, "cat")]


@pytest.mark.parametrize("seconds", [1, 12])
def test_a_steady_sound_fills_its_recording(seconds):
    assert heard_by_a_window_model(seconds, (0, seconds, 0.5, "cat")) == [(0, seconds, "cat")]


def test_a_window_model_reports_a_click_that_every_window_hears():
    assert heard_by_a_window_model(12, (6.01, 0.03, 0.5, "cat")) == [(6, 6.05, "cat")]
