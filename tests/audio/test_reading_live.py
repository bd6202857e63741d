"""Pipes and iterators of chunks give the windows of a file, promptly and in flat memory."""

import io
import tracemalloc
from itertools import chain, pairwise, repeat

import numpy as np
import pytest
from recordings import RATE, encoded, read, saved, sweep, with_size, written

from audiograph.audio.reading import Source, read_blocks
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import AudioSettings
from audiograph.runtime.errors import AudioError

AUDIO = AudioSettings(window=1)
STEREO = (np.column_stack([sweep(2.7, 44100), sweep(2.7, 44100, 900)]) * 32768).astype(np.int16)
WAV = written(STEREO, rate=44100)


class Pipe:
    """Hands out what has arrived, and never more."""

    def __init__(self, pieces):
        self.pieces, self.delivered = iter(pieces), 0

    def read(self, count):
        piece = next(self.pieces, b"")
        assert len(piece) <= count
        self.delivered += len(piece)
        return piece


def cut(data, largest):
    ends = np.random.default_rng(0).integers(1, largest, len(data)).cumsum()
    ends = [0, 1, *(ends[ends < len(data) - 1] + 1), len(data)]
    return [data[start:end] for start, end in pairwise(ends)]


def assert_same_windows(source, file):
    found, expected = (list(read_windows(each, AUDIO, 0.4)) for each in (source, Source(saved(file))))
    assert [window[:2] for window in found] == [window[:2] for window in expected]
    assert np.array_equal([window.samples for window in found], [window.samples for window in expected])


@pytest.mark.parametrize("claim", [0, 1001, 2**31, 2**32 - 1, len(WAV) - 44])
@pytest.mark.parametrize("largest", [999, 60000])
def test_a_piped_wav_of_any_claimed_length(claim, largest):
    assert_same_windows(Source(Pipe(cut(with_size(WAV, claim), largest))), WAV)


@pytest.mark.parametrize(
    ("format", "codec"),
    [("flac", "flac"), ("adts", "aac"), ("mpegts", "mp2"), ("wav", "pcm_mulaw"), ("au", "pcm_s16be")],
)
def test_other_formats_from_a_pipe_arrive_promptly(format, codec):
    data = encoded(np.random.default_rng(0).uniform(-0.5, 0.5, 12 * RATE).astype(np.float32), format, codec)
    assert_same_windows(Source(Pipe(cut(data, 2000))), data)
    pipe, seconds = Pipe(cut(data, 500)), 0
    for block in read_blocks(Source(pipe), RATE):
        seconds += len(block) / RATE
        assert seconds < 5 or 12 * pipe.delivered / len(data) - seconds < 1.2


def test_a_piped_wav_is_never_waited_for():
    pipe, frames = Pipe(cut(with_size(WAV, 2**32 - 1), 3000)), 0
    for block in read_blocks(Source(pipe), 44100):
        frames += len(block)
        assert frames == (pipe.delivered - 44) // 4
    assert max(map(len, read_blocks(Source(io.BytesIO(WAV)), 44100))) == 44100 // 4


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "before any audio"), (b"text " * 99, "not audio"), (WAV[:44], "no samples")]
)
def test_a_pipe_without_audio(data, cause):
    with pytest.raises(AudioError, match=cause):
        read(io.BytesIO(data))


def test_a_piped_m4a_is_told_to_come_as_a_file():
    with pytest.raises(AudioError, match="must be given as files"):
        read(io.BytesIO(encoded(sweep(12), "ipod", "alac")))


@pytest.mark.parametrize("largest", [300, 90000])
def test_chunks_of_any_size(largest):
    assert_same_windows(Source(iter([STEREO[:0], *cut(STEREO, largest)]), 44100), WAV)


def test_chunks_with_their_channels_first_in_one_reused_buffer():
    samples = np.stack([sweep(2), sweep(2, low=900)])

    def chunks(buffer):
        for chunk in np.split(samples, 200, axis=1):
            buffer[:] = chunk
            yield buffer

    assert_same_windows(Source(chunks(np.empty((160, 2), np.float32).T), RATE), written(samples.T, subtype="FLOAT"))
    with pytest.raises(AudioError, match=r"shape \(5, 3\) after chunks of 2"):
        read([np.zeros((5, 2)), np.zeros((5, 3))], sample_rate=RATE)


@pytest.mark.parametrize("kind", ["pipe", "chunks"])
def test_memory_stays_flat(kind):
    second = (sweep(1) * 32768).astype(np.int16)
    header = with_size(written(second), 2**32 - 1)[:44]
    audio = Pipe(chain([header], repeat(second.tobytes(), 300))) if kind == "pipe" else repeat(second, 300)
    tracemalloc.start()
    assert sum(1 for _ in read_windows(Source(audio, RATE), AUDIO)) == 300
    assert tracemalloc.get_traced_memory()[1] < 1e6
    tracemalloc.stop()


@pytest.mark.parametrize("delivered", [100, 30000])
def test_an_interrupt_is_not_taken_for_the_end(delivered):
    def pieces():
        yield from cut(encoded(sweep(12), "flac", "flac")[:delivered], 2000)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(Pipe(pieces()))
