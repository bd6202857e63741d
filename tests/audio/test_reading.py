"""A header's length is a claim and a suffix a hint: files are read to their true end, or named."""

import io
import os
import struct
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
from recordings import RATE, encoded, read, saved, sweep, with_size, written

from audiograph.audio import chunks, ffmpeg, joins, track
from audiograph.audio.bandwidth import energy_above
from audiograph.audio.discovery import describe_passed_over, find_recordings
from audiograph.audio.reading import Source, read_blocks, read_duration, read_original
from audiograph.runtime.errors import AudioError

SOUND = sweep(6)
WAV = written(SOUND)
NOTE = b"LIST" + struct.pack("<I", 6000) + b"INFO" + b"x" * 5996
FORMATS = {
    "wav": lambda x: written(x),
    "gsm.wav": lambda x: written(x, "WAV", "GSM610"),
    "adpcm.wav": lambda x: written(x, "WAV", "IMA_ADPCM"),
    "aiff": lambda x: written(x, "AIFF"),
    "au": lambda x: written(x, "AU"),
    "flac": lambda x: written(x, "FLAC"),
    "ogg": lambda x: written(x, "OGG"),
    "opus": lambda x: written(x, "OGG", "OPUS"),
    "flac.ogg": lambda x: encoded(x, "ogg", "flac"),
    "mp3": lambda x: written(x, "MP3", bitrate_mode="CONSTANT", compression_level=0.5),
    "m4a": lambda x: encoded(x, "ipod", "aac"),
    "aac": lambda x: encoded(x, "adts", "aac"),
    "alac.caf": lambda x: encoded(x, "caf", "alac"),
    "wv": lambda x: encoded(x, "wv", "wavpack"),
    "mkv": lambda x: encoded(x, "matroska", "flac"),
    "mov": lambda x: encoded(x, "mov", "pcm_s16be"),
}


@cache
def example(kind):
    return FORMATS[kind](SOUND)


def assert_whole_and_seekable(path, seconds, slack=0.15):
    whole = read(path)
    assert len(whole) / RATE == pytest.approx(seconds, abs=slack)
    assert read_duration(path) == pytest.approx(len(whole) / RATE, abs=1e-6)
    for start in (seconds - 1, 0.5, seconds / 2 - 0.25):
        part = read(path, start=start, end=start + 0.5)
        np.testing.assert_allclose(part, whole[round(start * RATE) :][: RATE // 2], atol=0.01)
    return whole


@pytest.mark.parametrize("kind", FORMATS)
def test_content_picks_the_decoder(kind):
    whole = assert_whole_and_seekable(saved(example(kind), "a.m4a" if kind.endswith("wav") else "a.wav"), 6)
    delay = 1024 if kind == "aac" else 0  # a bare stream cannot tell of its encoder's delay
    assert np.corrcoef(whole[delay:][: len(SOUND)], SOUND)[0, 1] > 0.95
    assert len(whole) == len(SOUND) or kind in ("adpcm.wav", "m4a", "aac")  # these fill their last packet


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *((format, "PCM_24") for format in ("WAVEX", "RF64", "W64", "AIFF", "CAF", "FLAC")),
        *(("AIFF", "PCM_S8"), ("AIFF", "FLOAT"), ("FLAC", "PCM_16"), ("OGG", "VORBIS")),
    ],
)
def test_ordinary_files_equal_libsndfiles_samples_to_the_bit(monkeypatch, format, subtype):
    monkeypatch.setattr(track, "BLOCK_SAMPLES", 5000)
    monkeypatch.delattr(ffmpeg, "FfmpegTrack")
    path = saved(written(np.column_stack([SOUND, SOUND[::-1]])[:9001], format, subtype, 44100))
    samples, rate, found = read_original(Source(path))
    assert np.array_equal(samples, soundfile.read(path, dtype="float32")[0])
    assert (rate, found) == (44100, None if subtype in ("ULAW", "VORBIS") else subtype)


@pytest.mark.parametrize(("format", "endian"), [("WAV", "BIG"), ("AIFF", "LITTLE"), ("CAF", "LITTLE")])
def test_the_other_byte_order(format, endian):
    np.testing.assert_allclose(read(saved(written(SOUND, format, "PCM_24", endian=endian))), SOUND, atol=1e-6)


