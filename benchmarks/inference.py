"""Whole-process time and peak memory of `predict`: beside a baseline or another checkout, and as the input grows.

python benchmarks/inference.py ESC50_FOLDER SCRATCH_FOLDER [peer] [scaling] [survey[=HOURS]] [checkout=FOLDER]

`peer` needs torchvision and a torchaudio that loads. `survey` times the survey options and live input on one file and
on 100 hours. The scratch folder takes about 5 GB, and 12 GB more while 100 hours of snippets are cut.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import soundfile
import soxr
from measuring import record, run_process

import audiograph
from audiograph.models.spec import checkpoint_path

RATE, SURVEY_RATE = 44100, 16000
CLIPS_PER_HOUR = 720
WAV_HEADER_BYTES = 44
PREDICT = (sys.executable, "-m", "audiograph.predict", "overwrite=true")
THROUGH_PYTHON = "import audiograph, sys; sum(1 for _ in audiograph.load().predict_many(sys.argv[1]))"


def make_inputs(esc50, scratch):
    """ESC-50 as 16-bit wav at 44.1 kHz; ten times that as links; and the clips end to end for 1 and 10 hours."""
    if (scratch / "ready").exists():
        return
    clips = []
    for folder in ("1", "2000", *(f"20000/{copy}" for copy in range(10))):
        (scratch / folder).mkdir(parents=True)
    for source in sorted((esc50 / "audio").iterdir()):
        samples, rate = soundfile.read(source, dtype="float32")
        clips.append(scratch / "2000" / f"{source.stem}.wav")
        soundfile.write(clips[-1], soxr.resample(samples, rate, RATE), RATE)
        for copy in range(10):
            (scratch / "20000" / str(copy) / clips[-1].name).hardlink_to(clips[-1])
    shutil.copy(clips[0], scratch / "1")
    for hours in (1, 10):
        with soundfile.SoundFile(scratch / f"{hours}h.wav", "w", RATE, 1, format="RF64") as file:
            for index in range(CLIPS_PER_HOUR * hours):
                file.write(soundfile.read(clips[index % len(clips)], dtype="int16")[0])
    (scratch / "ready").touch()


def in_turns(runs):
    """The median of three for each. They take turns, so that a busy moment hits them all."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(3)]
    return {
        name: {key: statistics.median(one[name][key] for one in rounds) for key in ("seconds", "peak_mib")}
        for name in runs
    }


def against_peer(scratch):
    without_export = shutil.copy(checkpoint_path(None), scratch / "plain.safetensors")
    figures = {}
    for files in ("1", "2000"):
        folder = scratch / files
        commands = {
            "baseline": (sys.executable, Path(__file__).with_name("mobilenet_baseline.py"), folder),
            "predict": (*PREDICT, f"input={folder}"),
            "predict_on_torch": (*PREDICT, f"input={folder}", f"checkpoint={without_export}"),
            "python": (sys.executable, "-c", THROUGH_PYTHON, folder),
        }
        medians = in_turns({name: partial(run_process, *command) for name, command in commands.items()})
        for row in medians.values():
            row["speed_up"] = round(medians["baseline"]["seconds"] / row["seconds"], 2)
        figures[files] = medians
    return {"files": figures, "help": run_process(*PREDICT, "--help")}


def scaling(scratch):
    cases = [(name, "clips") for name in ("1", "2000", "20000", "1h.wav", "10h.wav")]
    cases += [(name, "events") for name in ("1h.wav", "10h.wav")]
    out = f"out={scratch / 'out.csv'}"
    return {
        f"{name} {mode}": run_process(*PREDICT, f"input={scratch / name}", f"mode={mode}", out) for name, mode in cases
    }


def against_checkout(scratch, other):
    """Each with its own shipped model."""
    checkouts = {"this": Path(__file__).parent.parent, "other": Path(other)}
    cases = {"1 file": ("1", "clips"), "2000 files": ("2000", "clips"), "1 hour, events": ("1h.wav", "events")}
    figures = {}
    for case, (name, mode) in cases.items():
        keys = f"input={scratch / name}", f"mode={mode}"
        medians = in_turns(
            {side: partial(run_process, *PREDICT, *keys, checkout=path) for side, path in checkouts.items()}
        )
        figures[case] = medians | {"speed_up": round(medians["other"]["seconds"] / medians["this"]["seconds"], 2)}
    return figures


def make_card(scratch, hours):
    """Links to one hour of clips at 16 kHz, named as an AudioMoth would."""
    hour, card = scratch / "1h-16k.wav", scratch / f"card{hours}"
    if not hour.exists():
        samples, rate = soundfile.read(scratch / "1h.wav", dtype="int16")
        soundfile.write(hour, soxr.resample(samples, rate, SURVEY_RATE), SURVEY_RATE)
    shutil.rmtree(card, ignore_errors=True)
    card.mkdir()
    for index in range(hours):
        (card / f"{datetime(2024, 5, 1) + timedelta(hours=index):%Y%m%d_%H%M%S}.WAV").hardlink_to(hour)
    return hour, card


def through_pipe(path, repeats):
    """As `run_process`, with the file's samples that many times over behind a header of unknown length."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [*PREDICT, "input=-", "mode=events"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    with process.stdin as pipe, path.open("rb") as file:
        pipe.write(file.read(WAV_HEADER_BYTES)[:-4] + b"\xff" * 4)
        for _ in range(repeats):
            file.seek(WAV_HEADER_BYTES)
            shutil.copyfileobj(file, pipe)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("failed: predict input=-")
    return {"seconds": round(time.perf_counter() - started, 2), "peak_mib": round(usage.ru_maxrss / 1024)}


def delays(path):
    """Seconds of audio from an event's end until its row, in chunks of 20 ms."""
    with soundfile.SoundFile(path) as sound:
        events = audiograph.load().stream(sound.blocks(sound.samplerate // 50, dtype="float32"), sound.samplerate)
        found = [sound.tell() / sound.samplerate - event.end for event in events]
    return {"events": len(found), "median": round(statistics.median(found), 2), "longest": round(max(found), 2)}


def survey(scratch, hours=100):
    with ProcessPoolExecutor(1) as pool:  # a process's peak memory starts at that of its parent
        hour, card = pool.submit(make_card, scratch, int(hours)).result()
    clip, out = next((scratch / "1").iterdir()), scratch / "survey"
    keys = [
        "format=raven",
        f"out={out / 'a.txt'}",
        "clock=true",
        f"summary={out / 'a.html'}",
        f"snippets={out / 'cut'}",
    ]
    figures = {}
    for size, folder, piped in (("1 file", clip.parent, (clip, 1)), (f"{hours} hours", card, (hour, int(hours)))):
        figures[size] = {"survey": run_process(*PREDICT, f"input={folder}", "mode=events", *keys)}
        figures[size]["snippets"] = sum(1 for _ in (out / "cut").rglob("*.wav"))
        shutil.rmtree(out)
        figures[size]["pipe"] = through_pipe(*piped)
    return figures | {"live_delay": delays(hour)}


PARTS = {"peer": against_peer, "scaling": scaling, "survey": survey, "checkout": against_checkout}

if __name__ == "__main__":
    esc50, scratch, *parts = sys.argv[1:]
    make_inputs(Path(esc50), Path(scratch))
    for part in parts or ("peer", "scaling"):
        name, *values = part.split("=", 1)
        figures = PARTS[name](Path(scratch).absolute(), *values)
        print(figures)
        record(f"inference_{name}", figures)
