"""The Audio Spectrogram Transformer (Gong et al. 2021), with each column of patches averaged into a node."""

from typing import Any

from torch import Tensor, nn

from audiograph.models.encoders.pretrained import PretrainedEncoder


class AstEncoder(PretrainedEncoder):
    extractor_class = "ASTFeatureExtractor"

    def measure(self) -> tuple[int, int, int]:
        config = self.config
        return config.max_length, (self.frames - config.patch_size) // config.time_stride + 1, config.hidden_size

    def build_model(self, transformers: Any) -> nn.Module:
        return transformers.ASTModel(self.config)

    def states(self, model: nn.Module, frames: Tensor) -> Tensor:
        patches = model(frames).last_hidden_state[:, 2:]  # two summary tokens, then rows of frequency
        rows = (self.config.num_mel_bins - self.config.patch_size) // self.config.frequency_stride + 1
        return patches.unflatten(1, (rows, -1)).mean(1)[:, : self.state_count]
