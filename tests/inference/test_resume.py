import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import call, read_csv

KILLED_AT_THE_SEVENTH_FILE = """
import os, sys
from audiograph import predict
from audiograph.inference import journal
journal.COMMIT_INTERVAL_SECONDS = 0
record = journal.Journal.record
def fatal(self, file, *rest):
    return os.kill(os.getpid(), 9) if file == "knocks_1.wav" else record(self, file, *rest)
journal.Journal.record = fatal
predict.execute(predict.run, sys.argv[1:])
"""


@pytest.fixture
def after_a_kill(demo, checkpoint):
    shutil.copytree(demo / "new", "in")
    shutil.copy(checkpoint, "model.safetensors")
    arguments = ["input=in", "checkpoint=model.safetensors", "mode=windows", "hop=0.5"]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_SEVENTH_FILE, *arguments, "out=a.csv"])
    assert killed.returncode == -9 and not Path("a.csv").exists()
    return arguments


def test_a_killed_run_continues_but_never_serves_a_changed_file(after_a_kill):
    before = Path("in/beeps_1.wav").stat()
    shutil.copyfile("in/siren_1.wav", "in/beeps_1.wav")
    os.utime("in/beeps_1.wav", ns=(before.st_atime_ns, before.st_mtime_ns))  # same size, same date
    Path("in/beeps_2.wav").unlink()
    assert "4 of 9 files are already done" in call("predict", *after_a_kill, "out=a.csv").err
    assert read_csv("a.csv") == call("predict", *after_a_kill).rows
    assert read_csv("a.csv")[0]["label"] == "siren" and not Path("a.csv.partial").exists()


def test_another_model_or_setting_starts_afresh(after_a_kill, demo_run):
    shutil.copy("a.csv.partial", "b.csv.partial")
    assert "already done" not in call("predict", *after_a_kill, "threshold=0.9", "out=a.csv").err
    shutil.copy(demo_run / "fold1/model.safetensors", "model.safetensors")
    assert "already done" not in call("predict", *after_a_kill, "out=b.csv").err
