"""The recipe: everything that decides what a training run learns."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from audiograph.config.data import DataSettings
from audiograph.config.fields import Amount, AnyCase, Commas, Count, Depth, Positive, Section, Share, Width
from audiograph.config.sources import Sources

MAX_NODES = 4096
LOCATIONS: Any = {"data": {"root"}, "sources": {"__all__": {"root"}}}  # the same data may move

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Statistic = Annotated[Literal["max", "mean", "sum"], AnyCase]


class AudioSettings(Section):
    sample_rate: Annotated[int, Field(ge=4000, le=384_000)] = 16000
    """Rate in Hz that recordings are resampled to."""
    window: Annotated[float, Field(ge=0.05, le=120)] = 5.0
    """Seconds that the model hears at once."""
    fill: Annotated[Literal["zeros", "repeat"], AnyCase] = "zeros"
    """What completes a recording shorter than the window."""
    fft: Annotated[int, Field(ge=32, le=32768)] = 512
    """Samples in a frame."""
    hop: Count = 200
    """Samples between frames."""
    mels: Annotated[int, Field(ge=4, le=512)] = 64
    """Mel bands."""
    low_hz: Amount = 30
    """Lower edge of the first band."""
    high_hz: Positive | None = None
    """Upper edge of the last band (default: 95% of half the sample rate)."""
    range_db: Annotated[float, Field(ge=10, le=120)] = 80
    """Decibels kept below the window's peak."""

    @property
    def samples(self) -> int:
        return round(self.window * self.sample_rate)

    @property
    def frames(self) -> int:
        return self.samples // self.hop

    @property
    def top_hz(self) -> float:
        return self.high_hz or 0.95 * self.sample_rate / 2

    @model_validator(mode="after")
    def check(self) -> Self:
        if not self.low_hz < self.top_hz <= self.sample_rate / 2:
            raise ValueError("audio.high_hz must lie between audio.low_hz and half of audio.sample_rate")
        if not self.hop <= self.fft <= self.samples:
            raise ValueError("audio.fft must lie between audio.hop and the samples in audio.window")
        return self


class EncoderSettings(Section):
    kind: Annotated[Literal["identity", "conv", "pretrained"], AnyCase] = "conv"
    """What turns frames into nodes."""
    stack: Count = 1
    """identity, pretrained: neighbouring frames joined into one node."""
    channels: Annotated[tuple[Width, ...], Commas, Field(min_length=1)] = (32, 48, 48, 64, 64, 128)
    """conv: channels of each layer."""
    time_strides: Annotated[tuple[Width, ...], Commas] = (4, 2, 1, 1, 1, 1)
    """conv: stride of each layer along time."""
    mel_strides: Annotated[tuple[Width, ...], Commas] = (2, 2, 1, 2, 1, 2)
    """conv: stride of each layer along frequency."""
    circular: bool = False
    """conv: pad time circularly, so that a roll by whole nodes is exact."""
    name: str = "MIT/ast-finetuned-audioset-10-10-0.4593"
    """pretrained: Hugging Face name or folder."""
    frozen: bool = True
    """pretrained: cache its features instead of fine-tuning it."""

    @model_validator(mode="after")
    def check(self) -> Self:
        if not len(self.channels) == len(self.time_strides) == len(self.mel_strides):
            raise ValueError("encoder.channels, time_strides and mel_strides must be equally long")
        return self


class EdgeSettings(Section):
    temporal: Annotated[Literal["ring", "chain", "none"], AnyCase] = "ring"
    """Edges between neighbours in time."""
    radius: Count = 1
    """Reach of temporal edges, in nodes."""
    neighbours: Annotated[int, Field(ge=0)] = 4
    """Similarity edges per node; 0 for none."""
    weighted: bool = True
    """Weight edges by nearness instead of 1."""


