"""Whisper's encoder (Radford et al. 2022), cut from its 30 s to the window, which saves most of the work."""

from typing import Any

from torch import Tensor, nn

from audiograph.models.encoders.pretrained import PretrainedEncoder


class WhisperEncoder(PretrainedEncoder):
    extractor_class = "WhisperFeatureExtractor"

    def measure(self) -> tuple[int, int, int]:
        return 2 * self.config.max_source_positions, self.frames // 2, self.config.d_model

    def build_model(self, transformers: Any) -> nn.Module:
        self.config.max_source_positions = self.state_count
        return transformers.models.whisper.modeling_whisper.WhisperEncoder(self.config)

    def weights_of(self, source: Any) -> dict[str, Tensor]:
        weights = source.encoder.state_dict()
        return weights | {"embed_positions.weight": weights["embed_positions.weight"][: self.state_count]}

    def filter_banks(self, waveform: Tensor, **options: Any) -> Tensor:
        return super().filter_banks(waveform, max_length=self.frames * self.extractor.hop_length).mT

    def states(self, model: nn.Module, frames: Tensor) -> Tensor:
        return model(frames.mT).last_hidden_state
