"""Batches of scenes, for a detector."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from audiograph.audio.ambience import artefact_waveforms
from audiograph.audio.reading import Source
from audiograph.audio.scenes import Acoustics, Backgrounds, SceneMixer, Scenes
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import AugmentSettings, Recipe
from audiograph.datasets.corpus import Corpus, TimedWindow
from audiograph.evaluation.scenes import HeldOutScenes
from audiograph.inference.decision import DecisionRule
from audiograph.models.classifier import AudioClassifier
from audiograph.runtime.errors import AudioError, InputError
from audiograph.training.examples import Batch, FrameExamples

MIXING_BATCH = 32
HELD_OUT_SCENES = (128, 1024)  # two per clip, within this range
TIMED_SHARE = 0.5  # of the recorded backgrounds, where there are both kinds


class SceneExamples(FrameExamples):
    def __init__(self, corpus: Corpus, model: AudioClassifier, recipe: Recipe) -> None:
        super().__init__(corpus, model, recipe)
        self.model, self.recipe = model, recipe
        self.is_event = DecisionRule(model.spec).is_event
        self.event_columns = torch.from_numpy(self.is_event).to(self.device)
        encoder, audio, noise = model.frame_encoder, model.spec.audio, self.augmenter.noise
        assert noise is not None
        widths = 1 / model.frontend.get_buffer("bank").amax(0).clamp(min=1e-6)
        artefacts = model.frontend(artefact_waveforms(audio.samples, audio.sample_rate).to(self.device))
        noise = noise / noise.mean((0, 1)).clamp(min=1e-20)
        geometry = encoder.stride, encoder.step_count, encoder.step_seconds
        self.acoustics = Acoustics(*geometry, widths / widths.mean(), noise, artefacts, None)

    def draw_from(self, items: np.ndarray, rooms: Sequence[Path], training: bool) -> None:
        """Take backgrounds from these items only, so that nothing passes between folds."""
        corpus = self.corpus
        plain = corpus.audible_examples_of(items[~corpus.targets[items][:, self.is_event].any(1)])
        # A recording without a clip of its own is in no fold, and is only trained on.
        own = {corpus.clips[item].source.audio for item in items}
        others = {corpus.clips[item].source.audio for item in np.setdiff1d(np.arange(len(corpus.clips)), items)}
        timed = [w for w in corpus.timed if w.path not in others and (training or w.path in own)]
        # Row 0 of the marks serves every plain background.
        marks = np.stack([self.marks_of(window) for window in [TimedWindow(0, Path(), (), (), True), *timed]])
        table = [(example, 0) for example in plain] + [(window.example, row) for row, window in enumerate(timed, 1)]
        chances = [(1 - TIMED_SHARE) / len(plain) for _ in plain] + [TIMED_SHARE / len(timed) for _ in timed]
        self.marks = torch.from_numpy(marks).to(self.index_device)
        self.backgrounds = torch.tensor(table, device=self.index_device)
        self.chances = torch.tensor(chances, device=self.index_device).cumsum(0)
        responses = torch.cat([self.response(path) for path in rooms]) if rooms else None
        augment = self.recipe.augment if training else AugmentSettings()
        self.mixer = SceneMixer(self.recipe.scenes, augment, self.acoustics._replace(rooms=responses))

    def marks_of(self, window: TimedWindow) -> np.ndarray:
        steps, seconds, classes = self.acoustics.steps, self.acoustics.step_seconds, self.corpus.classes
        marks = np.full((steps, len(classes)), 0 if window.complete else -1, np.int8)

        def during(start: float, end: float) -> slice:
            first = round(start / seconds)
            return slice(max(first, 0), max(round(end / seconds), first + 1, 0))

        # Whoever marked a stretch has listened to it, so it holds no other class unless they marked that too.
        for start, end, _ in window.events:
            marks[during(start, end)] = 0
        for mark, events in enumerate((window.rejected, window.events)):
            for start, end, label in events:
                if label in classes:
                    marks[during(start, end), classes.index(label)] = mark
        return marks * self.is_event

    def response(self, path: Path) -> Tensor:
        """Mel power (1, T, M) of an impulse response, from its direct sound on."""
        audio = self.model.spec.audio.model_copy(update={"fill": "zeros"})
        try:
            samples = next(read_windows(Source(path, channel=1), audio)).samples
        except AudioError as error:
            raise InputError(f"the room response {path} {error}") from None
        if not samples.any():
            raise InputError(f"the room response {path} is silent")
        onset = np.abs(samples).argmax()
        power = self.model.frontend(torch.tensor(np.pad(samples[onset:], (0, onset))[None], device=self.device))
        power[:, -2:] = 0  # the window wraps around, so these frames hold the direct sound again
        return power / power.sum(1, keepdim=True).clamp(min=1e-20) ** 0.25 + 1e-12  # a loudspeaker adds some colour

    def batch(self, indices: Tensor, augment: bool = False) -> Batch:
        return self.training_batch(indices) if augment else super().batch(indices)

    def training_batch(self, indices: Tensor) -> Batch:
        frames, shares, marks = self.scenes(indices)
        return Batch((frames,), shares, marks)

    def scenes(self, indices: Tensor) -> Scenes:
        backgrounds = None
        if len(self.backgrounds):
            draws = torch.rand(len(indices), device=self.index_device) * self.chances[-1]
            examples, rows = self.backgrounds[
                torch.searchsorted(self.chances, draws).clamp(max=len(self.chances) - 1)
            ].T
            marks = self.marks[rows].to(self.device, torch.float32)
            backgrounds = Backgrounds(self.frames_of(examples), marks, (rows > 0)[:, None].to(self.device))
        labels = self.targets_of(indices) * self.event_columns
        frames, shares, marks = self.mixer(self.frames_of(indices), labels, backgrounds)
        # The background class, if there is one, is whatever no event is.
        eventful = marks.amax(2, keepdim=True).clamp(min=0)
        unsure = (marks.amin(2, keepdim=True) < 0) & (eventful == 0)
        marks = torch.where(self.event_columns, marks, torch.where(unsure, -1, 1 - eventful))
        shares = torch.where(self.event_columns, shares, 1 - eventful.amax(1))
        return Scenes(frames, shares, marks)

    def noise_alone(self) -> Tensor:
        """Frames of synthetic backgrounds, with nothing laid on them."""
        mixer = self.mixer._replace(settings=self.recipe.scenes.model_copy(update={"empty": 1}))
        unheard = self.acoustics.artefacts[:MIXING_BATCH]
        return mixer(unheard, unheard.new_zeros(len(unheard), len(self.is_event)), None).frames

    def seeded_scenes(self, items: np.ndarray, count: int, seed: int) -> Iterator[Scenes]:
        """Batches that are the same for every model, and leave the caller's random numbers alone."""
        examples, chances = map(torch.from_numpy, self.corpus.draw_chances(items, self.recipe.train.balance))
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(seed)
            for _ in range(math.ceil(count / MIXING_BATCH) if chances.any() else 0):
                yield self.scenes(examples[torch.multinomial(chances, MIXING_BATCH, True)].to(self.index_device))

    @torch.no_grad()
    def hold_out(self, items: np.ndarray, rooms: Sequence[Path]) -> HeldOutScenes:
        """The model's moments on scenes from these items."""
        self.draw_from(items, rooms, training=False)
        count, scores, marks = int(np.clip(2 * len(self.corpus.examples_of(items)), *HELD_OUT_SCENES)), [], []
        for scenes in self.seeded_scenes(items, count, seed=0):
            scores.append(self.model.eval()(scenes.frames).moments.sigmoid().half().cpu().numpy())
            marks.append(scenes.marks.to(torch.int8).cpu().numpy())
        shape = (-1, self.acoustics.steps, len(self.is_event))
        parts = np.array(scores, np.float16).reshape(shape), np.array(marks, np.int8).reshape(shape)
        return HeldOutScenes(*parts, np.array([self.acoustics.step_seconds]))