class ModelSettings(Section):
    pool: Annotated[Literal["diffpool", "eigenpool", "random", "none", "set2set", "sortpool"], AnyCase] = "diffpool"
    """Pooling method, baseline or control."""
    levels: Annotated[int, Field(ge=1, le=16)] = 1
    """diffpool, eigenpool, random: times the graph is pooled."""
    width: Width = 128
    """Features per node."""
    layers: Depth = 2
    """Graph layers on the input graph; 0 for none."""
    pooled_layers: Depth = 1
    """Graph layers on each pooled graph."""
    aggregation: Annotated[Literal["sum", "gcn", "sage"], AnyCase] = "sage"
    """How a node gathers its neighbours."""
    add_self: bool = False
    """Add a node's own features to what it gathers."""
    unit_length: bool = False
    """Scale each layer's output rows to length 1."""
    bias: bool = True
    """Give graph layers a bias."""
    dropout: Share = 0
    """Dropout before each graph layer."""
    norm: Annotated[Literal["layer", "batch", "none"], AnyCase] = "layer"
    """Normalisation between graph layers."""
    residual: bool = True
    """Residual graph layers; false gives the papers' plain form."""
    concat: bool = False
    """A block returns all its layers' outputs, not only the last."""
    readout: Annotated[tuple[Statistic, ...], Commas, Field(min_length=1)] = ("max", "mean")
    """Summaries of a level's nodes."""
    weigh_readout: bool = False
    """Weight the clusters by their mass in the mean and sum readouts."""
    all_levels: bool = True
    """Read out every level, not only the last."""
    head: Annotated[tuple[Width, ...], Commas] = ()
    """Hidden widths of the prediction MLP."""
    head_dropout: Share = 0.1
    """Dropout in the prediction MLP."""
    assign_ratio: Annotated[float, Field(gt=0, le=1)] = 0.25
    """diffpool, random: clusters per node of the level above."""
    clusters: Width | None = None
    """diffpool, random: clusters at the first level, instead of the ratio."""
    assign_layers: Depth = 1
    """diffpool: depth of the assignment block."""
    assign_width: Width = 32
    """diffpool: width of the assignment block."""
    assign_x: Annotated[Literal["features", "position"], AnyCase] = "features"
    """diffpool: `position` adds each node's place in time to the assignment input."""
    by_mass: bool = True
    """diffpool, random: divide pooled features by cluster mass."""
    partition: Annotated[Literal["spectral", "time"], AnyCase] = "spectral"
    """eigenpool: how nodes are grouped."""
    pool_size: Annotated[tuple[Count, ...], Commas, Field(min_length=1)] = (4,)
    """eigenpool: nodes per cluster, one value or one per level."""
    modes: Annotated[int, Field(ge=1, le=256)] = 1
    """eigenpool: eigenvectors kept per cluster (H)."""
    laplacian: Annotated[Literal["combinatorial", "normalized"], AnyCase] = "combinatorial"
    """eigenpool: Laplacian of each cluster."""
    final_pool: bool = False
    """eigenpool: also pool the last graph as one cluster."""
    steps: Annotated[int, Field(ge=1, le=64)] = 3
    """set2set: attention steps."""
    keep: Annotated[int, Field(ge=2, le=MAX_NODES)] = 30
    """sortpool: nodes kept."""
    learned_layers: Depth = 0
    """Further graph layers before pooling, over edges that they learn."""
    sequence: Annotated[Literal["gru", "attention"], AnyCase] = "attention"
    """Baseline without a graph, of which there are `sequence_layers`."""
    sequence_layers: Depth = 0
    """Layers of that baseline, before pooling."""
    members: Annotated[int, Field(ge=1, le=64)] = 1
    """Networks in an ensemble. Each learns alone, from batches of its own, and their logits are averaged."""
    detect: bool = False
    """Score every class at every moment, and train on scenes."""
    moment_width: Width = 256
    """detect: hidden width of the head that scores moments."""
    window_context: bool = True
    """detect: that head also reads the window's mean and maximum."""

    @model_validator(mode="after")
    def check(self) -> Self:
        if len(self.pool_size) not in (1, self.levels):
            raise ValueError(f"model.pool_size needs one value, or one for each of model.levels={self.levels}")
        return self


