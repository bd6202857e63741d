"""The Audio Spectrogram Transformer (Gong et al. 2021), with each column of patches averaged into a node."""

import re
from typing import Any

from torch import Tensor, nn

from audiograph.models.encoders.pretrained import PretrainedEncoder

HUB_NAMES = {  # from those of transformers 5.27
    r"^layers\.": "encoder.layer.",
    "q_proj": "attention.query",
    "k_proj": "attention.key",
    "v_proj": "attention.value",
    "o_proj": "output.dense",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.fc2": "output.dense",
}


class AstEncoder(PretrainedEncoder):
    extractor_class = "ASTFeatureExtractor"

    def measure(self) -> tuple[int, int, int]:
        config = self.config
        return config.max_length, (self.frames - config.patch_size) // config.time_stride + 1, config.hidden_size

    def build_model(self, transformers: Any) -> nn.Module:
        return transformers.ASTModel(self.config)

    def hub_name(self, name: str) -> str:
        for pattern, published in HUB_NAMES.items():
            name = re.sub(pattern, published, name)
        return name

    def filter_banks(self, waveform: Tensor, **options: Any) -> Tensor:
        """Without the extractor's padding, which a circular shift would roll into the window."""
        return super().filter_banks(waveform)[:, : self.frames]

    def states(self, model: nn.Module, frames: Tensor) -> Tensor:
        blank = float(self.extractor.normalize(0.0)) if self.extractor.do_normalize else 0
        padded = nn.functional.pad(frames, (0, 0, 0, self.config.max_length - frames.shape[1]), value=blank)
        patches = model(padded).last_hidden_state[:, 2:]  # two summary tokens, then rows of frequency
        rows = (self.config.num_mel_bins - self.config.patch_size) // self.config.frequency_stride + 1
        return patches.unflatten(1, (rows, -1)).mean(1)[:, : self.state_count]
