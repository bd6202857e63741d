"""No result costs an input or a better result, and names stay text."""

import io
import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
import torch
from helpers import call, read_csv, refusal, write_audio

import audiograph
from audiograph.datasets.demo import synthesise
from audiograph.inference import journal
from audiograph.inference.decision import DecodeOptions, Prediction
from audiograph.inference.formats import Audacity
from audiograph.inference.tally import Recording
from audiograph.models.spec import checkpoint_path
from audiograph.runtime.errors import missing_package
from audiograph.runtime.text import write_rows


@pytest.fixture
def card(demo):
    return shutil.copytree(demo / "new", Path("card"))


@pytest.fixture
def at_the_third_file(monkeypatch):
    """Call a function when two files are done. With one worker, the card's last files are not yet read."""
    record = journal.Journal.record

    def arrange(action):
        seen = []

        def watched(self, file, *rest):
            seen.append(file)
            if len(seen) == 3:
                action()
            return record(self, file, *rest)

        monkeypatch.setattr(journal.Journal, "record", watched)

    return arrange


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("key", ["out", "summary"])
@pytest.mark.parametrize(
    "target", ["card/hum_1.wav", "new/../card/hum_2.wav", "soft.csv", "hard.csv", "m.safetensors", "m.onnx"]
)
def test_no_output_replaces_an_input(card, key, target):
    for suffix in (".safetensors", ".onnx"):
        shutil.copy(checkpoint_path(None).with_suffix(suffix), f"m{suffix}")
    Path("soft.csv").symlink_to("card/siren_1.wav")
    Path("hard.csv").hardlink_to("card/siren_2.wav")
    before = contents()
    line = refusal("predict", "input=card", "checkpoint=m.safetensors", f"{key}={target}", "overwrite=true")
    assert "never replaced" in line and contents() == before


def test_nor_does_a_label_file_a_journal_or_an_export(card, checkpoint):
    shutil.copy(checkpoint, "m")
    Path("a.csv.partial").symlink_to("card/hum_1.wav")
    Path("card/hum_2.wav.labels.txt").hardlink_to("card/hum_2.wav")
    before = contents()
    for command, *arguments in (
        ("predict", "input=card/hum_1.wav", "out=card/hum_1.wav"),
        ("predict", "input=card", "out=a.csv"),
        ("predict", "input=card", "out=card", "format=audacity"),
        ("export", "checkpoint=m", "out=m"),
    ):
        assert "never replaced" in refusal(command, *arguments, "overwrite=true")
    assert contents() == before


@pytest.mark.parametrize("key", ["out", "summary", "snippets"])
def test_a_place_that_cannot_be_written_is_refused_at_the_start(card, key):
    Path("notes").touch()
    assert "notes is not a folder" in refusal("predict", "input=card", f"{key}=notes/deep/result")


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_a_result_outlives_a_card_that_is_pulled(card, at_the_third_file, mount_point_stays):
    for copy in range(4):
        shutil.copytree(card, f"copy{copy}", ignore=shutil.ignore_patterns("z*"))
        Path(f"copy{copy}").rename(card / f"z{copy}")
    command = ("predict", "input=card", "out=a.csv", "overwrite=true", "workers=1", "batch_size=1")
    assert call(*command).status == 0
    complete = Path("a.csv").read_bytes()
    at_the_third_file(lambda: (card.rename("away"), mount_point_stays and card.mkdir()))
    assert ("a.csv is kept" if mount_point_stays else "card vanished") in refusal(*command)
    assert Path("a.csv").read_bytes() == complete
    Path("away").rename(card)
    assert "already done" in call(*command).err and Path("a.csv").read_bytes() == complete


