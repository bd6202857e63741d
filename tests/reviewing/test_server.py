import base64
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import hiss, refusal, write_audio
from surveyed import review_of, write_card

from audiograph.audio.reading import Source
from audiograph.reviewing.excerpts import COLUMNS, PLAYBACK_RATE, ROWS, read_excerpt
from audiograph.reviewing.server import guard, listening

SIREN = {"file": "a.wav", "start": 1, "end": 3}
DECISION = SIREN | {"label": "siren", "seen": None}
DECISION["decision"] = {"verdict": "present", "start": 1, "end": 3, "label": "siren"}


def client_of(model):
    guard(app := review_of(model).app("/token"), 80, "token")
    return app.test_client()


@pytest.fixture
def client(checkpoint):
    write_card()
    return client_of(checkpoint)


def test_only_its_own_page_is_answered(client):
    for path, headers in [
        ("/api/decide", {}),
        ("/toké/api/decide", {}),
        ("/token/api/decide", {"Host": "other.test"}),
        ("/token/api/decide", {"Origin": "http://localhost:81"}),
        ("/token/api/decide", {"Origin": "null"}),
    ]:
        assert client.post(path, json=DECISION, headers=headers).status_code == 403
    assert client.get("/").status_code == 403 and not Path("reviewed.csv").exists()
    assert (
        client.post("/token/api/decide", json=DECISION, headers={"Origin": "http://localhost"}).json["state"] == "right"
    )
    assert client.post("/token/api/decide", json=DECISION).status_code == 409
    with client.get("/token/") as page:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_only_recordings_under_input_are_read(client):
    outside = write_audio("outside.wav", hiss(4)).absolute()
    Path("card/b.wav").write_text("no sound")
    Path("card/a.wav").rename("moved.wav")
    causes = {"../outside.wav": "not among", str(outside): "not among", "a.wav": "was moved", "b.wav": "b.wav "}
    for file, cause in causes.items():
        for name in ("excerpt", "candidates", "groups"):
            answer = client.get(f"/token/api/{name}", query_string=SIREN | {"file": file})
            assert answer.status_code == 422 and cause in answer.json["error"]
    assert client.post("/token/api/decide", json=DECISION | {"file": "../outside.wav"}).status_code == 422


@pytest.mark.parametrize(
    "query", ["excerpt?file=a.wav&start=nan&end=2", "excerpt?file=a.wav&start=50&end=52", "item?row=9"]
)
def test_bad_requests(client, query):
    assert client.get(f"/token/api/{query}").status_code == 422


def test_a_port_in_use():
    with listening(0) as taken:
        host, port = taken.getsockname()
        assert host == "127.0.0.1" and f"port={port} is in use" in refusal("review", "input=card", f"port={port}")


@pytest.mark.parametrize("kind", ["checkpoint", "detector"])
def test_the_models_view(kind, request):
    write_card()
    client = client_of(request.getfixturevalue(kind))
    candidates, groups, excerpt = (
        client.get(f"/token/api/{name}", query_string=SIREN).json for name in ("candidates", "groups", "excerpt")
    )
    assert candidates["candidates"][0]["label"] == "siren" or kind == "detector"
    assert len(candidates["candidates"]) == 5
    stretches = np.array(sorted(stretch for group in groups["groups"] for stretch in group["stretches"]))
    assert (stretches.min(), stretches.max()) == pytest.approx((1, 3), abs=0.11)
    assert len(base64.b64decode(excerpt["samples"])) == 2 * 2 * PLAYBACK_RATE
    hits = client.post("/token/api/search", json={"file": "a.wav", "start": 4, "end": 6, "label": "hum"}).json["hits"]
    assert hits[0]["claim"] == {"file": "b.wav", "start": 4, "end": 6, "label": "hum"}  # the detection that is there


@pytest.mark.parametrize(("rate", "hertz", "slowdown"), [(8000, 2000, 1), (44100, 5000, 1), (256_000, 50_000, 10)])
def test_a_tone_is_drawn_where_it_is(rate, hertz, slowdown):
    time = np.arange(4 * rate) / rate
    soundfile.write("tone.wav", np.sin(2 * np.pi * hertz * time) * np.exp(-((time - 2.5) ** 2) / 0.01) / 9, rate)
    excerpt = read_excerpt(Source(Path("tone.wav"), 0, 2, 9), 8000 if slowdown == 1 else rate / 2)
    row, column = np.unravel_index(excerpt.levels.argmax(), excerpt.levels.shape)
    assert (excerpt.end, column / COLUMNS) == pytest.approx((4, 0.25), abs=0.02)
    assert 1 - row / ROWS == pytest.approx(dict(excerpt.ticks)[hertz], abs=0.02)
    assert np.abs(np.fft.rfft(excerpt.samples)).argmax() / (2 * slowdown) == pytest.approx(hertz / slowdown, rel=0.01)
