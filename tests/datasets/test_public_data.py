"""ESC-50's layout and download, and the TU format."""

import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from helpers import call, refusal, write_esc50, write_tu

from audiograph.datasets.esc50 import list_esc50
from audiograph.datasets.tu import read_tu


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """The official layout as a zip file, served on loopback."""
    write_esc50(tmp_path / "source" / "ESC-50-master")
    path = Path(shutil.make_archive(tmp_path / "served" / "master", "zip", tmp_path / "source"))
    with HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AUDIOGRAPH_ESC50_URL", f"http://127.0.0.1:{server.server_port}/master.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_esc50_is_downloaded_once_and_nothing_escapes_its_folder(archive, tmp_path):
    with zipfile.ZipFile(archive, "a") as zipped:
        zipped.writestr("ESC-50-master/audio/../../../escaped.wav", "")
    assert call("train", "recipe=esc50", "folds=1", "train.epochs=1", "out=a").status == 0
    assert len(list(Path("data/ESC-50-master/audio").iterdir())) == 18 and not list(tmp_path.rglob("escaped.wav"))
    archive.unlink()
    assert "12 items in 2 classes" in call("train", "recipe=esc10", "folds=1", "train.epochs=1", "out=b").err


def test_a_failed_download_says_where_to_get_it_and_leaves_nothing(archive):
    archive.write_bytes(archive.read_bytes()[:-2000])
    assert "not a whole ESC-50 archive" in refusal("train", "recipe=esc50")
    archive.unlink()
    assert "master.zip and unpack it to data/ESC-50-master" in refusal("train", "recipe=esc50")
    assert not list(Path("data").iterdir())


def test_classes_keep_their_official_order_and_every_clip_is_needed(tmp_path):
    root = write_esc50(tmp_path / "esc")
    assert list_esc50(root).classes == ("siren", "beeps", "hum")
    clip = root / "audio" / "1-00-A-0.wav"
    clip.write_text("damaged")
    assert "1-00-A-0.wav: is not audio" in refusal("train", "recipe=esc50", "data.root=esc")
    clip.unlink()
    assert "1-00-A-0.wav is missing" in refusal("train", "recipe=esc50", "data.root=esc")


def test_tu_graphs_are_read(tmp_path):
    corpus = read_tu(write_tu(tmp_path), 10)
    assert corpus.store.features[1].shape == (4, 2) and corpus.targets[:2].tolist() == [[True, False], [False, True]]
    assert sorted(map(tuple, corpus.store.edges[0].T)) == [(0, 1), (1, 0), (1, 2), (2, 1)]
    assert corpus.store.edges[1].max() == 3


@pytest.mark.parametrize(
    ("part", "first_line", "cause"),
    [
        ("A", "1, x", "TOY_A.txt, line 1: expected whole numbers"),
        ("A", "1, 2, 3", "TOY_A.txt, line 1: expected 2 values"),
        ("A", "0, 2", "TOY_A.txt names node 0"),
        ("A", "1, 9", "TOY_A.txt joins nodes 1 and 9 of different graphs"),
        ("graph_labels", "", "TOY_graph_labels.txt has 39 rows"),
        ("graph_indicator", "99", "TOY_graph_indicator.txt should number"),
        ("node_attributes", "nan, 1", "TOY_node_attributes.txt, line 1: a value is NaN"),
    ],
)
def test_a_malformed_tu_file_is_named_with_the_cause(tmp_path, part, first_line, cause):
    path = write_tu(tmp_path) / f"TOY_{part}.txt"
    path.write_text("\n".join([first_line, *path.read_text().splitlines()[1:]]))
    assert cause in refusal("train", "recipe=enzymes", "data.root=.")
