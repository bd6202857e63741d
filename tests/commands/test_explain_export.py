import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import REPOSITORY, call, demo_waveforms, hiss, refusal, untrained, write_audio
from onnx import numpy_helper

import audiograph
from audiograph.audio.factored_spectrogram import FactoredSpectrogram
from audiograph.audio.sampling import sample_windows
from audiograph.audio.spectrogram import MelSpectrogram
from audiograph.config.recipe import AudioSettings
from audiograph.datasets.demo import synthesise
from audiograph.inference import groups
from audiograph.inference.explanation import explain
from audiograph.models import quantisation
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.models.quantisation import quantised
from audiograph.reports.explanation_page import describe_level, save


@pytest.fixture
def recording():
    return write_audio("<b>x.wav", np.concatenate([hiss(20), synthesise("siren", 99), hiss(9)]))


def saved(**keys):
    model = untrained(**keys)
    save_checkpoint(model, model.recipe, Path("m.safetensors"))
    return "checkpoint=m.safetensors"


def test_groups_cover_the_clip_and_silencing_the_sound_costs_most(checkpoint, recording):
    explanation = explain(audiograph.load(checkpoint), recording)
    assert (explanation.window.start, explanation.prediction.label) == (20, "siren")
    found = explanation.levels[0].groups
    assert sorted(np.concatenate([group.nodes for group in found])) == list(range(20))
    loudness = explanation.window.samples.reshape(20, -1).var(1)
    assert loudness[max(found, key=lambda group: group.drop).nodes].mean() >= loudness.mean()
    assert explain(audiograph.load(checkpoint), recording, start=3.5, end=4.5).window[:2] == (3.5, 4.5)


@pytest.mark.parametrize("kind", ["checkpoint", "detector"])
def test_classes_along_time_are_those_of_predict(kind, request):
    model = audiograph.load(request.getfixturevalue(kind))
    samples = np.concatenate([hiss(7), synthesise("siren", 99), synthesise("hum", 99), hiss(6)])
    explanation, moments = explain(model, samples, 16000, start=8.5), model.moments(samples, 16000)
    inside = (moments.times > 8.49) & (moments.times < 10.49)
    assert explanation.courses
    for course in explanation.courses:
        np.testing.assert_allclose(course.scores, moments.scores[inside, model.classes.index(course.label)], atol=1e-4)
    events = [row for row in model.predict(samples, 16000, mode="events") if row.end > 8.51 and row.start < 10.49]
    assert [row.label for row in explanation.events] == [row.label for row in events]
    assert kind == "detector" or events


def test_each_group_has_its_own_label_and_the_model_is_loaded_once(checkpoint, monkeypatch):
    model = audiograph.load(checkpoint)
    samples = np.concatenate([hiss(4), synthesise("siren", 1)[8000:24000], synthesise("hum", 1)[8000:24000]])
    explained = explain(model, samples, 16000, start=4).levels[0].groups
    monkeypatch.delattr(groups, "load_audio_checkpoint")
    found = groups.window_groups(model, samples, 16000, start=4)
    assert [(each.label, each.stretches.tolist()) for each in found] == [
        (each.label, each.stretches.tolist()) for each in explained
    ]
    assert "siren" in {each.label for each in found if 4 <= each.stretches.mean() < 5}
    assert "hum" in {each.label for each in found if each.stretches.mean() > 5}


def test_a_detectors_group_takes_the_class_that_is_sustained_in_it(detector):
    model, moments = audiograph.load(detector), np.zeros((10, 5))
    model.rule.event_thresholds = np.full(5, 0.6)
    moments[0, 0], moments[:, 1] = 1, 0.55  # a spike, and a class that never reaches its threshold
    assert groups.label_of_moments(model, moments)[0] == ""
    moments[:5, 2] = 0.8
    assert groups.label_of_moments(model, moments) == ("hum", pytest.approx(0.4))


def test_negative_contributions_point_left_of_zero():
    drops = [groups.Group(np.arange(1), np.array([[0, 1]]), "", 0, drop) for drop in (0.3, -0.1)]
    level = describe_level(groups.Grouping(drops, np.zeros((2, 2)), 1), 0)
    bars = [edge for bar in level["groups"] for edge in (bar["left"], bar["left"] + bar["width"])]
    assert (level["zero"], bars) == (pytest.approx(0.25), pytest.approx([0.25, 1, 0, 0.25]))


def test_no_explanation_replaces_an_input(checkpoint, recording):
    before = recording.rename("a.png").read_bytes()
    assert "never replaced" in refusal(
        "explain", "input=a.png", f"checkpoint={checkpoint}", "out=a.png", "overwrite=true"
    )
    with pytest.raises(audiograph.InputError, match="never replaced"):
        save(explain(audiograph.load(checkpoint), "a.png"), "a.png", overwrite=True)
    assert Path("a.png").read_bytes() == before


