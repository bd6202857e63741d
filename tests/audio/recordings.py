"""Builders of recordings in many formats."""

import io
from pathlib import Path

import av
import numpy as np
import soundfile

from audiograph.audio.reading import Source, read_original

RATE = 16000


def sweep(seconds, rate=RATE, low=200):
    """No two moments sound alike, so a sample from the wrong time shows."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (low + 1000 * time / seconds) * time)).astype(np.float32)


def written(samples, format="WAV", subtype=None, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format, **options)
    return file.getvalue()


def encoded(samples, format, codec, rate=RATE, options=None, title=None, gap_at=None):
    file, channels = io.BytesIO(), np.ascontiguousarray(np.atleast_2d(samples.T))
    layout = "mono" if len(channels) == 1 else "stereo"
    with av.open(file, "w", format=format, options=options or {}) as container:
        if title:
            container.metadata["title"] = title
        stream = container.add_stream(codec, rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        for packet in stream.encode(frame) + stream.encode(None):
            if not (gap_at and gap_at <= packet.pts * packet.time_base < gap_at + 1):
                container.mux(packet)
    return file.getvalue()


def saved(data, name="recording.wav"):
    Path(name).write_bytes(data)
    return Path(name)


def read(audio, **stretch):
    return read_original(Source(audio, **stretch)).samples[:, 0]


def with_size(wav, size):
    field = wav.index(b"data") + 4
    return wav[:field] + size.to_bytes(4, "little") + wav[field + 4 :]
