import pytest
from helpers import write_audio

from audiograph.datasets.demo import synthesise
from audiograph.reports import scorecard


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than a tiny run."""
    monkeypatch.setattr(scorecard, "confusion_figure", lambda *_: b"png")
    monkeypatch.setattr(scorecard, "curves_figure", lambda *_: b"png")


@pytest.fixture
def tiny(no_figures):
    """Eight clips in `in`, and the keys that train on them for one step."""
    for name in ("siren", "knocks"):
        for index in range(4):
            write_audio(f"in/{name}/{index}.wav", synthesise(name, index))
    return ["recipe=demo", "data.root=in", "train.epochs=1", "train.optimizer=adamw", "out=run"]