@pytest.mark.parametrize(("pool", "levels"), [("diffpool", 2), ("eigenpool", 2), ("none", 0)])
def test_the_page_is_self_contained_and_names_stay_text(recording, pool, levels):
    arguments = [f"input={recording}", saved(model__pool=pool, model__levels=2)]
    page = call("explain", *arguments).out
    assert page.count("grouped, level") == levels and "<b>x" not in page and "data:audio/wav" in page
    assert set(re.findall(r'(?:src|srcset|href)="(\w+)', page)) == {"data"}
    call("explain", *arguments, "out=a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "no samples after 99 s" in refusal("explain", *arguments, "start=99")


@pytest.mark.parametrize(("fft", "hop"), [(512, 200), (400, 160), (225, 225), (101, 33)])
def test_the_factored_spectrogram_equals_the_plain_one(fft, hop):
    plain, waveforms = (MelSpectrogram(AudioSettings(fft=fft, hop=hop, mels=20, high_hz=8000)), demo_waveforms())
    torch.testing.assert_close(FactoredSpectrogram(plain)(waveforms), plain(waveforms), rtol=1e-3, atol=1e-7)


def test_an_export_scores_like_torch_and_serves_only_its_own_checkpoint(checkpoint, demo_run):
    pytest.importorskip("onnxscript")
    shutil.copy(checkpoint, "m.safetensors")
    assert call("export", "checkpoint=m.safetensors", "out=m.onnx").status == 0
    session, model = onnxruntime.InferenceSession("m.onnx"), load_checkpoint(checkpoint)
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["classes"]), metadata["sample_rate"]) == (list(model.spec.classes), "16000")
    for waveforms in (demo_waveforms(), demo_waveforms()[:1]):
        [scores] = session.run(["scores"], {"waveform": waveforms.numpy()})
        np.testing.assert_allclose(scores, model.score_waveform(waveforms).scores.detach(), atol=1e-4)
    assert str(REPOSITORY).encode() not in Path("m.onnx").read_bytes()
    assert audiograph.load("m.safetensors", "cpu").engine.name == "onnxruntime"
    shutil.copy(demo_run / "fold1/model.safetensors", "m.safetensors")
    assert audiograph.load("m.safetensors", "cpu").engine.name == "torch"


def test_eigenpooling_that_needs_an_eigensolver_is_refused():
    assert "no eigendecomposition" in refusal("export", saved(model__pool="eigenpool", model__modes=2), "out=a.onnx")
    assert not Path("a.onnx").exists()


def test_a_quantised_export_agrees_with_torch_and_ignores_the_batch(checkpoint, demo):
    result = call("export", f"checkpoint={checkpoint}", "out=m.onnx", f"quantise={demo}")
    assert (result.status, result.err.strip()) == (0, "written to m.onnx")
    weights = [part for part in onnx.load("m.onnx").graph.initializer if len(part.dims) == 4]
    integers = [numpy_helper.to_array(part) for part in weights if part.data_type == onnx.TensorProto.INT8]
    assert len(integers) == 2 and max(np.abs(part).max() for part in integers) <= 64  # more overflows without VNNI
    engine, waveforms = audiograph.load("m.onnx").engine, demo_waveforms()
    [scores] = engine.score(waveforms.numpy(), ["scores"])
    np.testing.assert_allclose(scores, load_checkpoint(checkpoint).score_waveform(waveforms).scores.detach(), atol=0.03)
    np.testing.assert_array_equal(engine.score(waveforms[:1].numpy(), ["scores"])[0], scores[:1])


def test_a_model_that_8_bits_would_spoil_is_not_exported(checkpoint, demo, monkeypatch):
    def with_coarse_steps(proto, waveforms):
        proto = quantised(proto, waveforms)
        for weight in proto.graph.initializer:
            if weight.name.endswith("_scale") and not weight.dims:
                weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 200, weight.name))
        return proto

    monkeypatch.setattr(quantisation, "quantised", with_coarse_steps)
    assert "without quantise" in refusal("export", f"checkpoint={checkpoint}", "out=m.onnx", f"quantise={demo}")
    assert not Path("m.onnx").exists()


def test_a_model_without_large_layers_is_not_quantised():
    graph = onnx.helper.make_graph([onnx.helper.make_node("Log", ["waveform"], ["scores"])], "small", [], [])
    with pytest.raises(audiograph.InputError, match="no layer large enough"):
        quantised(onnx.helper.make_model(graph), np.zeros((16, 100), np.float32))


def test_quantising_needs_enough_sound():
    write_audio("card/silent.wav", np.zeros(16000 * 100))
    write_audio("card/short.wav", hiss(12))
    Path("card/broken.wav").write_text("no audio")
    assert "gives 3 windows of 5 s with sound, and 16" in refusal("export", "out=m.onnx", "quantise=card")
    assert "not a folder" in refusal("export", "out=m.onnx", "quantise=elsewhere")


def test_the_calibration_sample_spans_a_long_recording():
    write_audio("card/long.wav", np.linspace(0, 0.9, 16000 * 300), subtype="FLOAT")
    windows = sample_windows(Path("card"), AudioSettings(window=0.1))
    assert windows.shape == (256, 1600)
    np.testing.assert_allclose(windows[:, 0], np.linspace(0, 0.9, 256), atol=1e-3)
