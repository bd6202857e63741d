"""Frame encoders, by `encoder.kind` or, for a pretrained one, by its Hugging Face model type."""

from audiograph.models.encoders.ast import AstEncoder
from audiograph.models.encoders.base import FrameEncoder
from audiograph.models.encoders.conv import ConvEncoder
from audiograph.models.encoders.identity import IdentityEncoder
from audiograph.models.encoders.whisper import WhisperEncoder
from audiograph.models.spec import ModelSpec
from audiograph.runtime.errors import InputError

ENCODERS: dict[str, type[FrameEncoder]] = {
    "identity": IdentityEncoder,
    "conv": ConvEncoder,
    "audio-spectrogram-transformer": AstEncoder,
    "whisper": WhisperEncoder,
}


def encoder_class(spec: ModelSpec) -> type[FrameEncoder]:
    kind = spec.backbone["config"]["model_type"] if spec.backbone else spec.encoder.kind
    if kind not in ENCODERS:
        raise InputError(f"encoder.name={spec.encoder.name} is a {kind} model; AST and Whisper are supported")
    return ENCODERS[kind]
