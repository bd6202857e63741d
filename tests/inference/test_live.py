"""Pipes and chunks give a file's rows, promptly and in flat memory."""

import io
import signal
import subprocess
import sys
import tracemalloc
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
from helpers import call, hiss, read_csv, refusal, spawn, wait_for, write_audio

import audiograph
from audiograph.audio.reading import Source
from audiograph.datasets.demo import synthesise
from audiograph.inference.decision import DecodeOptions
from audiograph.inference.events import timeline
from audiograph.inference.settling import settled_early

RATE = 16000


@pytest.fixture(scope="module", params=["checkpoint", "detector"])
def model(request):
    return audiograph.load(request.getfixturevalue(request.param))


def scene(seed):
    """Sounds at odd moments, the last of them at the very end."""
    gaps = np.random.default_rng(seed).uniform(2, 4, 3)
    names = ("siren", "knocks", "chirps")
    return np.concatenate(
        [part for gap, name in zip(gaps, names, strict=True) for part in (hiss(gap), synthesise(name, 99))]
    )


def assert_same(live, whole):
    """Torch's rounding depends a little on a window's place in its batch."""
    assert [row[:4] for row in sorted(live)] == [(*row[:3], pytest.approx(row.confidence, abs=1e-5)) for row in whole]
    assert any(row.label for row in whole)


def endless_wav(samples):
    """With a header that claims 4 GB, as recorders write to a pipe."""
    data = write_audio("whole.wav", samples).read_bytes()
    return data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]


@pytest.fixture
def pipe_in(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize(("mode", "hop"), [("clips", None), ("windows", 0.7), ("events", None), ("events", 0.33)])
def test_chunks_give_the_rows_of_the_whole(model, mode, hop):
    samples = scene(0)
    chunks = np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=40)))
    whole = model.predict(samples, RATE, mode=mode, hop=hop)
    assert_same(model.stream(chunks, RATE, mode=mode, hop=hop), whole)


@pytest.mark.parametrize("seed", range(3))
def test_an_event_comes_within_a_window_and_a_gap_of_its_end(model, seed):
    samples, heard = scene(seed), [0]

    def chunks():
        for first in range(0, len(samples), 160):
            heard[0] = (first + 160) / RATE
            yield samples[first : first + 160]

    delays = [heard[0] - event.end for event in model.stream(chunks(), RATE)]
    assert len(delays) >= 2 and max(delays) <= model.audio.window + 0.6


@pytest.mark.parametrize("seconds", [0.001, 0.04, 1.03, 2, 2.01, 4.02, 4.99])
@pytest.mark.parametrize("hop", [None, 0.25, 2])
def test_moments_cover_a_recording_of_any_length_once(model, seconds, hop):
    times, scores, end = model.moments(np.resize(synthesise("hum", 99), round(seconds * RATE)), RATE, hop=hop)
    assert times == pytest.approx(np.arange(len(times)) * model.step_seconds) and end == pytest.approx(seconds)
    assert abs(len(times) * model.step_seconds - seconds) <= model.step_seconds and np.isfinite(scores).all()


@pytest.mark.parametrize("seconds", [2.3, 3.57, 5])
def test_moments_that_are_final_early_are_those_of_a_file(model, seconds):
    samples = scene(0)[-round(seconds * RATE) :]
    windows = model.follow(Source(samples, RATE), DecodeOptions(mode="events"))
    blocks = timeline(settled_early(windows, model.event_hop, model.step_seconds), model.step_seconds)
    live = np.concatenate([block.scores for block in blocks])
    np.testing.assert_allclose(live, model.moments(samples, RATE).scores, atol=1e-5)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ConnectionError])
def test_a_stream_that_breaks_off_yields_what_was_running(model, failure):
    def chunks():
        yield scene(0)
        raise failure

    rows = []
    with pytest.raises(failure):
        rows.extend(model.stream(chunks(), RATE))
    assert_same(rows, model.predict(scene(0), RATE, mode="events"))


def test_a_stream_refuses_at_once(model):
    for chunks, keys, cause in (([hiss(1)], {}, "sample_rate"), (hiss(1), {"sample_rate": RATE}, "use predict")):
        with pytest.raises(audiograph.InputError, match=cause):
            model.stream(chunks, **keys)


def test_memory_is_flat_while_one_event_never_ends(detector):
    model = audiograph.load(detector)
    answer = dict(zip(model.engine.outputs, model.engine.score(hiss(2)[None], list(model.engine.outputs)), strict=True))
    answer["moments"][..., 0] = 1
    model.engine = model.engine._replace(run=lambda names, _: [answer[name].copy() for name in names])

    def peak(seconds):
        tracemalloc.start()
        assert max(event.end for event in model.stream(repeat(hiss(1), seconds), RATE)) == pytest.approx(seconds)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(500) < peak(20) + 250_000  # the interpreter's free lists fill up


@pytest.mark.parametrize("mode", ["clips", "windows", "events"])
def test_a_pipe_gives_the_rows_of_a_file(checkpoint, pipe_in, mode):
    pipe_in(endless_wav(scene(1)))
    piped, filed = (
        call("predict", f"input={name}", f"checkpoint={checkpoint}", f"mode={mode}") for name in ("-", "whole.wav")
    )
    assert (piped.status, piped.out) == (0, filed.out.replace("whole.wav", "-")) and filed.rows


def test_a_pipe_has_a_time_only_if_it_is_told(checkpoint, pipe_in):
    pipe_in(endless_wav(scene(1)))
    common = ("predict", "input=-", f"checkpoint={checkpoint}", "mode=windows", "clock=true")
    assert "started=now" in refusal(*common) and "should be now" in refusal(*common, "started=noon")
    assert call(*common, "started=2024-05-01T05:30", "summary=a.html").rows[1]["time"] == "2024-05-01T05:30:02.000"
    assert "2024-05-01" in Path("a.html").read_text()


@pytest.mark.parametrize("data", [b"", b"not audio " * 100])
def test_a_pipe_without_audio_costs_no_result(pipe_in, data):
    Path("a.csv").write_text("earlier")
    pipe_in(data)
    assert "the pipe" in refusal("predict", "input=-", "out=a.csv", "overwrite=true")
    assert Path("a.csv").read_text() == "earlier"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_rows_are_flushed_while_the_pipe_is_open_and_a_signal_flushes_the_rest(stop):
    data = endless_wav(np.tile(synthesise("siren", 99), 4))
    with spawn("predict", "input=-", "mode=windows", "out=a.csv", stdin=subprocess.PIPE) as process:
        process.stdin.write(data + b"\1\0" * 2**16)  # more than a pipe holds, so all before it was read
        process.stdin.flush()
        wait_for(lambda: Path("a.csv").exists() and read_csv("a.csv"))
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop and b"Traceback" not in process.stderr.read()
    assert float(read_csv("a.csv")[-1]["end"]) >= 8