def test_a_dead_link_blocks_a_new_result_only_if_the_old_one_has_its_rows(card):
    (card / "linked.wav").symlink_to(write_audio("drive/a.wav", synthesise("hum", 99)).absolute())
    command = ("predict", "input=card", "out=a.csv", "overwrite=true")
    call(*command)
    shutil.rmtree("drive")
    assert "a.csv is kept, as linked.wav" in refusal(*command) and len(read_csv("a.csv")) == 11
    Path("a.csv").unlink()
    assert [call(*command).status, call(*command).status, len(read_csv("a.csv"))] == [1, 1, 10]


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"[0.0, ", bytes(6)),
    ],
    ids=["empty", "zeros", "zeros after a page", "half", "zeros in a value"],
)
def test_a_damaged_journal_is_rebuilt(card, at_the_third_file, damage):
    at_the_third_file(interrupt)
    assert call("predict", "input=card", "out=a.csv").status == 130
    Path("a.csv.partial").write_bytes(damage(Path("a.csv.partial").read_bytes()))
    finished = call("predict", "input=card", "out=a.csv")
    assert finished.status == 0 and "already done" not in finished.err
    assert read_csv("a.csv") == call("predict", "input=card").rows and not Path("a.csv.partial").exists()


def test_a_file_that_is_no_journal_is_left_alone(card):
    Path("a.csv.partial").write_text("my notes")
    with closing(sqlite3.connect("b.csv.partial")) as database:
        database.execute("CREATE TABLE birds (name)")
    before = contents()
    for out in ("a.csv", "b.csv"):
        assert "holds something else" in refusal("predict", "input=card", f"out={out}")
    assert contents() == before


def test_names_with_control_codes_stay_in_one_row_and_off_the_terminal(checkpoint):
    names = ["a\rb.wav", "c\nd\te.wav", "f\x1b[31m\x85.wav", os.fsdecode(b"g\xe9.wav")]
    Path("in").mkdir()
    for name in names:
        write_audio("a.wav", synthesise("siren", 99)).rename(f"in/{name}")
    Path("in/h\x1b[2J\n.wav").touch()
    model = shutil.copy(checkpoint, "m.safetensors")
    finished = call("predict", "input=in", f"checkpoint={model}", "out=a\x1b.csv")
    assert [row["file"] for row in read_csv("a\x1b.csv")] == [*names[:3], r"g\xe9.wav"]
    assert "\x1b" not in finished.err and r"skipped h\x1b[2J\n.wav: is an empty file" in finished.err
    lines = call("predict", "input=in", f"checkpoint={model}", "format=jsonl").out.splitlines()
    assert [json.loads(line)["file"] for line in lines[:3]] == names[:3]
    table = call("predict", "input=in", f"checkpoint={model}", "format=raven").out.splitlines()
    assert [line.split("\t")[-2] for line in table[1:]] == [
        r"a\rb.wav",
        r"c\nd\te.wav",
        r"f\x1b[31m\x85.wav",
        r"g\xe9.wav",
    ]


def test_rows_for_a_terminal_or_audacity_spell_out_control_codes():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    write_rows(terminal := Terminal(), [["a\x1b[2J\r", 1]])
    rows = [Prediction(0, 1, "a\tb\n", 1)]
    Audacity(DecodeOptions(), 1, 0, (0, 1)).write(track := io.StringIO(), Recording("a", Path("a")), rows)
    assert (terminal.getvalue(), track.getvalue()) == ("a\\x1b[2J\\r,1\n", "0.000000\t1.000000\ta\\tb\\n\n")


def test_the_summary_accounts_for_every_file(card):
    for name in ("CONFIG.TXT", "notes.txt", "map.jpg", "broken.wav"):
        (card / name).touch()
    err = call("predict", "input=card").err
    assert "10 of 11 files" in err and "passed over 3 other files (2 .txt, 1 .jpg)" in err


def test_the_callers_torch_threads_are_unchanged(card, checkpoint):
    model, used, later = audiograph.load(shutil.copy(checkpoint, "m.safetensors"), "cpu"), set(), []
    run = model.engine.run
    model.engine = model.engine._replace(run=lambda *given: (used.add(torch.get_num_threads()), run(*given))[1])
    torch.set_num_threads(3)
    try:
        results = model.predict_many(card)
        next(results)
        thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
        assert torch.get_num_threads() == 3
        list(results)
        thread.start()
        thread.join()
        assert (model.engine.name, used, torch.get_num_threads(), later) == ("torch", {1}, 3, [3])
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize(("module", "command"), [("torch.nn", "install ."), ("transformers", '".[pretrained]"')])
def test_a_missing_package_gives_its_command(module, command):
    assert missing_package(ModuleNotFoundError(name=module)).endswith(command)
