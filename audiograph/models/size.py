"""How large a model would be, worked out from its settings, so that one too large is refused before torch loads."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from audiograph.config.recipe import MAX_NODES, AudioSettings, EncoderSettings, ModelSettings
from audiograph.runtime.errors import InputError

MAX_PARAMETERS = 1_000_000_000
MAX_ACTIVATIONS = 2**26  # in one tensor, for one window: four relations among MAX_NODES nodes
MAX_WINDOW_SAMPLES = 2**23
MAX_ENCODER_LAYERS = 128


class Architecture(Protocol):
    """A recipe, or a model's spec."""

    @property
    def audio(self) -> AudioSettings: ...
    @property
    def encoder(self) -> EncoderSettings: ...
    @property
    def model(self) -> ModelSettings: ...


class Stage(NamedTuple):
    keys: str  # that decide its size
    parameters: int  # roughly: biases and norms are left out
    activations: int


def check_size(
    settings: Architecture,
    classes: int = 2,
    graph_shape: tuple[int, int] | None = None,
    backbone: Mapping[str, Any] | None = None,
) -> int:
    """Refuse a model that is past a limit, and return about how many parameters it has."""
    found: list[Stage] = []
    nodes, features = graph_shape or encoder_stages(settings, backbone, found)
    if nodes > MAX_NODES:
        raise InputError(
            f"audio.window, audio.hop and the encoder's stride give {nodes} nodes; the range is 1 to {MAX_NODES}"
        )
    found += graph_stages(settings.model, nodes, features, classes)
    if (total := settings.model.members * sum(stage.parameters for stage in found)) > MAX_PARAMETERS:
        keys = max(found, key=lambda stage: stage.parameters).keys + ", model.members" * (settings.model.members > 1)
        raise InputError(f"the model would have about {total:,} parameters; the limit is {MAX_PARAMETERS:,} ({keys})")
    if (widest := max(found, key=lambda stage: stage.activations)).activations > MAX_ACTIVATIONS:
        raise InputError(
            f"one layer would hold {widest.activations:,} values for each window; "
            f"the limit is {MAX_ACTIVATIONS:,} ({widest.keys})"
        )
    return total


def encoder_stages(settings: Architecture, backbone: Mapping[str, Any] | None, found: list[Stage]) -> tuple[int, int]:
    """Add the front end and the frame encoder to `found`, and return the nodes and features that they give."""
    audio, encoder, width = settings.audio, settings.encoder, settings.model.width
    if audio.samples > MAX_WINDOW_SAMPLES:
        raise InputError(
            f"audio.window and audio.sample_rate give {audio.samples:,} samples; the limit is {MAX_WINDOW_SAMPLES:,}"
        )
    if backbone:
        found.append(backbone_stage(backbone["config"], backbone["extractor"]))
    if backbone or encoder.kind == "pretrained":
        return 1, width  # its network sets the nodes
    bank, spectrum = (audio.fft // 2 + 1) * audio.mels, audio.frames * max(audio.fft, audio.mels)
    found.append(Stage("audio.fft, audio.hop, audio.window", bank, spectrum))
    if encoder.kind == "identity":
        return audio.frames // encoder.stack, audio.mels * encoder.stack
    check_depth(len(encoder.channels))
    steps, bands, inputs = audio.frames, audio.mels, 1
    for channels, time, mel in zip(encoder.channels, encoder.time_strides, encoder.mel_strides, strict=True):
        kernel = math.prod(2 * (step if inputs == 1 else max(1, step // 2)) + 1 for step in (time, mel))
        steps, bands = math.ceil(steps / time), math.ceil(bands / mel)
        values = steps * bands * max(channels, kernel)
        found.append(Stage("encoder.channels and strides", inputs * channels * kernel, values))
        inputs = channels
    found.append(Stage("encoder.channels, model.width", inputs * bands * width, steps * width))
    return steps, width


def backbone_stage(config: Mapping[str, Any], extractor: Mapping[str, Any]) -> Stage:
    def number(*names: str, within: Mapping[str, Any] = config) -> int:
        return max(abs(int(within.get(name) or 1)) for name in names)

    width, hidden = number("hidden_size", "d_model"), number("intermediate_size", "encoder_ffn_dim")
    check_depth(layers := number("num_hidden_layers", "encoder_layers"))
    bins, patch = number("num_mel_bins"), number("patch_size")
    if "patch_size" in config:
        tokens = (bins // number("frequency_stride") + 1) * (number("max_length") // number("time_stride") + 1)
    else:
        tokens = 1500  # Whisper's 30 s, which it is cut down from
    parameters = layers * width * (4 * width + 2 * hidden) + width * max(patch**2, bins)
    banks = number("n_fft", "max_length", within=extractor) * number("feature_size", "num_mel_bins", within=extractor)
    return Stage("encoder.name", parameters, max(banks, tokens * max(tokens, width, hidden)))


def check_depth(layers: int) -> None:
    if layers > MAX_ENCODER_LAYERS:
        raise InputError(f"the frame encoder would have {layers} layers; the limit is {MAX_ENCODER_LAYERS}")


def graph_stages(model: ModelSettings, nodes: int, features: int, classes: int) -> Iterator[Stage]:
    def block(inputs: int, width: int, layers: int) -> tuple[int, int]:
        """Its parameters, and the features that it gives."""
        if not layers:
            return 0, inputs
        gathered = 2 if model.aggregation == "sage" else 1
        entry = inputs * width * ((inputs != width) if model.residual else gathered)
        rest = width**2 * (layers * (gathered + 1) if model.residual else (layers - 1) * gathered)
        return entry + rest, width * layers if model.concat else width

    parameters, width = block(features, model.width, model.layers)
    parameters += width**2 * (4 * model.learned_layers + 6 * model.sequence_layers)
    relations = 4 if model.learned_layers or model.sequence_layers else 1
    yield Stage("model.width, model.layers", parameters, nodes * max(features, width, relations * nodes))
    widths, above = [width], nodes
    for level in range(model.levels if model.pool in ("diffpool", "eigenpool", "random") else 0):
        if model.pool == "eigenpool":
            clusters, inputs = math.ceil(above / model.pool_size[level % len(model.pool_size)]), width * model.modes
            yield Stage("model.modes", 0, above * clusters * model.modes)
        else:
            clusters, inputs = (not level and model.clusters) or max(1, int(above * model.assign_ratio)), width
        if model.pool == "diffpool":
            parameters, assigned = block(min(features, width), model.assign_width, model.assign_layers)
            yield Stage("model.assign_width, model.clusters", parameters + assigned * clusters, above * assigned)
        parameters, width = block(inputs, model.width, model.pooled_layers)
        yield Stage("model.width, model.clusters, model.modes", parameters, clusters * max(inputs, width, clusters))
        widths.append(width)
        above = clusters
    if model.detect:
        parameters = (sum(widths) + 2 * widths[0] * model.window_context + classes) * model.moment_width
        yield Stage("model.moment_width", parameters, nodes * max(model.moment_width, classes))
    summary = sum(widths if model.all_levels else widths[-1:]) * len(model.readout)
    if model.pool == "set2set":
        summary = 2 * width
        yield Stage("model.width", 12 * width**2, 0)
    elif model.pool == "sortpool":
        summary = 16 * model.keep
        yield Stage("model.keep", 16 * width, model.keep * width)
    elif model.pool == "eigenpool" and model.final_pool:
        summary += width * model.modes
    for outputs in (*model.head, classes):
        yield Stage("model.head", summary * outputs, summary)
        summary = outputs