def test_24_bits_stored_in_32():
    wide = written((SOUND * 2**23).astype(np.int32), subtype="PCM_32")
    np.testing.assert_allclose(read(saved(wide[:34] + b"\x18" + wide[35:])) * 256, SOUND, atol=1e-6)


@pytest.mark.parametrize("claim", [0, 2 * RATE, 2 * RATE + 1, 2**31, 2**32 - 1])
@pytest.mark.parametrize("kind", ["wav", "gsm.wav"])
def test_a_wav_is_read_to_its_end_whatever_it_counts(kind, claim):
    assert_whole_and_seekable(saved(with_size(example(kind), claim // (1 if kind == "wav" else 8))), 6)


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "AIFF", "CAF"])
@pytest.mark.parametrize("seconds", [0, 1])
def test_a_recorder_that_lost_power(format, seconds):
    stale, whole = written(SOUND[: seconds * RATE], format, "PCM_16"), written(SOUND, format, "PCM_16")
    assert np.array_equal(read(saved(stale + whole[len(stale) :])), read(saved(whole)))


@pytest.mark.parametrize("after", [NOTE, NOTE + NOTE, NOTE[:100], b"TAG" + bytes(125), b"ID3\4\0" + NOTE, bytes(300)])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_U8"])
def test_metadata_after_the_samples_is_not_sound(after, subtype):
    data = written(SOUND[:8001], subtype=subtype) + after
    assert len(read(saved(data))) == len(read(io.BytesIO(data))) == 8001


def test_samples_that_spell_a_chunk_are_still_samples():
    data = with_size(WAV, 1000)
    assert len(read(saved(data[:1044] + b"LIST\x10\0\0\0" + bytes([200] * 40) + data[1092:]))) == len(SOUND)


def test_a_wav_whose_size_wrapped():
    wav = written(SOUND[:RATE], subtype="PCM_24")
    frames = (2**32 + 10**6) // 3
    with Path("long.wav").open("wb") as file:  # sparse
        file.write(with_size(wav, 3 * frames % 2**32))
        file.seek(44 + 3 * (frames - RATE))
        file.write(wav[44:] + bytes(frames % 2) + NOTE)
    assert read_duration(Path("long.wav")) == frames / RATE
    np.testing.assert_allclose(read(Path("long.wav"), start=frames / RATE - 1), SOUND[:RATE], atol=1e-6)
    Path("long.wav").unlink()


def test_a_pipe_goes_on_past_every_wrap(monkeypatch):
    monkeypatch.setattr(chunks, "WRAP", 2**16)
    monkeypatch.setattr("audiograph.audio.pcm.WRAP", 2**16)
    wav = written(SOUND, subtype="PCM_24")
    data = with_size(wav, 3 * len(SOUND) % 2**16) + NOTE
    assert np.array_equal(read(io.BytesIO(data)), read(saved(wav)))


@pytest.mark.parametrize("claim", [0, RATE, 6 * RATE - 5000, 60 * RATE])
def test_a_flac_is_read_to_its_end_whatever_it_counts(claim):
    data = example("flac")
    whole = assert_whole_and_seekable(saved(data[:22] + claim.to_bytes(4) + data[26:]), 6, 0)
    assert np.array_equal(whole, read(saved(data)))


def test_a_variable_mp3_without_an_index(monkeypatch):
    loud_start = np.concatenate([np.random.default_rng(0).uniform(-0.9, 0.9, RATE), SOUND / 100, np.zeros(5 * RATE)])
    data = written(loud_start, "MP3", bitrate_mode="VARIABLE", compression_level=0)
    monkeypatch.setattr(track, "BLOCK_SAMPLES", 5000)
    np.testing.assert_allclose(read(saved(data)), soundfile.read(io.BytesIO(data))[0], atol=1e-4)
    assert b"Xing" in data[:50]
    assert_whole_and_seekable(saved(data.replace(b"Xing", bytes(4), 1)), 12, 0.2)


@pytest.mark.parametrize("kind", ["wav", "gsm.wav", "flac", "ogg", "opus", "mp3", "m4a", "aac", "mkv"])
def test_files_joined_end_to_end(kind):
    other = FORMATS[kind](SOUND[::-1].copy())
    assert_whole_and_seekable(saved(example(kind) + other + example(kind)), 18, 0.4)


@pytest.mark.parametrize("kind", ["flac", "ogg"])
def test_a_large_file_is_searched_for_joins_only_if_its_counters_fall(monkeypatch, kind):
    monkeypatch.setattr(joins, "ALWAYS_SEARCHED", 0)
    data = FORMATS[kind](np.random.default_rng(0).uniform(-0.5, 0.5, 20 * RATE))
    assert read_duration(saved(data + data, "twice")) == 40
    monkeypatch.delattr(joins, "find_starts")
    assert read_duration(saved(data, "once")) == 20


@pytest.mark.parametrize("format", ["WAV", "OGG", "MP3"])
def test_joined_files_may_differ_in_rate_and_channels(format):
    stereo = np.column_stack([sweep(2, 32000)] * 2)
    samples, rate, _ = read_original(Source(saved(written(SOUND, format) + written(stereo, format, rate=32000))))
    assert (rate, samples.shape[1]) == (RATE, 1) and len(samples) / RATE == pytest.approx(8, abs=0.25)
    assert np.abs(np.fft.rfft(samples[-RATE:, 0])).argmax() > 1100


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("mp3", lambda data: data[700:]),
        *((kind, lambda data: data[:-100]) for kind in ("aac", "mp3", "wav")),
        ("flac", lambda data: data[:-2000]),
        ("flac", lambda data: data[:20000] + bytes(300) + data[20300:]),
    ],
)
def test_a_file_with_a_little_missing(kind, damage):
    assert_whole_and_seekable(saved(damage(example(kind))), 5.8, 0.4)


