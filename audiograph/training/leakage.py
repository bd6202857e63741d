"""Keeping clips that the starting model has learned from out of the test figures. They are still trained on."""

from collections.abc import Mapping, Sequence

import numpy as np

from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus, Split
from audiograph.datasets.folds import choose_folds
from audiograph.datasets.seen import seen_clips
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.training.setup import AudioCorpus
from audiograph.training.start import starting_weights


def unseen_splits(corpus: Corpus, recipes: Sequence[Recipe], folds: Sequence[int] | None) -> dict[int, Split]:
    """The splits without test clips from a recording that any recipe's start has seen. Emptied folds are dropped."""
    if not isinstance(corpus, AudioCorpus):
        return corpus.splits
    splits, groups, left_out, culprits = {}, np.array(corpus.groups), 0, set()
    for fold, split in corpus.splits.items():
        test = split.test
        starts = {}
        for recipe in recipes:
            try:
                starts[starting_weights(recipe, fold)] = recipe.train.init
            except InputError:  # a run given as the start need not have the folds that are not asked for
                if fold in (folds or corpus.splits):
                    raise
        for start, name in starts.items():
            if start and (seen := seen_clips(start, [corpus.clips[i] for i in test], corpus.fingerprints[test])).any():
                test = test[~np.isin(groups[test], groups[test[seen]])]
                culprits.add(name)
        left_out += len(split.test) - len(test)
        if len(test):
            splits[fold] = split._replace(test=test)
    if left_out:
        say(
            f"train.init={min(culprits)} has already learned from the recordings of {left_out} of the "
            f"{len(corpus.names)} clips, so those are trained on but not tested; train.init=scratch tests them too"
        )
    if emptied := sorted(set(folds or ()) & (corpus.splits.keys() - splits.keys())):
        raise InputError(
            f"train.init={min(culprits)} has learned from every clip of fold {emptied[0]}, so it would be no test; "
            "use train.init=scratch, or leave out folds"
        )
    return splits


def folds_to_test(asked: Sequence[int] | None, splits: Mapping[int, Split], needed: bool) -> list[int]:
    if not splits and (asked or needed):
        raise InputError("no clip can be held out for a test, so there are no folds; only a final model can be trained")
    return choose_folds(asked, list(splits))
