"""CPU time to read a 5 s clip, and 5 s from deep within a 10-hour file, in each common format."""

import tempfile
import time
from itertools import cycle
from pathlib import Path

import av
import numpy as np
import soundfile

from audiograph.audio.reading import Source, read_blocks

RATE, LONG_SECONDS = 44100, 36_000
STARTS = (34_000, 20_000, 35_000, 9_000)


def write_clip(path):
    samples = (0.3 * np.sin(np.arange(5 * RATE) ** 1.2 / 100)).astype(np.float32)
    if path.suffix != ".m4a":
        return soundfile.write(path, samples, RATE)
    with av.open(path, "w") as container:
        stream = container.add_stream("aac", rate=RATE, layout="mono", bit_rate=32000)
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate = RATE
        container.mux(stream.encode(frame) + stream.encode(None))


def write_long(clip, path):
    """The clip's packets over and over; a WAV is lengthened with zeros instead."""
    if path.suffix == ".wav":
        with path.open("wb") as file:
            file.write(clip.read_bytes()[:40] + (2 * RATE * LONG_SECONDS).to_bytes(4, "little"))
            file.truncate(44 + 2 * RATE * LONG_SECONDS)
        return
    with av.open(clip) as source, av.open(path, "w") as container:
        stream, time_base = container.add_stream_from_template(source.streams[0]), source.streams[0].time_base
        packets = [(bytes(packet), packet.duration) for packet in source.demux()][4:-4]
        position, end = 0, int(LONG_SECONDS / time_base)
        for data, duration in cycle(packets):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.duration = stream, time_base, duration
            packet.pts = packet.dts = position
            container.mux_one(packet)
            if (position := position + duration) >= end:
                break


def milliseconds(source):
    started = time.process_time()
    list(read_blocks(source, 16000))
    return 1000 * (time.process_time() - started)


if __name__ == "__main__":
    print("format  clip  first stretch  later stretches, at most")
    for suffix in (".wav", ".ogg", ".m4a", ".mp3"):
        with tempfile.TemporaryDirectory() as folder:
            clip, long = Path(folder, "clip" + suffix), Path(folder, "long" + suffix)
            write_clip(clip)
            write_long(clip, long)
            each = np.median([milliseconds(Source(clip)) for _ in range(50)])
            first, *later = (milliseconds(Source(long, start=start, end=start + 5)) for start in STARTS)
            print(f"{suffix:6} {each:5.1f} {first:14.0f} {max(later):16.0f}")