class LossSettings(Section):
    link: Amount = 0
    """Weight of DiffPool's link-prediction loss."""
    link_form: Annotated[Literal["cross_entropy", "frobenius"], AnyCase] = "cross_entropy"
    """Form of the link loss."""
    adj_hop: Annotated[int, Field(ge=1, le=16)] = 1
    """Powers of S S^T that predict an edge."""
    entropy: Amount = 0
    """Weight of DiffPool's entropy loss."""
    smoothing: Share = 0
    """Label smoothing."""
    moments: Amount = 1
    """detect: weight of the loss on moments, beside that on the window."""


class AugmentSettings(Section):
    shift: Annotated[Literal["circular", "zeros", "none"], AnyCase] = "circular"
    """Time shift, and what fills the gap."""
    max_shift: Share = 0.5
    """Largest shift either way, as a share of the window."""
    stale_edges: bool = False
    """Control: keep the edges of the unshifted clip."""
    speed: Share = 0
    """Largest change of tempo, as a natural logarithm."""
    pitch: Amount = 0
    """Largest shift along frequency, in mel bands."""
    gain_db: Annotated[float, Field(ge=0, le=60)] = 0
    """Largest gain either way of a smooth random equaliser."""
    low_pass: Share = 0
    """Share of clips that lose their upper bands."""
    excerpt: Positive | None = None
    """Seconds of each window to train on, which is quicker; the last tenth of the epochs takes whole windows."""
    crop: Share = 0
    """Share of clips cut down to a stretch around a loud moment."""
    mix: Share = 0
    """Share of clips mixed with another."""
    splice: Share = 0
    """Share of clips that, instead of a mix, have a stretch replaced by another's."""
    hiss: Share = 0
    """Share of clips given a noise floor."""
    hiss_only: Share = 0
    """Share of clips replaced by noise that has no label."""
    time_mask: Share = 0
    """Longest masked stretch, as a share of the window."""
    mel_mask: Share = 0
    """Widest masked stretch, as a share of the bands."""


class SceneSettings(Section):
    sounds: Annotated[tuple[Share, ...], Commas, Field(min_length=1, max_length=8)] = (1, 0.6, 0.25)
    """detect: chance that a scene has a first, a second, ... sound."""
    crop: Share = 0.6
    """detect: share of sounds cut down to a stretch around a loud moment."""
    spread_db: Annotated[float, Field(ge=0, le=60)] = 20
    """detect: how much quieter than the first the other sounds may be."""
    empty: Share = 0.08
    """detect: share of scenes that are background alone."""
    background: Share = 0.6
    """detect: share of scenes that lie over a background."""
    recorded: Share = 0.7
    """detect: share of backgrounds that come from the data, if it has any; the rest are synthetic."""
    background_db: Annotated[tuple[float, float], Commas] = (3, 35)
    """detect: how far the background's peak lies below the sounds', from and to."""
    rooms: Share = 0.5
    """detect: share of scenes that are reverberant."""
    microphones: Share = 0.25
    """detect: chance of lost bass, and of lost treble; half this of compression, and of a codec's holes."""
    count: Annotated[int, Field(ge=32, le=200_000)] | None = None
    """detect: mix and encode this many scenes once, freezing the frame encoder (default: new ones at each step)."""


class ThresholdSettings(Section):
    clips: Share = 0.5
    """detect: lowest confidence at which a clip or window gets a label."""
    events: Share | None = None
    """detect: lowest peak of an event (default: chosen for each class on held-out scenes)."""


