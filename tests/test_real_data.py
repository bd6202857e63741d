"""The shipped model and the graph layers on real audio. Accuracy is not tested here: the model saw these clips."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import REPOSITORY, hiss, untrained, write_audio
from sklearn.cluster import SpectralClustering

import audiograph
from audiograph.ablation.probes import waveforms
from audiograph.datasets.esc50 import list_esc50
from audiograph.datasets.tu import read_tu
from audiograph.graph.partition import spectral_partition
from audiograph.models.onnx_export import export_onnx
from audiograph.models.spec import SHIPPED, checkpoint_path


@pytest.fixture(scope="module")
def clips(real_data):
    return list_esc50(real_data / "esc50-16k").clips


@pytest.fixture(scope="module")
def shipped():
    return audiograph.load(device="cpu")


def test_the_shipped_files_are_small_and_belong_together(shipped):
    assert sum(path.stat().st_size for path in (REPOSITORY / "checkpoints").iterdir()) < 16e6
    assert shipped.engine.name == "onnxruntime" and len(shipped.classes) == 52


@pytest.fixture
def samples(clips):
    samples = np.stack([soundfile.read(clip.source.audio, dtype="float32")[0][:80000] for clip in clips[::25]])
    samples[0] = 0
    return samples


def torch_scores(samples, name):
    plain = audiograph.load(shutil.copy(checkpoint_path(Path(name)), "plain.safetensors"), "cpu")
    assert plain.engine.name == "torch"
    return plain.engine.score(samples)[0]


@pytest.mark.parametrize("name", SHIPPED)
def test_an_export_scores_real_clips_like_torch(samples, name):
    export_onnx(checkpoint_path(Path(name)), Path("m.onnx"))
    np.testing.assert_allclose(
        audiograph.load("m.onnx").engine.score(samples)[0], torch_scores(samples, name), atol=1e-3
    )


def test_the_quantised_export_is_close_to_torch_and_ignores_the_batch(samples, shipped):
    scores, expected = shipped.engine.score(samples)[0], torch_scores(samples, "everyday")
    assert np.abs(scores - expected).max(1).mean() < 0.01 and np.mean(scores.argmax(1) == expected.argmax(1)) >= 0.98
    np.testing.assert_array_equal(scores, np.concatenate([shipped.engine.score(one[None])[0] for one in samples]))


@pytest.mark.parametrize("options", [{"rate": 44100}, {"rate": 8000}, {"subtype": "PCM_U8"}, {"format": "MP3"}])
def test_lossy_copies_mostly_keep_their_label(clips, shipped, options):
    chosen = [clip.source.audio for clip in clips[::50]]
    copies = [write_audio(f"{path.stem}.wav", soundfile.read(path)[0].clip(-1, 1), **options) for path in chosen]
    labels = [[rows[0].label for _, rows in shipped.predict_many(paths)] for paths in (chosen, copies)]
    assert np.mean(np.equal(*labels)) >= 0.85


def test_an_hour_of_faint_hiss_with_one_siren(clips, shipped):
    siren = soundfile.read(next(clip for clip in clips if "1-54084-A" in clip.name).source.audio)[0]
    recording = hiss(3600, 0.001)
    recording[1234 * 16000 :][: len(siren)] += siren
    [event] = shipped.predict(recording, 16000, mode="events")
    assert (event.label, event.start, event.end) == (
        "siren",
        pytest.approx(1234, abs=0.5),
        pytest.approx(1239, abs=0.5),
    )


def test_field_recordings(real_data, shipped):
    labels = [rows[0].label for _, rows in shipped.predict_many(real_data / "field")]
    assert labels[0] == "chirping_birds" and labels[1] in ("rain", "thunderstorm")


def test_steady_rain_is_labelled_throughout(real_data, shipped):
    labels = [row.label for row in shipped.predict(real_data / "field" / "rain.ogg", mode="windows")]
    assert np.isin(labels, ["rain", "thunderstorm"]).mean() >= 0.9


@pytest.mark.parametrize("mode", ["clips", "events"])
def test_hum_hiss_and_stray_bits_get_no_label(shipped, mode):
    seconds = np.arange(160_000) / 16000
    hum = sum(np.sin(2 * np.pi * 50 * harmonic * seconds) / 10 / harmonic for harmonic in (1, 2, 3, 5))
    bits = np.zeros(len(seconds), np.int16)
    bits[::7001], bits[::11003] = 1, -1
    for samples in (hum, hum + hiss(10, 0.001), hiss(10, 0.1), bits):
        assert not any(row.label for row in shipped.predict(samples, 16000, mode=mode))


def test_sounds_close_together_are_separate_events(clips, shipped):
    def loudest_second(name):
        samples = soundfile.read(next(clip.source.audio for clip in clips if name in clip.name))[0]
        return samples[max(np.abs(samples).argmax() - 3200, 0) :][:16000]

    recording, starts = hiss(50, 0.0005), [2 + 2.5 * index for index in range(16)] + [41.5]
    for start, sound in zip(starts, [loudest_second("1-100032-A-0")] * 16 + [loudest_second("-39.")], strict=True):
        recording[round(start * 16000) :][: len(sound)] += sound
    events = shipped.predict(recording, 16000, mode="events")
    assert [event.label for event in events] == ["dog"] * 16 + ["glass_breaking"]
    assert [event.start for event in events] == pytest.approx(starts, abs=0.5)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("pool_size", [4, 10])
def test_normalised_cuts_are_as_good_as_scikit_learns(clips, pool_size):
    def cut(adj, members):
        volume = adj.sum(1) @ members
        return (1 - (members.T @ adj @ members).diag() / volume).sum()  # NaN if a cluster is empty

    model = untrained("esc50_frames")
    _, adj, mask = model.connect(model.nodes(model.frontend(waveforms(model, clips[::50]))))
    clusters = adj.shape[1] // pool_size
    reference = SpectralClustering(clusters, affinity="precomputed", random_state=0)
    theirs = [torch.eye(clusters)[reference.fit_predict(graph.numpy())] for graph in adj]
    ours = spectral_partition(adj, mask, pool_size).float()
    assert sum(map(cut, adj, ours)) < 1.05 * sum(map(cut, adj, theirs))


def test_enzymes_is_read_whole(real_data):
    corpus = read_tu(real_data / "ENZYMES", 10)
    assert corpus.targets.sum(0).tolist() == [100] * 6
    assert np.concatenate(corpus.store.features).shape == (19580, 18)