def test_a_file_that_breaks_off_within_a_long_packet():
    assert_whole_and_seekable(saved(example("wv")[:-200]), 4)


def test_a_tag_that_is_not_utf8():
    data = encoded(SOUND, "ipod", "aac", title="cafX").replace(b"cafX", "café".encode("latin-1"))
    assert np.array_equal(read(saved(data)), read(saved(example("m4a"))))


def test_a_dropout_keeps_later_times_true():
    whole = assert_whole_and_seekable(saved(encoded(SOUND, "matroska", "flac", gap_at=2)), 6, 0.001)
    np.testing.assert_allclose(whole[-RATE:], SOUND[-RATE:], atol=1e-4)


@pytest.mark.parametrize("kind", ["ogg", "aac"])
def test_heavy_damage_is_named(kind):
    data = bytearray(FORMATS[kind](np.random.default_rng(0).uniform(-0.5, 0.5, 6 * RATE).astype(np.float32)))
    for position in range(len(data) // 2, 3 * len(data) // 4, 41):
        data[position] = 0x55
    with pytest.raises(AudioError, match="is damaged"):
        read(saved(data))


@pytest.mark.parametrize(
    "line",
    [
        "ffconcat version 1.0\nfile other.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nother.aac\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing_else(line):
    saved(example("aac"), "other.aac")
    for audio in (saved(line.encode(), "list.m3u8"), io.BytesIO(line.encode())):
        with pytest.raises(AudioError, match="is not audio"):
            read(audio)


def skipped(blocks):
    return np.array([1 if blocks >> bit & 1 else -1 for bit in range(32)] + [0] * 224, np.int16)


@pytest.mark.parametrize(("name", "comment"), [("20240501_053000T.WAV", False), ("renamed.wav", True)])
@pytest.mark.parametrize("aligned_with_file", [True, False])
def test_audiomoth_silence_is_put_back(monkeypatch, name, comment, aligned_with_file):
    monkeypatch.setattr("audiograph.audio.audiomoth.SCAN_BYTES", 2048)
    note = b"ICMTRecorded at 05:30:00 by AudioMoth 24E1. Amplitude threshold was 512.\0".ljust(436, b"\0")
    header = b"LIST" + struct.pack("<I", len(note)) + note if comment else b""
    sound = (SOUND[:2048] * 30000).astype(np.int16)
    lead = sound[: 1024 - aligned_with_file * (44 + len(header)) // 2]
    wav = written(np.concatenate([lead, skipped(320), sound, skipped(64), sound, skipped(5)]))
    true = np.concatenate([lead, np.zeros(320 * 256), sound, np.zeros(64 * 256), sound, np.zeros(5 * 256)])
    whole = assert_whole_and_seekable(saved(wav[:36] + header + wav[36:], name), len(true) / RATE, 0)
    assert np.array_equal(whole * 32768, true)
    assert len(read(saved(wav, "cat.wav"))) == (len(wav) - 44) // 2


def test_an_impossible_audiomoth_silence_is_refused():
    with pytest.raises(AudioError, match="more skipped silence"):
        read(saved(written(skipped(2**32 - 1)), "0T.WAV"))


@pytest.mark.parametrize("kind", ["m4a", "mp3", "mkv"])
def test_stretches_do_not_decode_what_lies_before_them(monkeypatch, kind):
    path, counts = saved(FORMATS[kind](np.pad(sweep(1), (39 * RATE, 0)))), Counter()
    real_decoded, real_open = ffmpeg.decoded, ffmpeg.FfmpegTrack.open

    def counted(packets):
        for frame in real_decoded(packets):
            counts["seconds"] += frame.samples / RATE if not isinstance(frame, float) else 0
            yield frame

    monkeypatch.setattr(ffmpeg, "decoded", counted)
    monkeypatch.setattr(ffmpeg.FfmpegTrack, "open", lambda self: counts.update(["opened"]) or real_open(self))
    for start in (38, 30, 34, 31, 37):
        assert len(read(path, start=start, end=start + 1)) == RATE
    assert counts["opened"] == 1 and counts["seconds"] < 5 * 8


@pytest.mark.parametrize("kind", ["wav", "flac", "m4a"])
@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_a_file_replaced_while_it_is_read_is_named(monkeypatch, kind, how):
    monkeypatch.setattr(track, "BLOCK_SAMPLES", 5000)
    path = saved(example(kind))
    os.utime(path, (0, 0))
    blocks = read_blocks(Source(path), RATE)
    next(blocks)
    saved(FORMATS[kind](-SOUND), path.name if how == "in place" else "new").replace(path)
    with pytest.raises(AudioError, match="changed while it was read"):
        list(blocks)


@pytest.mark.parametrize("widen", [np.ndarray.tolist, np.int32])
def test_16_bit_samples_in_wider_integers(widen):
    quiet = (SOUND * 750).astype(np.int16)
    assert np.array_equal(read(np.asarray(widen(quiet)), sample_rate=RATE), read(quiet, sample_rate=RATE))


def test_energy_above_a_band():
    time = np.arange(8 * 256_000) / 256_000
    calls = np.sin(2 * np.pi * 45_000 * time) * (time > 6) / 10
    rumble = np.sin(2 * np.pi * 40 * time) / 2
    rate, share = energy_above(Source(saved(written(calls + rumble, rate=256_000))), 7600)
    assert rate == 256_000 and share > 0.99
    assert energy_above(Source(sweep(1, 48000, 1000), 48000), 7600).share_above < 0.001
    assert energy_above(Source(np.zeros(10), 48000), 7600) == (48000, 0)
    assert energy_above(Source(saved(WAV)), 8000) == (RATE, 0)


def test_every_file_is_found_or_counted(tmp_path):
    audio = ["a.ape", "b.m4b", "c.mkv", "d.MOV", "e.wv"]
    for name in (*audio, "CONFIG.TXT", "notes.txt", "map.jpg", "README", "._e.wv"):
        Path(name).touch()
    passed_over = Counter()
    assert [path.name for path in find_recordings(tmp_path, passed_over)] == audio
    assert describe_passed_over(passed_over) == "passed over 5 other files (2 .txt, 1 hidden, 1 no suffix, 1 .jpg)"


def test_alac_in_caf_keeps_its_last_samples():
    assert len(read(saved(encoded(SOUND[:8000], "caf", "alac")))) == 8000