class TrainSettings(Section):
    epochs: Count = 100
    """Passes over the training clips."""
    min_steps: Count = 1
    """Fewest steps in an epoch; small data is gone through several times."""
    batch_size: Annotated[int, Field(ge=2, le=65536)] = 32
    """Clips per step, over all ranks."""
    optimizer: Annotated[Literal["muon", "adamw"], AnyCase] = "muon"
    """`muon` updates hidden matrices by Muon and the rest by AdamW."""
    lr: Positive = 0.004
    """Peak learning rate of AdamW; Muon's is five times this."""
    encoder_lr: Amount = 1
    """Factor on the learning rate of a frame encoder that starts from trained weights; 0 freezes it."""
    weight_decay: Amount = 0.05
    """Decoupled weight decay of matrices."""
    balance: bool = False
    """Draw rare classes as often as common ones."""
    settle_norms: bool = False
    """After the last epoch, measure batch-norm statistics again on training clips without augmentation."""
    refit_readout: bool = False
    """detect: after the last epoch, fit the window's scores again on clean clips, with all classes weighing alike."""
    init: str = "scratch"
    """Starting weights: `scratch`, `shipped` (everyday for a detector, else esc50), a checkpoint, or a run's folds."""
    inherit: Annotated[Literal["all", "encoder"], AnyCase] = "all"
    """Which starting weights to take: all that fit, or the frame encoder's only."""
    keep_classes: bool = False
    """detect: keep the classes of the starting model, and add or correct those of the data."""
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "auto"
    """`auto` is mixed bfloat16 where the hardware has it."""
    compile: bool = False
    """Run the model through torch.compile, with CUDA graphs on a GPU."""


class Recipe(Section):
    seed: Seed = 0
    """Seed of weights, order and augmentation."""
    data: DataSettings = DataSettings()
    audio: AudioSettings = AudioSettings()
    encoder: EncoderSettings = EncoderSettings()
    edges: EdgeSettings = EdgeSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()
    scenes: SceneSettings = SceneSettings()
    thresholds: ThresholdSettings = ThresholdSettings()
    train: TrainSettings = TrainSettings()
    sources: Sources = Field(default={})
    """Folders below data.root, as sources.NAME.KEY for root, role, kind, rename, negatives, skip and weight."""

    @property
    def freezes_encoder(self) -> bool:
        """All of it, so that its nodes can be stored."""
        return self.scenes.count is not None or self.train.keep_classes

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @model_validator(mode="after")
    def check(self) -> Self:
        if self.data.kind == "tu" and self.model.sequence_layers:
            raise ValueError("model.sequence_layers needs nodes in time order, and this recipe's data is graphs")
        if self.model.detect and (self.encoder.kind == "pretrained" or self.data.kind == "tu"):
            raise ValueError(
                "a detector trains on scenes of mel power, so this encoder or data needs model.detect=false"
            )
        if self.model.detect and self.audio.fill == "repeat":
            raise ValueError(
                "a detector would find a short recording's events again in each repeat; use audio.fill=zeros"
            )
        on_mel_windows = not self.model.detect and self.data.kind != "tu" and self.encoder.kind != "pretrained"
        for key, used in (("model.members", self.model.members > 1), ("augment.excerpt", self.augment.excerpt)):
            if used and not on_mel_windows:
                raise ValueError(f"{key} needs audio, model.detect=false and an encoder that is not pretrained")
        if self.model.members > 1 and self.train.init != "scratch":
            raise ValueError("model.members needs train.init=scratch, as members must start from different weights")
        if self.augment.excerpt and self.augment.excerpt > self.audio.window:
            raise ValueError("augment.excerpt cannot be longer than audio.window")
        if self.freezes_encoder and (self.train.init == "scratch" or not self.model.detect):
            raise ValueError("scenes.count and train.keep_classes need model.detect=true and a train.init")
        if self.train.refit_readout and (self.train.keep_classes or not self.model.detect):
            raise ValueError("train.refit_readout needs model.detect=true, and would undo train.keep_classes")
        if self.scenes.count and self.train.keep_classes:
            raise ValueError("scenes.count and train.keep_classes do not go together")
        return self
