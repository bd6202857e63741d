"""Splitting items into folds. No split depends on the training seed, so runs can be paired."""

from collections.abc import Sequence

import numpy as np

from audiograph.datasets.corpus import Split
from audiograph.runtime.errors import InputError

NEVER_TESTED = 0  # made folds count from 1


def check_two_classes(classes: Sequence[str]) -> None:
    if len(classes) < 2:
        raise InputError(f"training needs at least two classes, and the data has only {', '.join(classes)}")


def check_class_sizes(counts: np.ndarray, classes: Sequence[str], least: int, unit: str) -> None:
    if small := [f"{name} ({count})" for name, count in zip(classes, counts, strict=True) if count < least]:
        more = f" and {len(small) - 10} more" if len(small) > 10 else ""
        raise InputError(f"too small to split, with fewer than {least} {unit}: class {', '.join(small[:10])}{more}")


def splits_of(fold_of: np.ndarray) -> dict[int, Split]:
    return {int(k): Split(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in np.unique(fold_of)}


def given_splits(fold_of: np.ndarray, targets: np.ndarray, classes: Sequence[str]) -> dict[int, Split]:
    splits = splits_of(fold_of)
    check_class_sizes(targets.sum(0), classes, 1, "usable clips")
    if len(splits) < 2:
        raise InputError(f"every clip is in fold {fold_of[0]}, which leaves nothing to train on")
    return splits


def grouped_splits(targets: np.ndarray, groups: Sequence[str], classes: Sequence[str], count: int) -> dict[int, Split]:
    """Stratified folds that keep each group whole.

    A group that holds all of some class is trained on in every split and never tested. If every group is
    such a one, there are no splits.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    members = np.zeros((group_of.max() + 1, len(classes) + 1), np.float32)
    np.add.at(members, group_of, np.column_stack([targets, ~targets.any(1)]))  # negatives are spread like a class
    recordings = (members > 0).sum(0)
    check_class_sizes(recordings[:-1], classes, 1, "usable clips")
    testable = ~members[:, recordings == 1].any(1)
    fold_of_group = np.full(len(members), NEVER_TESTED)
    if testable.any():
        fold_of_group[testable] = stratify(members[testable], count)
    return {fold: split for fold, split in splits_of(fold_of_group[group_of]).items() if fold != NEVER_TESTED}


def stratify(members: np.ndarray, count: int) -> np.ndarray:
    """The fold of each group, from its clips per class (groups, C).

    Iterative stratification (Sechidis et al. 2011), since scikit-learn's takes one label per item: groups
    with the rarest classes go first, each to the fold that holds least of those classes.
    """
    recordings = (members > 0).sum(0)
    rarity = np.where(members > 0, recordings, np.inf).min(1)
    shuffle = np.random.default_rng(0).random(len(members))
    held = np.zeros((min(count, recordings.max()), len(recordings)))
    fold_of_group = np.zeros(len(members), int)
    for group in np.lexsort((shuffle, -members.sum(1), rarity)):
        rarest = np.where(members[group] > 0, recordings, np.inf).argmin()
        fold = np.lexsort((held.sum(1), held @ members[group], held[:, rarest]))[0]
        held[fold] += members[group]
        fold_of_group[group] = fold + 1
    return fold_of_group


def random_splits(targets: np.ndarray, classes: Sequence[str], count: int) -> dict[int, Split]:
    """`count` stratified 80/10/10 splits, each seeded by its number."""
    check_two_classes(classes)
    check_class_sizes(targets.sum(0), classes, 3, "graphs")
    splits = {}
    for number in range(1, count + 1):
        rng = np.random.default_rng(number)
        parts = []
        for column in targets.T:
            shuffled = rng.permutation(np.flatnonzero(column))
            tenth = max(1, round(len(shuffled) / 10))
            parts.append((shuffled[2 * tenth :], shuffled[:tenth], shuffled[tenth : 2 * tenth]))
        splits[number] = Split(*(np.sort(np.concatenate(part)) for part in zip(*parts, strict=True)))
    return splits


def choose_folds(asked: Sequence[int] | None, available: Sequence[int]) -> list[int]:
    if missing := sorted(set(asked or ()) - set(available)):
        raise InputError(f"there is no fold {missing[0]}; the data has folds {', '.join(map(str, available))}")
    return sorted(set(asked or available))
