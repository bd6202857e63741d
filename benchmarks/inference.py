"""Whole-process time and peak memory of `predict`, beside the baseline and as the input grows.

python benchmarks/inference.py ESC50_FOLDER SCRATCH_FOLDER [peer] [scaling]

`peer` needs torchvision and a torchaudio that loads. The scratch folder takes about 5 GB.
"""

import shutil
import statistics
import sys
from pathlib import Path

import soundfile
import soxr
from measuring import record, run_process

from audiograph.models.spec import checkpoint_path

RATE = 44100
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
            for index in range(720 * hours):
                file.write(soundfile.read(clips[index % len(clips)], dtype="int16")[0])
    (scratch / "ready").touch()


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
        rounds = [{name: run_process(*command) for name, command in commands.items()} for _ in range(3)]
        medians = {
            name: {key: statistics.median(one[name][key] for one in rounds) for key in ("seconds", "peak_mib")}
            for name in commands
        }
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


if __name__ == "__main__":
    esc50, scratch, *parts = sys.argv[1:]
    make_inputs(Path(esc50), Path(scratch))
    for part in parts or ("peer", "scaling"):
        figures = {"peer": against_peer, "scaling": scaling}[part](Path(scratch))
        print(figures)
        record(f"inference_{part}", figures)
