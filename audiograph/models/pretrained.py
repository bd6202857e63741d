"""A Hugging Face audio encoder (AST or Whisper) as the source of nodes.

Its frames carry one extra last column, the waveform's power, by which silence is recognised.
"""

from typing import Any

import torch
from torch import Tensor, nn

from audiograph.config.recipe import Recipe
from audiograph.models.frame_encoders import FrameEncoder, Projection, stack_frames
from audiograph.runtime.errors import InputError, require_extra

FRAMES_PER_SECOND = 100  # of both families' filter banks
TARGET_PEAK = 0.5


def import_transformers() -> Any:
    require_extra("pretrained", "transformers")
    import transformers

    try:
        import torchaudio  # noqa: F401  (AST's Kaldi filter banks)
    except (ImportError, OSError):
        # Its wheel does not load beside a CPU-only torch. Told so, transformers uses its NumPy twin.
        transformers.utils.is_speech_available = lambda: False
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def from_hub(loader: Any, name: str, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"encoder.name={name} cannot be loaded from Hugging Face or a folder: {cause}") from None


def describe_backbone(recipe: Recipe) -> dict[str, Any]:
    """The network's and the feature extractor's configuration, which a checkpoint keeps."""
    transformers, name = import_transformers(), recipe.encoder.name
    config = from_hub(transformers.AutoConfig, name).to_dict() | {"_name_or_path": ""}
    if config["model_type"] not in ("whisper", "audio-spectrogram-transformer"):
        raise InputError(f"encoder.name={name} is a {config['model_type']} model; AST and Whisper are supported")
    extractor = from_hub(transformers.AutoFeatureExtractor, name).to_dict()
    if extractor["sampling_rate"] != recipe.audio.sample_rate:
        raise InputError(f"encoder.name={name} needs audio.sample_rate={extractor['sampling_rate']}")
    longest = (2 * config.get("max_source_positions", 0) or config["max_length"]) / FRAMES_PER_SECOND
    if not 0.5 <= recipe.audio.window <= longest:
        raise InputError(f"encoder.name={name} needs an audio.window from 0.5 to {longest:g} seconds")
    return {"config": config, "extractor": extractor}


class Backbone(nn.Module):
    """Filter-bank frames (B, T, M) to time-ordered states (B, `steps`, `features`)."""

    def __init__(self, description: dict[str, Any], seconds: float) -> None:
        super().__init__()
        transformers = import_transformers()
        self.config = config = transformers.AutoConfig.for_model(**description["config"])
        self.is_whisper = config.model_type == "whisper"
        self.frames = int(seconds * FRAMES_PER_SECOND) // 2 * 2
        if self.is_whisper:
            # Whisper pads to 30 s. Cutting its position table to the window saves most of the work.
            config.max_source_positions = self.steps = self.frames // 2
            self.model = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
            self.features, self.bands = config.d_model, config.num_mel_bins
        else:
            self.model = transformers.ASTModel(config)
            self.steps = (self.frames - config.patch_size) // config.time_stride + 1
            self.features, self.bands = config.hidden_size, config.num_mel_bins

    def download(self, name: str) -> None:
        source = from_hub(import_transformers().AutoModel, name, use_safetensors=True)
        weights = (source.encoder if self.is_whisper else source).state_dict()
        if self.is_whisper:
            weights["embed_positions.weight"] = weights["embed_positions.weight"][: self.steps]
        self.model.load_state_dict(weights)

    def forward(self, frames: Tensor) -> Tensor:
        if self.is_whisper:
            return self.model(frames.mT).last_hidden_state
        patches = self.model(frames).last_hidden_state[:, 2:]  # two summary tokens, then rows of frequency
        rows = (self.bands - self.config.patch_size) // self.config.frequency_stride + 1
        return patches.unflatten(1, (rows, -1)).mean(1)[:, : self.steps]


class PretrainedFrontend(nn.Module):
    """Waveform to what is cached: the frozen network's states, or else its input."""

    def __init__(self, description: dict[str, Any], backbone: Backbone, frozen: bool) -> None:
        super().__init__()
        family = "Whisper" if backbone.is_whisper else "AST"
        self.extractor = getattr(import_transformers(), f"{family}FeatureExtractor")(**description["extractor"])
        self.frames, self.is_whisper = backbone.frames, backbone.is_whisper
        self.network = backbone.requires_grad_(False).eval() if frozen else None

    def train(self, mode: bool = True) -> "PretrainedFrontend":
        return super().train(False)

    def forward(self, waveform: Tensor) -> Tensor:
        rate = self.extractor.sampling_rate
        levelled = waveform * TARGET_PEAK / waveform.abs().amax(1, keepdim=True).clamp(min=1e-6)
        length = {"max_length": self.frames * rate // FRAMES_PER_SECOND} if self.is_whisper else {}
        extracted = self.extractor(list(levelled.cpu().numpy()), sampling_rate=rate, return_tensors="pt", **length)
        frames = extracted[self.extractor.model_input_names[0]].to(waveform)
        frames = frames.mT if self.is_whisper else frames
        frames, heard = (frames, self.frames) if self.network is None else (self.network(frames), self.network.steps)
        power = stack_frames(waveform[..., None], waveform.shape[1] // heard)[:, :heard].var(2)
        return torch.cat([frames, nn.functional.pad(power, (0, frames.shape[1] - heard))[..., None]], dim=2)


class PretrainedEncoder(FrameEncoder):
    def __init__(self, backbone: Backbone, frozen: bool, stack: int, width: int) -> None:
        super().__init__()
        self.network = nn.Identity() if frozen else backbone
        self.stack, self.nodes, self.out_features = stack, backbone.steps // stack, width
        self.stride = stack * (1 if frozen else backbone.frames // backbone.steps)
        self.projection = Projection(backbone.features, width)

    def frame_peaks(self, frames: Tensor) -> Tensor:
        return frames[..., -1]

    def forward(self, frames: Tensor) -> Tensor:
        states = self.network(frames[..., :-1])[:, : self.nodes * self.stack]
        return self.projection(states.unflatten(1, (self.nodes, self.stack)).mean(2))
