"""How fast the review page is, and what 50 decisions are worth.

python benchmarks/review.py timing [--detections 100000] [--hours 10] [--checkpoint FILE]
python benchmarks/review.py worth DATA_FOLDER [--classes 10] [--decisions 50] [--keys train.epochs=10 ...]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import decoding
import numpy as np
import soundfile
from everyday import UNKNOWN
from held_out import RATE, samples_of
from measuring import record
from mixing import sequence
from search import BEDS

import audiograph
from audiograph.config.data import DataSettings
from audiograph.config.keys import validate
from audiograph.datasets.clips import Event
from audiograph.datasets.listing import list_clips
from audiograph.evaluation.events import event_summary, tally_events
from audiograph.review import ReviewOptions, open_review
from audiograph.reviewing.decisions import Decision
from audiograph.reviewing.detections import Claim
from audiograph.reviewing.ledger import Selection
from audiograph.runtime.text import write_csv

FILES, KEY_PRESSES, LISTENING_SECONDS = 10, 30, 1
EXAMPLE_FOLD, POOL_FOLDS, TEST_FOLDS = 2, (3, 4), (1, 5)
EXAMPLES, POOL_RECORDINGS = 5, 5
TIME_A_KEY = """
const [key, done] = arguments, before = position.textContent, began = performance.now();
document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const check = () => (position.textContent === before ? setTimeout(check, 1) : requestAnimationFrame(end));
const end = () => done(performance.now() - began);
check();
"""


def write_card(card, suffix, seconds):
    """Indexed formats are copied, since links would share the index that the first seek builds."""
    card.mkdir()
    decoding.write_clip(clip := card.with_suffix(suffix))
    first = card / f"0{suffix}"
    if suffix == ".flac":
        samples, rate = soundfile.read(clip, dtype="int16")
        with soundfile.SoundFile(first, "w", rate, 1, compression_level=0) as file:
            for _ in range(seconds // 5):
                file.write(samples // 256 * 256)  # which takes less room
    else:
        decoding.LONG_SECONDS = seconds
        decoding.write_long(clip, first)
    for index in range(1, FILES):
        (shutil.copy if suffix in (".mp3", ".m4a") else os.link)(first, card / f"{index}{suffix}")


def time_format(driver, folder, suffix, options):
    from browsing import Page

    seconds, rng, count = round(options.hours * 3600), np.random.default_rng(0), options.detections
    write_card(folder / "card", suffix, seconds)
    starts = rng.uniform(0, seconds - 10, count).round(1)
    files = [f"{index}{suffix}" for index in rng.integers(FILES, size=count)]
    labels = [f"class_{index}" for index in rng.integers(50, size=count)]
    columns = files, starts, (starts + rng.uniform(0.3, 4, count)).round(1), labels, rng.uniform(0.3, 1, count).round(4)
    write_csv(folder / "events.csv", [("file", "start", "end", "label", "confidence"), *zip(*columns, strict=True)])
    keys = [f"input={folder / 'card'}", f"detections={folder / 'events.csv'}", f"out={folder / 'reviewed.csv'}"]
    keys += [f"checkpoint={options.checkpoint}"] * bool(options.checkpoint)
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "audiograph.review", *keys], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            link = server.stdout.readline()
            launched = time.perf_counter()
            page = Page(driver, link)
            figures = {"launch_s": round(launched - began, 2), "page_s": round(time.perf_counter() - launched, 2)}
            time.sleep(3)
            figures["first_ms"], waits = round(driver.execute_async_script(TIME_A_KEY, "Enter")), []
            for _ in range(KEY_PRESSES):
                time.sleep(LISTENING_SECONDS)
                waits.append(driver.execute_async_script(TIME_A_KEY, "y"))
            assert page.text("totals").startswith(f"{KEY_PRESSES} of")
        finally:
            server.kill()
    return figures | {"next_median_ms": round(np.median(waits)), "next_worst_ms": round(max(waits))}


def timing(options):
    sys.path.append(str(Path(__file__).parent.parent / "tests" / "reviewing"))
    from browsing import chromium

    figures = {"detections": options.detections, "hours": FILES * options.hours}
    with chromium() as driver:
        for name in options.formats:
            with TemporaryDirectory() as folder:
                figures[name] = time_format(driver, Path(folder), f".{name}", options)
    return figures


def train(*arguments):
    """One fold, from which a detector takes its thresholds, and the final model."""
    command = [sys.executable, "-m", "audiograph", *map(str, arguments), "folds=1", "final=true", "export=false"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def prepare(label, kitchen, beds, folder):
    """Write the examples and the pool. Returns the pool's true events by file, and the test scene with its own."""
    rng = np.random.default_rng(UNKNOWN.index(label))

    def draw(clips, count):
        return [clips[index] for index in rng.permutation(len(clips))[:count]]

    def of(folds, wanted):
        return [clip for clip in kitchen if clip.fold in folds and (clip.labels[0] == label) == wanted]

    def sounds(folds):
        """A quarter are of the class, and the rest of the other nineteen."""
        targets = of(folds, True)
        return [(samples_of(clip), clip.labels[0]) for clip in targets + draw(of(folds, False), 3 * len(targets))]

    def mixed(clips, folds, rounds):
        under = [samples_of(clip) for clip in beds if clip.fold in folds]
        scene, events = sequence(clips, (1, 3), rng, under, below_db=20, rounds=rounds)
        return scene, [event for event in events if event.label == label]

    quiet = [clip for clip in beds if clip.fold == EXAMPLE_FOLD]
    background = draw(quiet, EXAMPLES) + draw(of([EXAMPLE_FOLD], False), EXAMPLES)
    for name, clips in ((label, draw(of([EXAMPLE_FOLD], True), EXAMPLES)), ("background", background)):
        (folder / "examples" / name).mkdir(parents=True)
        for index, clip in enumerate(clips):
            soundfile.write(folder / "examples" / name / f"{index}.wav", samples_of(clip), RATE)
    (folder / "pool").mkdir()
    truth, pool = {}, sounds(POOL_FOLDS)
    for index in range(POOL_RECORDINGS):
        scene, truth[f"{index}.wav"] = mixed(pool[index::POOL_RECORDINGS], POOL_FOLDS, 2)
        soundfile.write(folder / "pool" / f"{index}.wav", scene, RATE)
    return truth, mixed(sounds(TEST_FOLDS), TEST_FOLDS, 3)


