"""The speed baseline: MobileNetV3-Large at width 0.4 over a folder, close to EfficientAT's mn04.

One input channel, 128 mels at 32 kHz with a 10 ms hop, batches of 8, and random weights, which do for timing.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from torchaudio.transforms import MelSpectrogram
from torchvision.models import mobilenet_v3_large

RATE, BATCH = 32000, 8


def read(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, rate, RATE)


network = mobilenet_v3_large(width_mult=0.4, num_classes=50)
network.features[0][0] = torch.nn.Conv2d(1, network.features[0][0].out_channels, 3, 2, 1, bias=False)
network.eval()
spectrogram = MelSpectrogram(RATE, n_fft=1024, win_length=800, hop_length=320, n_mels=128)
files = sorted(Path(sys.argv[1]).rglob("*.wav"))
with torch.inference_mode():
    for first in range(0, len(files), BATCH):
        batch = files[first : first + BATCH]
        waveforms = torch.from_numpy(np.stack([read(path) for path in batch]))
        confidence, label = network((spectrogram(waveforms) + 1e-5).log()[:, None]).softmax(1).max(1)
        for row in zip(batch, label.tolist(), confidence.tolist(), strict=True):
            print(*row, sep=",")
