"""From logits to scores, and from the scores of windows to a label."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import demo_waveforms, untrained

import audiograph
from audiograph.audio.reading import Source
from audiograph.config.recipe import ModelSettings, Recipe
from audiograph.inference.decision import DecisionRule, DecodeOptions, ScoredWindow
from audiograph.models.checkpoint import save_checkpoint
from audiograph.models.classifier import Output, to_scores, window_logits
from audiograph.models.spec import ModelSpec
from audiograph.runtime.errors import InputError

ANIMALS, WITH_BACKGROUND = ("cat", "dog", "wood_owl"), ("cat", "dog", "Background")


def spec_of(classes=ANIMALS, detect=False, **learned):
    return ModelSpec.from_recipe(Recipe(model=ModelSettings(detect=detect)), classes=classes, **learned)


WINDOW_MODEL, DETECTOR = spec_of(), spec_of(detect=True, clip_threshold=0.5)
MULTI_LABEL = spec_of(multi_label=True)


def clip(spec, *windows, **options):
    """The row of a clip whose windows have these scores, which are their embeddings too."""
    rule = DecisionRule(spec, DecodeOptions(**options))
    scored = (ScoredWindow(1 + at, 2 + at, *np.array([scores] * 2, float)) for at, scores in enumerate(windows))
    return rule.predict(rule.merge(scored))


@pytest.mark.parametrize(
    ("spec", "scores", "label"),
    [
        (WINDOW_MODEL, [0.2, 0.3, 0.1], "dog"),  # some class is more likely than none
        (WINDOW_MODEL, [0.1, 0.3, 0.05], ""),
        (WINDOW_MODEL, [0.4, 0.4, 0], "cat"),
        (DETECTOR, [0.4, 0.45, 0.4], ""),
        (DETECTOR, [0.6, 0.9, 0], "dog"),
        (DETECTOR, [0.5, 0, 0], "cat"),
        (spec_of(detect=True, clip_threshold=0.2), [0.3, 0, 0], "cat"),
        (MULTI_LABEL, [0.6, 0.9, 0.4], "dog;cat"),
        (MULTI_LABEL, [0.4, 0.4, 0.4], ""),
    ],
)
def test_the_label_of_one_window(spec, scores, label):
    row = clip(spec, scores)
    assert (row.label, row.confidence) == (label, pytest.approx(max(scores)))


@pytest.mark.parametrize("spec", [WINDOW_MODEL, DETECTOR, MULTI_LABEL])
def test_silence_has_no_label_even_at_a_threshold_of_zero(spec):
    row = clip(spec, [0, 0, 0], [0, 0, 0], threshold=0, embeddings=True)
    assert (row.label, row.confidence, row.top, row.embedding.tolist()) == ("", 0, (), [0, 0, 0])


def test_thresholds_by_class_replace_the_models_own():
    spec = spec_of(detect=True, clip_threshold=0.5, event_thresholds=(0.3, 0.4, 0.6))
    for threshold, clips, events in [
        (None, [0.5, 0.5, 0.5], [0.3, 0.4, 0.6]),
        (0.7, [0.7] * 3, [0.7] * 3),
        ("Wood Owl:0.9", [0.5, 0.5, 0.9], [0.3, 0.4, 0.9]),
        ("dog:0.8, 0.2", [0.2, 0.8, 0.2], [0.2, 0.8, 0.2]),
        ({"cat": 0}, [0, 0.5, 0.5], [0, 0.4, 0.6]),
    ]:
        rule = DecisionRule(spec, DecodeOptions(threshold=threshold))
        assert (rule.clip_thresholds.tolist(), rule.event_thresholds.tolist()) == (clips, events)


def test_a_class_below_its_threshold_gives_way_only_where_scores_are_independent():
    row = clip(DETECTOR, [0.6, 0.8, 0], threshold="dog:0.9", top_k=2)
    assert (row.label, row.confidence) == ("cat", pytest.approx(0.6)) and [*dict(row.top)] == ["cat", "dog"]
    assert clip(WINDOW_MODEL, [0.3, 0.6, 0], threshold="dog:0.9").label == ""


@pytest.mark.parametrize("options", [{"classes": "dgo"}, {"threshold": "dgo:0.5"}])
def test_an_unknown_class_is_named(options):
    with pytest.raises(InputError, match=r"no class called dgo.*dog"):
        clip(DETECTOR, [1, 0, 0], **options)


@pytest.mark.parametrize("spec", [WINDOW_MODEL, DETECTOR, MULTI_LABEL])
def test_classes_finds_its_class_among_others_and_lists_no_other(spec):
    row = clip(spec, *[[0.95, 0.01, 0]] * 9, [0.1, 0.8, 0], classes="DOG", top_k=3)
    assert (row.label, row.top) == ("dog", (("dog", pytest.approx(0.8)),))
    assert clip(spec, [0.95, 0.01, 0], classes="dog").label == ""
    assert [*dict(clip(spec, [0.1, 0.8, 0], classes="dog,wood_owl", top_k=3).top)] == ["dog", "wood_owl"]


def test_classes_only_filters_a_window_models_labels():
    scores = [0.3, 0.45, 0.25]
    assert [clip(WINDOW_MODEL, scores, classes=names).label for names in ("dog", "cat,wood_owl")] == ["dog", ""]


@pytest.mark.parametrize("spec", [WINDOW_MODEL, DETECTOR, MULTI_LABEL])
@pytest.mark.parametrize("threshold", [None, 0])
def test_an_hour_of_nothing_does_not_drown_one_event(spec, threshold):
    row = clip(spec, *[[0.1, 0, 0]] * 20, [0, 0.9, 0], *[[0.1, 0, 0]] * 20, threshold=threshold, embeddings=True)
    assert row[:4] == (1, 42, "dog", pytest.approx(0.9)) and row.embedding == pytest.approx([0, 0.9, 0])


@pytest.mark.parametrize("detect", [False, True])
def test_one_sure_event_outranks_background_but_a_few_doubtful_windows_do_not(detect):
    spec, background = spec_of(WITH_BACKGROUND, detect, clip_threshold=0.5 * detect), [[0.02, 0.03, 0.9]] * 20
    assert clip(spec, *background, [0.05, 0.9, 0.05]).label == "dog"
    assert clip(spec, *background, *[[0.25, 0.4, 0.3]] * 3).label == "Background"
    assert clip(spec, *[[0.1, 0.1, 0.1]] * 20, background[0]).label == "Background"


def test_a_window_model_averages_its_windows_by_their_confidence():
    row = clip(WINDOW_MODEL, [0.9, 0.1, 0], [0.3, 0.6, 0], top_k=2, embeddings=True)
    assert dict(row.top) == pytest.approx({"cat": 0.66, "dog": 0.3})
    assert row.embedding == pytest.approx([0.66, 0.3, 0])


def test_a_detector_names_the_class_that_leads_for_longest_undiluted():
    row = clip(DETECTOR, [0, 0.99, 0], [0.7, 0, 0], [0, 0, 0.9], [0.7, 0, 0])
    assert (row.label, row.confidence, row.embedding) == ("cat", pytest.approx(0.7), None)


def test_several_labels_each_keep_their_best_window():
    row = clip(MULTI_LABEL, [0.7, 0, 0], [0.6, 0.9, 0], [0.6, 0, 0.2], top_k=3)
    assert (row.label, row.top) == ("dog;cat", (("dog", 0.9), ("cat", 0.7), ("wood_owl", 0.2)))


def test_background_is_no_label_beside_an_event():
    moments = torch.full((1, 20, 3), -6.0)
    moments[0, :10, 1] = moments[0, 10:, 2] = 6
    spec = spec_of(WITH_BACKGROUND, detect=True, multi_label=True)
    scores = to_scores(window_logits(Output(torch.zeros(1, 3), torch.zeros(1), [], (), moments), spec), True)
    assert clip(spec, scores[0].tolist()).label == "dog"


def detector_scores(logits, occurring, **learned):
    moments = torch.full((1, 20, 3), -8.0)
    moments[0, 5:12, occurring] = 8
    output = Output(torch.tensor([logits]), torch.zeros(1), [], (), moments)
    return to_scores(window_logits(output, spec_of(detect=True, **learned)), True)[0].tolist()


def test_a_detectors_score_needs_the_class_to_occur_and_prefers_the_one_that_dominates():
    assert max(detector_scores([-6.0, -6, -6], [])) < 0.1
    dominant, quiet, absent = detector_scores([8.0, 2, 2], [0, 1])
    assert dominant > 0.9 and dominant > quiet > absent
    assert detector_scores([8.0, 2, 2], [])[0] < dominant
    assert detector_scores([8.0, 2, 2], [], gated=False)[0] > 0.99
    assert min(detector_scores([8.0, 2, 2], [0, 1], multi_label=True)[:2]) > 0.9
    assert np.isfinite(detector_scores([1e4, -1e4, 0], [0, 1, 2])).all()


def test_shared_scores_leave_room_for_none_of_the_classes():
    logits = torch.tensor([[4.0, 9]]).log()
    assert to_scores(logits, False)[0].tolist() == pytest.approx([4 / 14, 9 / 14])
    assert to_scores(logits, False, temperature=2)[0].tolist() == pytest.approx([2 / 6, 3 / 6])
    assert to_scores(logits, True, temperature=2)[0].tolist() == pytest.approx([2 / 3, 3 / 4])


def eager(detect, **learned):
    """A loaded model that hears its first class in anything."""
    model = untrained(model__detect=detect)
    for layer in model.class_layers().values():
        layer.weight.data.zero_()
        layer.bias.data = torch.tensor([4.0, -4, -4])
    model.spec = model.spec.model_copy(update=learned)
    save_checkpoint(model, model.recipe, path := Path("model.safetensors"))
    return audiograph.load(path, device="cpu")


@pytest.mark.parametrize("detect", [False, True])
def test_a_checkpoints_temperature_softens_its_confidence(detect):
    siren = demo_waveforms()[0].numpy()
    usual, soft = (eager(detect, temperature=value).classify(siren, 16000).confidence for value in (1, 3))
    assert 0.5 < soft < usual - 0.1


@pytest.mark.parametrize("detect", [False, True])
def test_the_flicker_of_a_last_bit_gets_no_label_but_a_faint_sound_does(detect):
    model, flicker = eager(detect), np.random.default_rng(0).integers(-1, 2, 32000) / 2**15
    for samples in (flicker, flicker + 0.01):
        assert model.classify(samples, 16000).label == "" and model.predict(samples, 16000, mode="events") == []
    assert model.classify(8 * flicker, 16000).label == "a"


@pytest.mark.parametrize("detect", [False, True])
def test_events_obey_classes_and_thresholds_and_are_never_background(detect):
    def labels(model, **options):
        return [row.label for row in model.predict(demo_waveforms()[0].numpy(), 16000, mode="events", **options)]

    model = eager(detect)
    assert labels(model) == labels(model, classes=["a"]) == ["a"]
    assert labels(model, classes=["b"]) == labels(model, threshold={"a": 0.999}) == []
    assert labels(eager(detect, event_thresholds=(0.999, 0.5, 0.5))) == []
    assert labels(eager(detect, classes=("background", "b", "c"))) == []


def test_a_detectors_overlapping_windows_count_most_in_their_middles():
    model = eager(detect=True)
    [[window]] = map(list, model.windows([Source(demo_waveforms()[0].numpy(), 16000)], DecodeOptions(mode="events")))
    assert window.weights[len(window.moments) // 2] > 2 * window.weights[0] > 0


def test_a_detectors_label_carries_on_through_weak_windows_unless_a_threshold_is_given():
    spec = spec_of(WITH_BACKGROUND, detect=True).model_copy(update={"clip_threshold": 0.5})
    scores = [[0.3, 0, 0], [0.6, 0, 0], [0.3, 0, 0], [0.3, 0, 0], [0.1, 0, 0], [0.3, 0, 0], [0.6, 0, 0], [0.2, 0.3, 0]]
    windows = [ScoredWindow(0, 1, np.array(row), np.zeros(1)) for row in scores]

    def labelled(**options):
        return [bool(row.label) for row in DecisionRule(spec, DecodeOptions(**options)).predict_along(windows)]

    assert labelled() == [False, True, True, True, False, False, True, False]
    assert labelled(threshold=0.5) == [row[0] > 0.5 for row in scores]
