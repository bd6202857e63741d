import librosa
import pytest
import torch
from helpers import demo_waveforms
from torch.testing import assert_close

from audiograph.audio.spectrogram import MelSpectrogram, audible_frames, log_level
from audiograph.config.recipe import AudioSettings

AUDIO = AudioSettings(window=2, low_hz=40)
FIRST_INNER_SAMPLE = AUDIO.hop - (AUDIO.fft - AUDIO.hop) // 2  # where frame 1 begins


def assert_same_frames(theirs, waveform):
    ours = MelSpectrogram(AUDIO)(waveform[None])[0]
    assert ours.shape == (160, 64)
    assert_close(ours[1:-1], theirs.T[:158], rtol=1e-3, atol=1e-6)


def test_agrees_with_librosa():
    waveform = demo_waveforms()[0]
    theirs = librosa.feature.melspectrogram(
        y=waveform[FIRST_INNER_SAMPLE:].numpy(),
        sr=16000,
        n_fft=512,
        hop_length=200,
        n_mels=64,
        fmin=40,
        fmax=7600,
        center=False,
    )
    assert_same_frames(torch.from_numpy(theirs), waveform)


def test_agrees_with_torchaudio():
    try:
        import torchaudio
    except (ImportError, OSError):
        pytest.skip("torchaudio does not load beside this build of torch")
    waveform = demo_waveforms()[0]
    transform = torchaudio.transforms.MelSpectrogram(
        16000, 512, hop_length=200, n_mels=64, f_min=40, f_max=7600, center=False, norm="slaney", mel_scale="slaney"
    )
    assert_same_frames(transform(waveform[FIRST_INNER_SAMPLE:]), waveform)


def test_rolling_the_waveform_by_hops_rolls_the_frames():
    spectrogram, waveforms = MelSpectrogram(AUDIO), demo_waveforms()
    assert_close(spectrogram(waveforms.roll(7 * AUDIO.hop, 1)), spectrogram(waveforms).roll(7, 1))


def test_level_does_not_matter_and_silence_is_recognised():
    power = MelSpectrogram(AUDIO)(demo_waveforms())
    assert_close(log_level(power / 1e4, 70), log_level(power, 70))
    audible = audible_frames(power.amax(2), 70)
    assert audible[0].all() and audible[2, :78].all() and not audible[2, 82:-1].any() and not audible[3].any()
