import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import call, hiss, read_csv, refusal, write_audio

import audiograph
from audiograph.audio.reading import Source
from audiograph.datasets.demo import SAMPLE_RATE, SOUNDS
from audiograph.inference import ranking
from audiograph.inference.search import SearchIndex
from audiograph.inference.sketches import Example, Sketch, Sketcher, main_sound, unit

PLACES = {"a.wav": {"siren": 2.0, "hum": 6.0}, "deep/b.flac": {"chirps": 1.2, "knocks": 5.5}}


def sound(name, seconds=1.2):
    samples = SOUNDS[name](np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE, np.random.default_rng(0))
    return (samples / np.abs(samples).max() / 3).astype(np.float32)


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIOGRAPH_CACHE", str(tmp_path / "cache"))
    for file, places in PLACES.items():
        samples = hiss(9.05)
        for name, start in places.items():
            samples[round(start * SAMPLE_RATE) :][: len(sound(name))] += sound(name)
            write_audio(f"queries/{name}.wav", sound(name))
        write_audio(f"card/{file}", samples)


@pytest.fixture
def embedded(monkeypatch):
    """Gains an entry for each recording that is embedded."""
    calls, sketch = [], Sketcher.sketch
    monkeypatch.setattr(Sketcher, "sketch", lambda self, windows: calls.append(1) or sketch(self, windows))
    return calls


def search(model, query="queries/siren.wav", *keys):
    return call("search", f"checkpoint={model}", f"query={query}", "input=card", *keys)


def holds(row, name):
    start = PLACES[row["file"]].get(name, np.inf)
    return start <= (float(row["start"]) + float(row["end"])) / 2 <= start + 1.2


@pytest.mark.parametrize("kind", ["checkpoint", "detector"])
def test_hits_are_ranked_and_apart(kind, request):
    finished = search(request.getfixturevalue(kind))
    rows = finished.rows
    assert finished.status == 0 and list(rows[0]) == ["file", "start", "end", "similarity"]
    assert holds(rows[0], "siren") and float(rows[0]["end"]) - float(rows[0]["start"]) == pytest.approx(1.2, abs=0.3)
    assert all(float(a["similarity"]) >= float(b["similarity"]) for a, b in pairwise(rows))
    spans = sorted((row["file"], float(row["start"]), float(row["end"])) for row in rows)
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(spans)) and max(span[2] for span in spans) <= 9.05


def test_short_padded_and_several_queries(checkpoint):
    write_audio("short.wav", sound("hum", 0.25), 44100)
    assert holds(search(checkpoint, "short.wav").rows[0], "hum")
    write_audio("padded.wav", np.concatenate([hiss(6.2), sound("chirps"), hiss(4)]))
    best = search(checkpoint, "padded.wav").rows[0]
    assert holds(best, "chirps") and float(best["end"]) - float(best["start"]) < 1.6
    for name in ("siren", "knocks"):
        Path(f"queries/{name}.wav").unlink()
    assert search(checkpoint, "queries", "top=2", "out=hits.csv").status == 0
    first, second = sorted(read_csv("hits.csv"), key=lambda row: row["file"])
    assert holds(first, "hum") and holds(second, "chirps")


def test_a_stretch_finds_itself(detector):
    index = SearchIndex(audiograph.load(detector), Path("card"))
    [hit] = index.search([index.sketcher.example_within(Source(Path("card/a.wav")), 6, 7.2)], 1)
    assert hit[:3] == ("a.wav", pytest.approx(6, abs=0.31), pytest.approx(7.2, abs=0.31)) and hit.similarity > 0.9


def test_only_what_changed_is_embedded_again(checkpoint, detector, embedded):
    first = search(checkpoint).out
    assert (search(checkpoint).out, len(embedded)) == (first, 2)
    write_audio("card/a.wav", np.zeros(len(hiss(9.05))))
    assert {row["file"] for row in search(checkpoint).rows} == {"deep/b.flac"} and len(embedded) == 3
    search(detector)
    assert len(embedded) == 5


