"""Choosing a decoder by content: a quick one where the header proves true, and FFmpeg for everything else."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import soundfile

from audiograph.audio.audiomoth import TriggeredTrack, is_triggered
from audiograph.audio.byte_access import Cursor, FileBytes, PipeBytes, Recent, SoundStream
from audiograph.audio.chunks import SampleChunk, find_samples
from audiograph.audio.joins import flac_length_holds, split_joined
from audiograph.audio.pcm import TYPES, PcmFormat, PcmTrack, piped_pcm
from audiograph.audio.track import ENDLESS, Blocks, Track, as_float, block_frames
from audiograph.runtime.errors import AudioError

# Codecs in which libsndfile finds the exact sample. Its MP3 and ALAC decoders are not among them.
SNDFILE_SUBTYPES = {*TYPES, "VORBIS", "OPUS", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM"}
MAX_SHORTFALL = 0.1  # seconds

known_formats: Recent[PcmFormat | None] = Recent(16)  # the files of one recorder share theirs


def open_tracks(data: FileBytes, name: str) -> Iterator[Track]:
    """One track, or one for each of the files that were joined into this one."""
    while chunk := find_samples(data.read):
        end = chunk.true_end(data.read, data.size)
        following = chunk.next_file(data.read, end) if end < data.size else None
        if end > chunk.start:
            yield chunked_track(data.part(0, following or data.size), chunk, end, name)
        elif data.whole and not following:
            raise AudioError("has a header but no samples")
        if not following:
            return
        data = data.part(following, data.size)
    for part in split_joined(data):
        magic = part.read(0, 4)
        trusted = magic == b"OggS" or (magic == b"fLaC" and flac_length_holds(part))
        yield (trusted and sndfile_track(part)) or ffmpeg_track(part)


def chunked_track(data: FileBytes, chunk: SampleChunk, end: int, name: str) -> Track:
    if pcm := known_formats.get(chunk.wav_format or data.key, lambda: pcm_format(data.open_sndfile, chunk)):
        track = PcmTrack(data.part(chunk.start, end), pcm)
        return TriggeredTrack(track) if is_triggered(name, data.read(0, chunk.start), pcm) else track
    if end <= chunk.claimed_end:
        return sndfile_track(data) or ffmpeg_track(data)
    if data.read(8, 4) != b"WAVE":
        raise AudioError("has a header that was never finalised: more compressed audio follows than it counts")
    return ffmpeg_track(data.part(0, end), {"ignore_length": "1"})


def pcm_format(open_sound: Callable[[], soundfile.SoundFile], chunk: SampleChunk) -> PcmFormat | None:
    with suppress(soundfile.LibsndfileError), open_sound() as sound:
        return PcmFormat.of(sound, chunk)
    return None


def ffmpeg_track(data: FileBytes, options: dict[str, str] | None = None) -> Track:
    from audiograph.audio.ffmpeg import FfmpegTrack  # slow to load, and most recordings do without

    return FfmpegTrack(data, options)


def sndfile_track(data: FileBytes) -> Track | None:
    with suppress(soundfile.LibsndfileError):
        sound = data.open_sndfile()
        if sound.subtype in SNDFILE_SUBTYPES and 0 < sound.frames < ENDLESS:
            return SndfileTrack(data, sound)
    return None


class SndfileTrack:
    def __init__(self, data: FileBytes, sound: soundfile.SoundFile) -> None:
        self.data, self.sound = data, sound
        self.sample_rate: int = sound.samplerate
        self.subtype: str | None = sound.subtype if sound.subtype in TYPES else None

    def count_frames(self) -> int:
        return self.sound.frames

    def blocks(self, first: int, last: int) -> Iterator[np.ndarray]:
        last = min(last, self.sound.frames)
        # libsndfile's own conversion of 16-bit samples is several times slower than NumPy's.
        dtype = "int16" if self.subtype == "PCM_16" else "float32"
        try:
            if 0 < first < last:
                self.sound.seek(first)
            while first < last:
                block = self.sound.read(min(block_frames(self.sound.channels), last - first), dtype, always_2d=True)
                if not len(block):
                    break
                first += len(block)
                yield as_float(block) if dtype == "int16" else block
        except soundfile.LibsndfileError:
            yield from ffmpeg_track(self.data).blocks(first, last)  # it can step over damage
            return
        if (missing := (last - first) / self.sample_rate) > MAX_SHORTFALL:
            raise AudioError(f"is damaged: {missing:.1f} s of it cannot be decoded")


def pipe_blocks(pipe: PipeBytes) -> Blocks:
    if not pipe.read(0, 1):
        raise AudioError("ended before any audio arrived")
    start: int | None = 0
    while start is not None and (chunk := find_samples(pipe.read, start)):
        header = pipe.read(start, chunk.start - start)
        if not (pcm := pcm_format(partial(SoundStream, Cursor.over(header)), chunk)):
            break
        if is_triggered("", header, pcm):
            raise AudioError("is a triggered AudioMoth recording, which must be given as a file")
        end = yield from piped_pcm(pipe, chunk, pcm)
        start = chunk.next_file(pipe.read, end)
    if start is not None:
        from audiograph.audio.ffmpeg import piped

        yield from piped(pipe, start)
