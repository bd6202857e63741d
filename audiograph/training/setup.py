"""From a recipe to its corpus and an untrained model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from audiograph.config.keys import flatten
from audiograph.config.recipe import Recipe
from audiograph.datasets.cache import Entry, cached_frames
from audiograph.datasets.clips import Clip
from audiograph.datasets.corpus import Corpus, GraphStore, Split, target_matrix
from audiograph.datasets.folds import choose_folds, given_splits, grouped_splits
from audiograph.datasets.listing import LAYOUTS, data_root
from audiograph.datasets.sources import Material, list_material
from audiograph.datasets.timed import timed_windows
from audiograph.datasets.tu import read_tu
from audiograph.models.classifier import AudioClassifier, Classifier, build
from audiograph.models.encoders import encoder_class
from audiograph.models.encoders.pretrained import describe_backbone
from audiograph.models.spec import ModelSpec, checkpoint_path, read_spec
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash, digest
from audiograph.training.run_folder import FoldFolder, is_run

FREE_WHEN_FINE_TUNING = {"audio.window", "audio.fill", "encoder.circular"}


def prepare(recipe: Recipe, folds: Sequence[int] | None, device: torch.device) -> tuple[Corpus, ModelSpec]:
    if LAYOUTS[recipe.data.kind].clips is None:
        corpus = read_tu(data_root(recipe.data), recipe.data.splits)
        assert isinstance(corpus.store, GraphStore)
        shape = max(len(x) for x in corpus.store.features), corpus.store.features[0].shape[1]
        return corpus, ModelSpec.from_recipe(recipe, classes=corpus.classes, graph_shape=shape)

    starting_weights(recipe)
    material = list_material(recipe)
    listing = material.listing
    spec = ModelSpec.from_recipe(recipe, classes=listing.classes, backbone=describe_backbone(recipe))

    if recipe.model.detect:
        events = () if recipe.thresholds.events is None else (recipe.thresholds.events,) * len(spec.classes)
        spec = spec.model_copy(update={"clip_threshold": recipe.thresholds.clips, "event_thresholds": events})
    corpus = audio_corpus(recipe, spec, material, folds, device)
    return corpus, spec.model_copy(update={"multi_label": corpus.multi_label})


def starting_weights(recipe: Recipe, fold: int | None = None) -> Path | None:
    """The checkpoint that `train.init` names, once it is known to hear as the recipe does."""
    init = recipe.train.init
    if init == "scratch":
        return None
    if init == "shipped" and recipe.data.kind in ("esc50", "esc10"):
        raise InputError("train.init=shipped has trained on every ESC-50 fold, so no fold would be a test")
    path = checkpoint_path(None if init == "shipped" else Path(init).expanduser())
    if is_run(path):  # without a fold, any of its models will do
        path = FoldFolder(path, fold).model if fold else min(path.glob("*/model.safetensors"), default=path)
    sections = {"audio", "encoder"}
    theirs = flatten(read_spec(path).model_dump(include=sections))
    for key, ours in flatten(recipe.model_dump(include=sections)).items():
        if ours != theirs[key] and key not in FREE_WHEN_FINE_TUNING:
            raise InputError(
                f"train.init={init} was trained with {key}={theirs[key]}, not {ours}; "
                "use that value, or train.init=scratch"
            )
    return path


def initial_model(spec: ModelSpec, recipe: Recipe, fold: int | None = None) -> Classifier:
    model = build(spec)
    if path := starting_weights(recipe, fold):
        own, per_class = model.state_dict(), model.class_layers()
        fitting = {
            name: weight
            for name, weight in load_file(path).items()
            if name in own and own[name].shape == weight.shape and name.rpartition(".")[0] not in per_class
        }
        model.load_state_dict(fitting, strict=False)
    elif isinstance(model, AudioClassifier):
        model.frame_encoder.fetch_weights(model.frontend)
    return model


def inputs_digest(recipe: Recipe, corpus: Corpus) -> str:
    weights = starting_weights(recipe)
    return digest(corpus.digest, weights and content_hash(weights))


def audio_corpus(
    recipe: Recipe, spec: ModelSpec, material: Material, folds: Sequence[int] | None, device: torch.device
) -> Corpus:
    clips, classes, data = material.listing.clips, material.listing.classes, recipe.data
    # Splitting before decoding finds a wrong fold or a small class at once.
    choose_folds(folds, list(split(clips, [clip.group for clip in clips], classes, data.splits)))
    place = data.kind, data_root(data).resolve(), encoder_class(spec).cache_key(spec)
    around_events = timed_windows(material.listing.recordings, recipe.audio.window) if recipe.model.detect else []
    decoded = clips + [clip for clip, _ in around_events]
    store, entries = cached_frames(decoded, place, lambda: initial_model(spec, recipe).to(device))
    firsts = np.cumsum([0] + [len(entry.audible) for entry in entries]).tolist()
    timed = [
        window._replace(example=firsts[index])
        for index, (_, window) in enumerate(around_events, len(clips))
        if any(entries[index].audible)
    ]
    entries = entries[: len(clips)]
    skipped = [f"{clip.name}: {entry.error}" for clip, entry in zip(clips, entries, strict=True) if entry.error]
    if skipped and not LAYOUTS[data.kind].may_skip:
        raise InputError(f"{skipped[0]}; the official folds need every clip")
    for message in skipped:
        say(f"skipped {message}")
    clips = [clip for clip, entry in zip(clips, entries, strict=True) if not entry.error]
    entries = [entry for entry in entries if not entry.error]
    if not clips:
        raise InputError("none of the clips can be read")
    groups = join_copies(clips, entries)
    return Corpus(
        names=[clip.name for clip in clips],
        groups=groups,
        classes=classes,
        targets=target_matrix([clip.labels for clip in clips], classes),
        splits=split(clips, groups, classes, data.splits),
        store=store,
        owners=np.repeat(np.arange(len(clips)), [len(entry.audible) for entry in entries]),
        audible=np.concatenate([entry.audible for entry in entries]),
        digest=digest(
            [(clip.name, clip.labels, clip.fold, entry.content) for clip, entry in zip(clips, entries, strict=True)],
            groups,
            *[window[2:] for window in timed],
            *map(content_hash, material.rooms),
        ),
        clips=clips,
        skipped=skipped,
        weights=np.array([material.weights[clip.name] for clip in clips]) if material.weights else None,
        timed=timed,
        rooms=material.rooms,
    )


def split(clips: Sequence[Clip], groups: Sequence[str], classes: Sequence[str], count: int) -> dict[int, Split]:
    targets = target_matrix([clip.labels for clip in clips], classes)
    if clips[0].fold is None:
        return grouped_splits(targets, groups, classes, count)
    return given_splits(np.array([clip.fold for clip in clips]), targets, classes)


def join_copies(clips: Sequence[Clip], entries: Sequence[Entry]) -> list[str]:
    """Group names under which clips of one group, of one file or with identical sound fall together."""
    links = [
        (index, link)
        for index, (clip, entry) in enumerate(zip(clips, entries, strict=True))
        for link in [("group", clip.group), ("file", clip.source.audio)]
        + [("sound", entry.content)] * any(entry.audible)
    ]
    first = {link: index for index, link in reversed(links)}
    pairs = np.array([(index, first[link]) for index, link in links]).T
    _, component = connected_components(coo_array((np.ones(len(links)), tuple(pairs)), (len(clips),) * 2))
    return [clips[index].name for index in np.unique(component, return_index=True)[1][component]]
