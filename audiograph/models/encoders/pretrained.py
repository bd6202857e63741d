"""What Hugging Face audio encoders share as sources of nodes.

Their frames carry one extra last column, the waveform's power, by which silence is recognised.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from audiograph.audio.spectrogram import audible_frames
from audiograph.config.recipe import Recipe
from audiograph.models.encoders.base import FrameEncoder, Projection, stack_frames
from audiograph.models.spec import ModelSpec
from audiograph.runtime.errors import InputError, require_extra
from audiograph.runtime.files import fingerprint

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


def describe_backbone(recipe: Recipe) -> dict[str, Any] | None:
    """The network's and the feature extractor's configuration, which a checkpoint keeps."""
    if recipe.encoder.kind != "pretrained":
        return None
    transformers, name = import_transformers(), recipe.encoder.name
    config = from_hub(transformers.AutoConfig, name).to_dict() | {"_name_or_path": ""}
    return {"config": config, "extractor": from_hub(transformers.AutoFeatureExtractor, name).to_dict()}


class PretrainedFrontend(nn.Module):
    """Waveform to what is cached: a frozen network's states, or else its input. `count` of them cover the window."""

    def __init__(self, extract: Callable[[nn.Module, Tensor], Tensor], network: nn.Module, count: int) -> None:
        super().__init__()
        self.extract, self.network, self.count = extract, network.requires_grad_(False).eval(), count

    def train(self, mode: bool = True) -> "PretrainedFrontend":
        return super().train(False)

    def forward(self, waveform: Tensor) -> Tensor:
        frames = self.extract(self.network, waveform)
        power = stack_frames(waveform[..., None], waveform.shape[1] // self.count)[:, : self.count].var(2)
        return torch.cat([frames, nn.functional.pad(power, (0, frames.shape[1] - self.count))[..., None]], dim=2)


class PretrainedEncoder(FrameEncoder):
    """A family defines the four members that are declared below."""

    reads_mel_power, comes_trained = False, True
    extractor_class: ClassVar[str]
    measure: Callable[[], tuple[int, int, int]]  # the most frames it takes, the states in a window, their features
    build_model: Callable[[Any], nn.Module]  # given the transformers package
    states: Callable[[Any, Tensor], Tensor]  # that model on filter banks (B, T, M), in time order

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        assert spec.backbone is not None
        transformers, settings = import_transformers(), spec.encoder
        self.config = transformers.AutoConfig.for_model(**spec.backbone["config"])
        self.extractor = getattr(transformers, self.extractor_class)(**spec.backbone["extractor"])
        self.frames = int(spec.audio.window * FRAMES_PER_SECOND) // 2 * 2
        most_frames, self.state_count, features = self.measure()
        if (rate := self.extractor.sampling_rate) != spec.audio.sample_rate:
            raise InputError(f"encoder.name={settings.name} needs audio.sample_rate={rate}")
        if not 0.5 <= spec.audio.window <= (longest := most_frames / FRAMES_PER_SECOND):
            raise InputError(f"encoder.name={settings.name} needs an audio.window from 0.5 to {longest:g} seconds")
        if not settings.frozen:
            self.network = nn.ModuleDict({"model": self.build_model(transformers)})
        stride = settings.stack * (1 if settings.frozen else self.frames // self.state_count)
        seconds = settings.stack * spec.audio.window / self.state_count
        self.place_nodes(self.state_count // settings.stack, stride, seconds)
        self.out_features, self.projection = spec.model.width, Projection(features, spec.model.width)

    def weights_of(self, source: Any) -> dict[str, Tensor]:
        return source.state_dict()

    def hub_name(self, name: str) -> str:
        """What the published files call a parameter of the network."""
        return name

    def with_current_names(self, model: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """transformers renames parameters between releases, but each release reads the published names."""
        prefix = f"{'frontend' if self.spec.encoder.frozen else 'frame_encoder'}.network.model."
        network: Any = model.get_submodule(prefix[:-1])
        stored = {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}
        if stored.keys() == network.state_dict().keys():
            return weights
        published = {self.hub_name(name): weight for name, weight in stored.items()}
        loaded, report = type(network).from_pretrained(
            None, config=self.config, state_dict=published, output_loading_info=True
        )
        if report["missing_keys"]:
            raise InputError(
                f"the checkpoint has no weights for the encoder's {min(report['missing_keys'])}: it is damaged, "
                "or needs the release of transformers that wrote it"
            )
        others = {name: weight for name, weight in weights.items() if not name.startswith(prefix)}
        return others | loaded.state_dict(prefix=prefix)

    def filter_banks(self, waveform: Tensor, **options: Any) -> Tensor:
        levelled = waveform * TARGET_PEAK / waveform.abs().amax(1, keepdim=True).clamp(min=1e-6)
        options |= {"sampling_rate": self.extractor.sampling_rate, "return_tensors": "pt"}
        return self.extractor(list(levelled.cpu().numpy()), **options)[self.extractor.model_input_names[0]].to(waveform)

    @classmethod
    def cache_key(cls, spec: ModelSpec) -> Any:
        local_files = [fingerprint(path) for path in sorted(Path(spec.encoder.name).glob("*.*"))]
        return super().cache_key(spec), spec.encoder.name, spec.encoder.frozen, local_files

    def make_frontend(self, mel_bank: Tensor | None) -> nn.Module:
        if not self.spec.encoder.frozen:
            return PretrainedFrontend(lambda _, waveform: self.filter_banks(waveform), nn.Identity(), self.frames)
        network = nn.ModuleDict({"model": self.build_model(import_transformers())})
        return PretrainedFrontend(
            lambda own, x: self.states(own.model, self.filter_banks(x)), network, self.state_count
        )

    def fetch_weights(self, frontend: nn.Module) -> None:
        source = from_hub(import_transformers().AutoModel, self.spec.encoder.name, use_safetensors=True)
        owner = frontend if self.spec.encoder.frozen else self
        owner.get_submodule("network.model").load_state_dict(self.weights_of(source))

    def audible(self, frames: Tensor) -> Tensor:
        return audible_frames(frames[..., -1], self.spec.audio.range_db)

    def forward(self, frames: Tensor) -> Tensor:
        states = frames[..., :-1] if self.spec.encoder.frozen else self.states(self.network.model, frames[..., :-1])
        return self.projection(states[:, : self.nodes * self.spec.encoder.stack].unflatten(1, (self.nodes, -1)).mean(2))
