"""Refusing a class that the model could not hear, as it cannot hear bats at 16 kHz."""

from collections import defaultdict
from collections.abc import Sequence

from audiograph.audio.bandwidth import Bandwidth, energy_above
from audiograph.config.recipe import Recipe
from audiograph.datasets.clips import Clip
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.text import name_key

CLIPS_PER_CLASS = 5
ULTRASOUND_HZ = 20_000
MOSTLY, WHOLLY = 0.5, 0.99


def out_of_band(clip: Clip, top_hz: float) -> Bandwidth | None:
    """Crickets and glass lie mostly above 8 kHz and are still told by the rest, so only ultrasound may be `MOSTLY`."""
    try:
        found = energy_above(clip.source, top_hz)
        if found.share_above <= MOSTLY:
            return None
        lost = found.share_above > WHOLLY or energy_above(clip.source, ULTRASOUND_HZ).share_above > MOSTLY
    except AudioError:  # decoding names it
        return None
    return found if lost else None


def check_band(clips: Sequence[Clip], recipe: Recipe) -> None:
    by_class = defaultdict(list)
    for clip in clips:
        for label in clip.labels:
            if name_key(label) != name_key(recipe.data.background):
                by_class[label].append(clip)
    audio = recipe.audio
    for label, members in by_class.items():
        sample = members[:: max(1, len(members) // CLIPS_PER_CLASS)][:CLIPS_PER_CLASS]
        lost = [found for clip in sample if (found := out_of_band(clip, audio.top_hz))]
        if 2 * len(lost) > len(sample):
            rate = min(max(found.sample_rate for found in lost), 384_000)
            keys = f"audio.sample_rate={rate} audio.window={max(audio.samples / rate, 0.05):.2g}"
            keys += " audio.high_hz=null" * bool(audio.high_hz) + " train.init=scratch" * (
                recipe.train.init != "scratch"
            )
            raise InputError(
                f"the model hears {audio.low_hz:,.0f} to {audio.top_hz:,.0f} Hz, and at least "
                f"{min(found.share_above for found in lost):.0%} of the energy in {len(lost)} of {len(sample)} sampled "
                f"clips of class {label} lies above that; add {keys}, or check_band=false to train on what is left"
            )
