"""Keeping a detector's classes while it learns others, without the data that it was trained on.

A detector stores a memory of many training clips: its frame encoder's features for an excerpt of each, and the features
that its readout saw. With the layers that made them frozen, these stand in for the old data, and the old model says
what they hold.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor, nn

from audiograph.audio.augment import chance, steps_of
from audiograph.audio.shift import take_steps
from audiograph.config.recipe import Recipe
from audiograph.datasets.clips import Event
from audiograph.datasets.corpus import Corpus, target_matrix
from audiograph.inference.decision import EVENT_THRESHOLD, DecisionRule
from audiograph.models.checkpoint import load_audio_checkpoint, load_tensors
from audiograph.models.classifier import AudioClassifier, Nodes, append_null_logit
from audiograph.models.spec import ModelSpec, read_spec
from audiograph.models.tensor_files import EXCERPTS, WINDOWS, read_header
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import Spellings, name_key
from audiograph.training.examples import EVALUATION_BATCH, Batch
from audiograph.training.readout import balanced, regress, some_of, window_features
from audiograph.training.scene_examples import SceneExamples

MOST_EXCERPTS, EXCERPT_STEPS = 1024, 16
LEVELS_PER_UNIT = 20  # of int8; the features are standardised
REHEARSED_PER_SCENE = 2
ONE_SOUND = 0.5  # share of rehearsed windows that repeat one excerpt
JITTER = 0.2
KEPT_LR_FACTOR = 3  # the moment head learns alone
KEPT_WEIGHT, PENALTY = 2, 0.001  # in the readout, each kept class counts as this many taught ones


@torch.no_grad()
def remember(examples: SceneExamples, items: np.ndarray) -> dict[str, Tensor]:
    """Of some of these items: the window's features, and the nodes around its loudest moment, audibility last."""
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
        excerpts = take_steps(features, steps).round().clamp(-127, 127).to(torch.int8)
        parts.append({EXCERPTS: excerpts, WINDOWS: model.head(model(nodes).embedding).half()})
    return {name: torch.cat([part[name] for part in parts]) for name in (EXCERPTS, WINDOWS)}


def with_kept_classes(corpus: Corpus, spec: ModelSpec, start: Path) -> tuple[Corpus, ModelSpec]:
    """The classes of `start`, then the new ones. The background is no class, since kept sounds may lie in it."""
    old = read_spec(start)
    if not old.model.detect or EXCERPTS not in read_header(start).shapes:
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
        stored = load_tensors(start)
        self.memory = {name: stored[name].to(self.device) for name in (EXCERPTS, WINDOWS)}
        judged = {event.label for window in corpus.timed for event in window.rejected}
        self.taught = torch.from_numpy(corpus.targets.any(0) | np.isin(corpus.classes, list(judged))).to(self.device)

    def training_batch(self, indices: Tensor) -> Batch:
        frames, shares, marks = self.scenes(indices)
        with torch.no_grad():
            own = self.model.nodes(frames)
            nodes = Nodes(*map(torch.cat, zip(own, self.rehearsed(own), strict=True)))
            output = self.teacher.classify(self.teacher.connect(nodes))
        assert output.moments is not None
        known = nn.functional.pad(output.moments.sigmoid(), (0, len(self.taught) - output.moments.shape[2]))
        # The user's labels overrule the teacher where their sounds are; elsewhere it speaks for the other classes.
        scenes, eventful = len(marks), marks.amax(2, keepdim=True) > 0
        known[:scenes] = torch.where(self.taught | eventful, marks, known[:scenes])
        return Batch((nodes,), nn.functional.pad(shares, (0, 0, 0, len(known) - scenes)), known)

    @torch.no_grad()
    def fit_readout(self, indices: Tensor) -> None:
        """Only the taught classes' logits move, so a kept class loses a window only where one of them takes it."""
        output, kept = self.model.eval().output, len(self.teacher.spec.classes)
        output.weight[kept:], output.bias[kept:] = 0, 0

        def teachers_shares(features: Tensor) -> Tensor:
            shares = append_null_logit(self.teacher.output(features)).softmax(1)
            return torch.cat([nn.functional.pad(shares[:, :-1], (0, len(self.taught) - kept)), shares[:, -1:]], dim=1)

        remembered = self.memory[WINDOWS].float()
        parts = [(remembered, teachers_shares(remembered) * KEPT_WEIGHT * kept / len(remembered))]
        indices = some_of(indices).to(self.index_device)
        if len(labelled := indices[self.targets_of(indices).any(1).to(indices.device)]):
            parts.append((window_features(self, labelled), balanced(self.targets_of(labelled))))
        if len(self.backgrounds):
            examples, rows = some_of(self.backgrounds).T
            features, marks = window_features(self, examples), self.marks[rows].to(self.device)
            ruled_out = nn.functional.pad((marks.amax(1) == 0) & self.taught, (0, 1))
            telling = ruled_out.any(1, keepdim=True) & (marks.amax((1, 2)) <= 0)[:, None]
            shares = nn.functional.normalize(teachers_shares(features) * ~ruled_out, p=1) * telling
            parts.append((features, shares / telling.sum().clamp(min=1)))
        features, weights = map(torch.cat, zip(*parts, strict=True))
        regress(output, features, weights, nn.functional.pad(self.taught, (0, 1)), remembered, PENALTY)

    def rehearsed(self, like: Nodes) -> Nodes:
        memory, places = self.memory[EXCERPTS], steps_of(like.x, 1)
        rows = like.x.new_empty(REHEARSED_PER_SCENE * len(like.x))
        pieces = len(places) // EXCERPT_STEPS + 2
        excerpts = torch.randint(len(memory), (len(rows), pieces), device=rows.device)
        excerpts = torch.where(chance(rows, ONE_SOUND), excerpts[:, :1], excerpts)
        steps = places + torch.randint(EXCERPT_STEPS, (len(rows), 1), device=rows.device)
        features = memory[excerpts.gather(1, steps // EXCERPT_STEPS), steps % EXCERPT_STEPS].float()
        x = features[..., :-1] / LEVELS_PER_UNIT
        return Nodes(x + JITTER * torch.randn_like(x), features[..., -1] > 0)