def true_decision(claim, truth):
    """Right if half of the shorter of the two is shared, and then with the edges moved to the true ones."""
    for start, end, _ in truth[claim.file]:
        if min(end, claim.end) - max(start, claim.start) >= min(end - start, claim.end - claim.start) / 2:
            return Decision("present", round(start, 4), round(end, 4), claim.label)
    return Decision("absent", *claim[1:])


def claims_to_review(review, label):
    """The detections in the page's default order; then "more like this", from each event that was confirmed."""
    ledger, searched = review.ledger, set()
    yield from (ledger.claims[row] for row in ledger.select(Selection(label=label)))
    while confirmed := [
        (claim.file, decision.start, decision.end)
        for claim, decision in ledger.store.decisions.items()
        if decision.verdict == "present" and (claim.file, decision.start, decision.end) not in searched
    ]:
        file, start, end = confirmed[0]
        searched.add(confirmed[0])
        hits, _ = review.opinions.similar(review.recordings.path(file), start, end)
        claims = (ledger.claim_for_hit(Claim(*hit[:3], label)) for hit in hits)
        yield from islice((claim for claim in claims if claim not in ledger.store.decisions), 10)


def held_out(model, label, scene, truth):
    rows = audiograph.load(model).predict(scene, RATE, mode="events", classes=[label])
    figures = event_summary(tally_events([Event(*row[:3]) for row in rows], truth, [label], len(scene) / RATE), [label])
    return {name: round(figures[name], 4) for name in ("precision", "recall", "f1")}


def worth_for(label, kitchen, beds, folder, options):
    truth, test = prepare(label, kitchen, beds, folder)
    before, after = (folder / run / "final" / "model.safetensors" for run in ("before", "after"))
    train("train", "recipe=folder", f"data.root={folder / 'examples'}", *options.keys, f"out={folder / 'before'}")
    keys = {"input": folder / "pool", "checkpoint": before, "out": folder / "reviewed.csv"}
    review, _ = open_review(validate(ReviewOptions, keys))
    for claim in islice(claims_to_review(review, label), options.decisions):
        review.ledger.decide(claim, true_decision(claim, truth))
    verdicts = [decision.verdict for decision in review.ledger.store.decisions.values()]
    if verdicts:
        train(*shlex.split(review.retraining.command)[1:], f"out={folder / 'after'}")
    figures = {"detections": review.ledger.detected, "decisions": len(verdicts), "present": verdicts.count("present")}
    return figures | {
        "before": held_out(before, label, *test),
        "after": held_out(after if verdicts else before, label, *test),
    }


def worth(options):
    kitchen = list_clips(DataSettings(root=options.data / "kitchen20")).clips
    esc50 = list_clips(DataSettings(root=options.data / "esc50-16k", kind="esc50")).clips
    beds, classes = [clip for clip in esc50 if clip.labels[0] in BEDS], {}
    for label in UNKNOWN[: options.classes]:
        with TemporaryDirectory() as folder:
            os.environ["AUDIOGRAPH_CACHE"] = folder
            classes[label] = worth_for(label, kitchen, beds, Path(folder), options)
        print(label, classes[label], flush=True)
    f1 = {when: round(np.mean([part[when]["f1"] for part in classes.values()]), 4) for when in ("before", "after")}
    return {"keys": options.keys, "f1": f1, "classes": classes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["timing", "worth"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--detections", type=int, default=100_000)
    parser.add_argument("--hours", type=float, default=10, help="of each of the ten recordings")
    parser.add_argument("--formats", nargs="+", default=["wav", "flac", "mp3", "m4a"])
    parser.add_argument("--checkpoint")
    parser.add_argument("--classes", type=int, default=len(UNKNOWN))
    parser.add_argument("--decisions", type=int, default=50)
    parser.add_argument("--keys", nargs="*", default=[], help="for the first training; the second inherits them")
    options = parser.parse_args()
    figures = timing(options) if options.part == "timing" else worth(options)
    print(figures)
    record(f"review_{options.part}", figures)