def test_a_quantised_export_and_its_checkpoint_keep_their_embeddings_apart(embedded):
    shutil.copy(shipped := audiograph.load().path, "model.safetensors")
    exact = search("model.safetensors").out
    shutil.copy(shipped.with_suffix(".onnx"), "model.onnx")
    assert search("model.safetensors", "queries/siren.wav", "device=cpu").out != exact and len(embedded) == 4


@pytest.mark.parametrize("damage", ["empty", "zeros", "cut", "values"])
def test_a_damaged_cache_is_made_again(checkpoint, damage):
    first = search(checkpoint).out
    [file] = Path("cache").rglob("*.sqlite")
    if damage == "values":
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute("UPDATE sketches SET steps = zeroblob(length(steps))")
    else:
        content = file.read_bytes()
        file.write_bytes({"empty": b"", "zeros": bytes(len(content)), "cut": content[: len(content) // 3]}[damage])
    assert search(checkpoint)[:2] == (0, first)


def test_runs_share_a_cache(checkpoint):
    def hits(_):
        index = SearchIndex(model, Path("card"))
        return index.search(index.examples([Source(sound("hum"), SAMPLE_RATE)]), 5)

    model = audiograph.load(checkpoint)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(hits, range(4)))
    assert results == [hits(0)] * 4


def test_bad_input(checkpoint, monkeypatch):
    Path("card/broken.wav").write_text("no sound")
    shutil.copy("card/a.wav", "card/=1.wav")
    finished = search(checkpoint)
    assert finished.status == 1 and "skipped broken.wav" in finished.err and finished.rows[0]["file"] == "'=1.wav"
    write_audio("silence.wav", np.zeros(8000))
    keys = f"checkpoint={checkpoint}", "input=card", "query=queries/hum.wav"
    assert "query silence.wav is silent" in refusal("search", *keys, "query=silence.wav")
    assert "query=gone.wav does not exist" in refusal("search", *keys, "query=gone.wav")
    for out in ("queries/hum.wav", "card/a.wav"):
        assert "never replaced" in refusal("search", *keys, f"out={out}", "overwrite=true")
    monkeypatch.setenv("AUDIOGRAPH_CACHE", "silence.wav")
    assert "AUDIOGRAPH_CACHE" in refusal("search", *keys)


@pytest.mark.parametrize("seed", range(4))
def test_ranking_equals_trying_every_stretch(seed, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_STEPS", 150)
    monkeypatch.setattr(ranking, "SHORTLIST", 100)
    rng = np.random.default_rng(seed)
    files = {str(name): rng.integers(-90, 90, (rng.integers(1, 9) ** 2, 12), np.int8) for name in range(30)}
    examples = [Example(rng.normal(size=12), length) for length in (1, 5)]
    white = ranking.whitening(np.concatenate(list(files.values())))
    tried = [
        (
            unit(steps[start : start + size].sum(0) @ white) @ unit(vector @ white),
            name,
            start,
            min(start + size, len(steps)),
        )
        for name, steps in files.items()
        for vector, size in examples
        for start in range(max(len(steps) - size, 0) + 1)
    ]
    expected = []
    for _, name, start, end in sorted(tried, reverse=True):
        if all(other[0] != name or other[1] >= end or other[2] <= start for other in expected):
            expected.append((name, start, end))
    sketches = [(name, Sketch(steps, len(steps))) for name, steps in files.items()]
    assert [hit[:3] for hit in ranking.best_hits(sketches, examples, white, 1, 8)] == expected[:8]


def test_the_main_sound_is_the_strongest_run():
    power = np.full(100, 1e-4)
    power[[10, 50, 51, 58]] = 1
    assert main_sound(power, 0.1) == slice(50, 59)
    assert main_sound(np.ones(30), 0.1) == slice(0, 30) and main_sound(np.ones(90), 0.1) == slice(0, 50)
