"""Each stack of log-mel frames is a node: the literal method."""

from torch import Tensor

from audiograph.audio.spectrogram import log_level
from audiograph.models.encoders.base import FrameEncoder, stack_frames
from audiograph.models.spec import ModelSpec


class IdentityEncoder(FrameEncoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        audio, stack = spec.audio, spec.encoder.stack
        self.out_features = audio.mels * stack
        self.place_nodes(audio.frames // stack, stack, stack * audio.hop / audio.sample_rate)

    def forward(self, frames: Tensor) -> Tensor:
        return stack_frames(log_level(frames, self.spec.audio.range_db), self.stride)
