"""Figures about clips, against cases worked by hand, and calibration."""

import json

import numpy as np
import pytest

from audiograph.config.recipe import ModelSettings, Recipe
from audiograph.evaluation import metrics
from audiograph.evaluation.heldout import HeldOut, calibrate, fit_temperature
from audiograph.evaluation.scenes import HeldOutScenes, detection_figures
from audiograph.inference.decision import DecisionRule
from audiograph.models.spec import ModelSpec, read_spec

CLASSES = ("cat", "dog", "owl")
NAMES = ["sure", "wrong", "unheard", "right", "very wrong"]
SCORES = [[0.9, 0.1, 0], [0.3, 0.7, 0], [0.2, 0.1, 0], [0.1, 0.8, 0], [0, 0.05, 0.95]]
TRUTH = [0, 0, 0, 1, 1]


def spec_of(classes=CLASSES, detect=False, **learned):
    return ModelSpec.from_recipe(Recipe(model=ModelSettings(detect=detect)), classes=classes, **learned)


def decided(scores=SCORES, truth=TRUTH, **spec):
    """`truth` is a column, or a row of flags, for each clip."""
    targets = np.eye(3, dtype=bool)[truth] if np.ndim(truth) == 1 else np.array(truth, bool)
    return metrics.decide(DecisionRule(spec_of(**spec)), np.array(scores), targets)


def test_the_summary():
    figures = metrics.summary(decided(), CLASSES)
    assert (figures["accuracy"], figures["clips"]) == (0.4, 5)
    assert figures["balanced_accuracy"] == pytest.approx((1 / 3 + 1 / 2) / 2)  # no clip is an owl
    assert figures["mean_average_precision"] == pytest.approx((1 + (1 + 2 / 5) / 2) / 2)
    assert figures["classes"]["cat"] == pytest.approx({"precision": 1, "recall": 1 / 3, "f1": 0.5, "clips": 3})


def test_confusion_has_a_column_for_nothing_heard():
    assert metrics.confusion(decided()).tolist() == [[1, 1, 0, 1], [0, 1, 1, 0], [0, 0, 0, 0]]


def test_mistakes_are_listed_by_their_confidence():
    mistakes = metrics.worst_mistakes(decided(), NAMES, CLASSES)
    assert [(row["file"], row["label"], row["confidence"], row["true_label"]) for row in mistakes] == [
        ("very wrong", "owl", 0.95, "dog"),
        ("wrong", "dog", 0.7, "cat"),
        ("unheard", "", 0.2, "cat"),
    ]


def test_hearing_nothing_is_right_for_background_and_for_negatives():
    quiet = [[0.1, 0.1, 0.1]] * 2
    assert decided(quiet, [2, 0], classes=("cat", "dog", "background")).correct.tolist() == [True, False]
    assert decided([quiet[0], SCORES[0]], [[0, 0, 0]] * 2).correct.tolist() == [True, False]


def test_of_several_labels_all_must_be_right():
    decisions = decided([[0.9, 0.8, 0.1]] * 3, [[1, 1, 0], [1, 0, 0], [1, 1, 1]], multi_label=True)
    assert decisions.correct.tolist() == [True, False, False]


def test_folds_get_a_sample_deviation_if_there_are_several():
    assert metrics.over_folds([0.6, 0.7, 0.8]) == pytest.approx({"accuracy": 0.7, "accuracy_sd": 0.1})
    assert metrics.over_folds([0.6])["accuracy_sd"] is None


def test_calibration_errors_cancel_within_a_bin_but_not_between_bins():
    assert metrics.calibration_error(decided([[0.75, 0, 0]] * 4, [0, 0, 0, 1])) == pytest.approx(0)
    decisions = decided([[1, 0, 0]] * 2 + [[0.5, 0, 0]] * 3, [0, 1, 0, 0, 0])
    assert metrics.calibration_error(decisions) == pytest.approx(0.4 * 0.5 + 0.6 * 0.5)


