"""Keeping a detector's classes while it learns others, without the data that it was trained on.

A detector stores a memory: its frame encoder's features for a short excerpt of many training clips. With that encoder
frozen, windows spliced from the excerpts stand in for the old data, and the old model says what they hold.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from audiograph.audio.augment import chance, steps_of
from audiograph.audio.shift import take_steps
from audiograph.config.recipe import Recipe
from audiograph.datasets.clips import Event
from audiograph.datasets.corpus import Corpus, target_matrix
from audiograph.inference.decision import EVENT_THRESHOLD, DecisionRule
from audiograph.models.checkpoint import load_audio_checkpoint, load_tensors
from audiograph.models.classifier import AudioClassifier, Nodes, append_null_logit
from audiograph.models.spec import ModelSpec, read_spec
from audiograph.models.tensor_files import MEMORY, read_header
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import Spellings, name_key
from audiograph.training.examples import EVALUATION_BATCH, Batch
from audiograph.training.scene_examples import SceneExamples

MOST_EXCERPTS, EXCERPT_STEPS = 1280, 16
LEVELS_PER_UNIT = 20  # of int8; the features are standardised
REHEARSED_PER_SCENE = 2
ONE_SOUND = 0.5  # share of rehearsed windows that repeat one excerpt
JITTER = 0.2


@torch.no_grad()
def remember(examples: SceneExamples, items: np.ndarray) -> Tensor:
    """Int8 (excerpts, EXCERPT_STEPS, F + 1) around the loud moments of these items; the last feature is audibility."""
    model, corpus = examples.model.eval(), examples.corpus
    candidates, chances = corpus.draw_chances(items, balance=True)
    luck = np.random.default_rng(0).exponential(size=len(candidates)) / chances.clip(1e-12)
    parts = [examples.memory] if isinstance(examples, RehearsalExamples) else []
    for indices in torch.from_numpy(np.sort(candidates[luck.argsort()[:MOST_EXCERPTS]])).split(EVALUATION_BATCH):
        frames = examples.frames_of(indices.to(examples.index_device))
        nodes, loudness = model.nodes(frames), examples.mixer.by_step(frames @ examples.acoustics.band_widths)
        first = (loudness.argmax(1, keepdim=True) - EXCERPT_STEPS // 3).clamp(
            0, max(0, loudness.shape[1] - EXCERPT_STEPS)
        )
        steps = (first + torch.arange(EXCERPT_STEPS, device=first.device)) % loudness.shape[1]
        features = torch.cat([nodes.x * LEVELS_PER_UNIT, nodes.audible[..., None]], dim=2)
        parts.append(take_steps(features, steps).round().clamp(-127, 127).to(torch.int8))
    return torch.cat(parts)


def with_kept_classes(corpus: Corpus, spec: ModelSpec, start: Path) -> tuple[Corpus, ModelSpec]:
    """The classes of `start`, then the new ones. The background is no class, since kept sounds may lie in it."""
    old = read_spec(start)
    if not old.model.detect or MEMORY not in read_header(start).shapes:
        raise InputError(f"train.keep_classes needs a detector to start from, and {start} is none")
    spellings = Spellings({name_key(name): name for name in old.classes})
    names = {name: spellings.usual(name) for name in corpus.classes if name_key(name) != name_key(spec.background)}
    classes = tuple(spellings.values())

    def respelled(events: Sequence[Event]) -> tuple[Event, ...]:
        return tuple(event._replace(label=spellings.get(name_key(event.label), event.label)) for event in events)

    labels = [[names[label] for label in clip.labels if label in names] for clip in corpus.clips]
    timed = [each._replace(events=respelled(each.events), rejected=respelled(each.rejected)) for each in corpus.timed]
    learned = {
        "classes": classes,
        "multi_label": spec.multi_label or old.multi_label,
        "clip_threshold": float(expit(logit(old.clip_threshold) * old.temperature)),  # as it was before calibration
        "gated": old.gated,
        "event_thresholds": (*DecisionRule(old).event_thresholds.tolist(), *[EVENT_THRESHOLD] * len(classes))[
            : len(classes)
        ],
    }
    corpus = replace(corpus, classes=classes, targets=target_matrix(labels, classes), timed=timed)
    return corpus, spec.model_copy(update=learned)


class RehearsalExamples(SceneExamples):
    """Scenes of the user's sounds, then rehearsed windows. The teacher's classes come first among the model's."""

    def __init__(self, corpus: Corpus, model: AudioClassifier, recipe: Recipe, start: Path) -> None:
        super().__init__(corpus, model, recipe)
        self.teacher = load_audio_checkpoint(start).to(self.device).requires_grad_(False)
        self.memory = load_tensors(start)[MEMORY].to(self.device)
        self.taught = torch.from_numpy(corpus.targets.any(0)).to(self.device)  # the classes in the user's data

    def training_batch(self, indices: Tensor) -> Batch:
        frames, shares, marks = self.scenes(indices)
        with torch.no_grad():
            own = self.model.nodes(frames)
            nodes = Nodes(*map(torch.cat, zip(own, self.rehearsed(own), strict=True)))
            output = self.teacher.classify(self.teacher.connect(nodes))
        assert output.moments is not None
        added = (0, len(self.taught) - output.logits.shape[1])
        known_shares = torch.nn.functional.pad(append_null_logit(output.logits).softmax(1)[:, :-1], added)
        known_marks = torch.nn.functional.pad(output.moments.sigmoid(), added)
        # The user's labels overrule the teacher where their sounds are; elsewhere it speaks for the other classes.
        scenes, eventful = len(marks), marks.amax(2, keepdim=True) > 0
        known_marks[:scenes] = torch.where(self.taught | eventful, marks, known_marks[:scenes])
        known_shares[:scenes] = torch.where(eventful.any(1), shares, known_shares[:scenes] * ~self.taught)
        return Batch((nodes,), known_shares, known_marks)

    def rehearsed(self, like: Nodes) -> Nodes:
        memory, places = self.memory, steps_of(like.x, 1)
        rows = like.x.new_empty(REHEARSED_PER_SCENE * len(like.x))
        pieces = len(places) // EXCERPT_STEPS + 2
        excerpts = torch.randint(len(memory), (len(rows), pieces), device=rows.device)
        excerpts = torch.where(chance(rows, ONE_SOUND), excerpts[:, :1], excerpts)
        steps = places + torch.randint(EXCERPT_STEPS, (len(rows), 1), device=rows.device)
        features = memory[excerpts.gather(1, steps // EXCERPT_STEPS), steps % EXCERPT_STEPS].float()
        x = features[..., :-1] / LEVELS_PER_UNIT
        return Nodes(x + JITTER * torch.randn_like(x), features[..., -1] > 0)
