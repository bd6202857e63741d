"""From a recipe to its corpus and its model's spec."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from audiograph.audio.fingerprints import as_rows
from audiograph.config.recipe import Recipe
from audiograph.datasets.cache import Entry, cached_frames
from audiograph.datasets.clips import Clip
from audiograph.datasets.corpus import Corpus, GraphStore, Split, target_matrix
from audiograph.datasets.folds import check_two_classes, choose_folds, given_splits, grouped_splits
from audiograph.datasets.listing import LAYOUTS, data_root
from audiograph.datasets.sources import Material, list_material
from audiograph.datasets.timed import timed_windows
from audiograph.datasets.tu import read_tu
from audiograph.models.encoders import encoder_class
from audiograph.models.encoders.pretrained import describe_backbone
from audiograph.models.spec import ModelSpec
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash, digest
from audiograph.training.band import check_band
from audiograph.training.rehearsal import with_kept_classes
from audiograph.training.start import initial_model, starting_weights


@dataclass(frozen=True, kw_only=True)
class AudioCorpus(Corpus):
    fingerprints: np.ndarray  # (items, BYTES)


def prepare(
    recipe: Recipe, folds: Sequence[int] | None, device: torch.device, checks_band: bool = True
) -> tuple[Corpus, ModelSpec]:
    if LAYOUTS[recipe.data.kind].clips is None:
        corpus = read_tu(data_root(recipe.data), recipe.data.splits)
        assert isinstance(corpus.store, GraphStore)
        shape = max(len(x) for x in corpus.store.features), corpus.store.features[0].shape[1]
        spec = ModelSpec.from_recipe(recipe, classes=corpus.classes, graph_shape=shape)
        spec.check_size()
        return corpus, spec

    start = starting_weights(recipe)
    material = list_material(recipe)
    listing = material.listing
    if not recipe.train.keep_classes and all(clip.labels for clip in listing.clips):  # else there are negatives
        check_two_classes(listing.classes)
    spec = ModelSpec.from_recipe(recipe, classes=listing.classes, backbone=describe_backbone(recipe))
    spec.check_size()
    if checks_band and recipe.data.kind not in ("esc50", "esc10"):
        check_band(listing.clips, recipe)
    if recipe.model.detect:
        events = () if recipe.thresholds.events is None else (recipe.thresholds.events,) * len(spec.classes)
        thresholds = {"clip_threshold": recipe.thresholds.clips, "event_thresholds": events}
        spec = spec.model_copy(update=thresholds | {"gated": not recipe.train.refit_readout})
    corpus = audio_corpus(recipe, spec, material, folds, device)
    spec = spec.model_copy(update={"multi_label": corpus.multi_label})
    return with_kept_classes(corpus, spec, start) if start and recipe.train.keep_classes else (corpus, spec)


def inputs_digest(recipe: Recipe, corpus: Corpus) -> str:
    weights = starting_weights(recipe)
    return digest(corpus.digest, weights and content_hash(weights))


def audio_corpus(
    recipe: Recipe, spec: ModelSpec, material: Material, folds: Sequence[int] | None, device: torch.device
) -> Corpus:
    clips, classes, data = material.listing.clips, material.listing.classes, recipe.data
    # Splitting before decoding finds a wrong fold or a small class at once.
    if splits := split(clips, [clip.group for clip in clips], classes, data.splits):
        choose_folds(folds, list(splits))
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
    return AudioCorpus(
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
        fingerprints=as_rows([bytes.fromhex(entry.fingerprint) for entry in entries]),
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