def test_a_held_out_clip_is_judged_on_its_audible_windows():
    logits = np.array([[9, 0, 0], [0, 5, 0], [-9, -9, -9], [0, 0, 5]], np.float32)
    held = HeldOut(logits, np.array([1, 1, 3, 3]), np.array([False, True, True, True]))
    assert held.decisions(spec_of(), np.eye(3, dtype=bool)[[0, 1, 0, 2]]).correct.tolist() == [True, True]


def overconfident(*factors, independent=False, clips=1000):
    """Folds whose logits are the true ones times a factor each, and the targets drawn from the true ones."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (len(factors) * clips, 3)).astype(np.float32)
    if independent:
        targets = logits > rng.logistic(size=logits.shape)
    else:
        noisy = np.pad(logits, ((0, 0), (0, 1))) + rng.gumbel(size=(len(logits), 4))
        targets = (noisy == noisy.max(1, keepdims=True))[:, :3]
    owners = np.arange(len(logits)).reshape(len(factors), clips)
    folds = [HeldOut(logits[own] * k, own, np.ones(clips, bool)) for own, k in zip(owners, factors, strict=True)]
    return folds, targets


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("factor", [0.5, 2.5])
def test_the_temperature_undoes_a_known_scale(factor, independent):
    folds, targets = overconfident(factor, 100, independent=independent)
    silent = folds[1]._replace(audible=~folds[1].audible)
    assert fit_temperature([folds[0], silent], targets, independent) == pytest.approx(factor, rel=0.12)


def test_a_few_easy_clips_do_not_teach_certainty():
    easy = HeldOut(8 * np.eye(3, dtype=np.float32), np.arange(3), np.ones(3, bool))
    assert fit_temperature([easy], np.eye(3, dtype=bool), False) > 1


def test_each_fold_is_scaled_by_the_temperature_of_the_others():
    def calibrated(*factors):
        folds, targets = overconfident(*factors, clips=300)
        return calibrate(dict(enumerate(folds, 1)), spec_of(), targets)

    alike, opposed = calibrated(3, 3), calibrated(3, 0.4)
    assert alike["temperature"] == pytest.approx(3, rel=0.15) and alike["error_after"] < alike["error_before"] / 2
    assert opposed["error_after"] > 0.25
    assert calibrated(3)["error_after"] is None


def test_the_final_model_carries_the_temperature_of_its_run(demo_run, checkpoint):
    calibration = json.loads((demo_run / "metrics.json").read_text())["calibration"]
    assert read_spec(checkpoint).temperature == calibration["temperature"] != 1


def doubtful_scenes(true, false):
    """Each scene has an event that scores `true`, an alarm that scores `false`, and one where nothing is known."""
    scores, marks = np.zeros((2, 4, 50, 3))
    scores[:, 5:10, 0], scores[:, 20:25, 0], scores[:, 40:45, 0] = true, false, 1
    marks[:, 5:10, 0], marks[:, 35:, 0] = 1, -1
    return HeldOutScenes(scores, marks.astype(np.int8), np.array([0.1]))


def test_event_thresholds_come_from_the_other_folds_and_unknown_moments_do_not_count():
    def figures(*folds):
        return detection_figures(dict(enumerate(folds, 1)), spec_of(detect=True), choose=True)

    low, high = doubtful_scenes(0.52, 0.41), doubtful_scenes(0.82, 0.61)
    alike = figures(high, high)
    assert (alike["f1"], alike["moment_average_precision"]) == (1, 1)
    assert 0.75 < alike["thresholds"]["cat"] < 0.82  # of equally good ones, the highest
    assert [fold["f1"] for fold in figures(low, high)["folds"].values()] == pytest.approx([0, 2 / 3])


def test_a_threshold_gives_up_a_faint_event_to_avoid_a_false_alarm():
    scenes = doubtful_scenes(0.82, 0.52)
    scenes.scores[:, 32:35, 0], scenes.marks[:, 32:35, 0] = 0.42, 1
    assert detection_figures({1: scenes}, spec_of(detect=True), choose=True)["thresholds"]["cat"] > 0.52
