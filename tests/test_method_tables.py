"""The tables of methods match the recipe's choices, and an encoder of another shape needs only its row."""

import re
from typing import get_args

import pytest
import torch
from helpers import demo_waveforms, refusal, untrained, write_audio
from torch.testing import assert_close

from audiograph.ablation.probes import CONDITIONS, probe
from audiograph.audio.reading import Source
from audiograph.config.keys import fields_of
from audiograph.config.recipe import Recipe
from audiograph.datasets.clips import Clip
from audiograph.datasets.listing import LAYOUTS
from audiograph.inference.formats import FORMATS
from audiograph.models.encoders import ENCODERS
from audiograph.models.encoders.identity import IdentityEncoder
from audiograph.models.poolings import POOLINGS
from audiograph.models.sequence import SEQUENCE_LAYERS

STEPS, BANDS = 10, 4


def choices(key):
    return set(get_args(fields_of(Recipe)[key].annotation))


@pytest.mark.parametrize(
    ("key", "table"), [("model.pool", POOLINGS), ("model.sequence", SEQUENCE_LAYERS), ("data.kind", LAYOUTS)]
)
def test_a_table_has_a_row_for_each_choice_and_no_other(key, table):
    assert choices(key) == set(table)


def test_each_encoder_is_a_choice_or_a_pretrained_model_type():
    assert choices("encoder.kind") == {"pretrained" if kind.comes_trained else name for name, kind in ENCODERS.items()}


def test_the_formats_are_those_that_can_be_asked_for():
    offered = refusal("predict", "input=.", "format=xml").partition("format=xml")[2]
    assert re.findall(r"'(\w+)'", offered) == list(FORMATS)


class PatchEncoder(IdentityEncoder):
    """A node for each quarter of the bands at each step."""

    def __init__(self, spec):
        super().__init__(spec)
        self.out_features //= BANDS
        self.place_nodes(self.step_count, self.stride, self.step_seconds, torch.arange(2.0 * BANDS).view(BANDS, 2))

    def forward(self, frames):
        patches = super().forward(frames).unflatten(2, (self.stride, BANDS, -1))
        return patches.transpose(2, 3).flatten(3).flatten(1, 2)


@pytest.fixture
def patch_model(monkeypatch):
    monkeypatch.setitem(ENCODERS, "identity", PatchEncoder)
    return lambda **changes: untrained(encoder__kind="identity", encoder__stack=16, audio__mels=16, **changes)


@pytest.mark.parametrize(("kind", "steps"), [("chain", [0, 1]), ("ring", [0, 1, STEPS - 1])])
def test_temporal_edges_join_steps_not_indices(patch_model, kind, steps):
    model = patch_model(edges__temporal=kind, edges__neighbours=0)
    adj = model.connect(model.nodes(model.frontend(demo_waveforms()[:1]))).adj[0]
    expected = [step * BANDS + band for step in steps for band in range(BANDS)]
    assert adj[0].nonzero()[:, 0].tolist() == expected[1:]


@pytest.mark.parametrize("pool", POOLINGS)
def test_moments_are_per_step_and_zero_in_silence(patch_model, pool):
    model = patch_model(model__pool=pool, model__detect=True, model__learned_layers=1, model__assign_x="position")
    scores = model.score_waveform(demo_waveforms())
    assert scores.moments.shape == (4, STEPS, 3) and scores.nodes.shape[:2] == (4, STEPS)
    assert (scores.moments[0] > 0).all() and scores.moments[2, :5].any() and not scores.moments[2, 6:-1].any()
    assert not any(part[3].any() for part in scores)


def test_a_steps_moment_is_that_of_its_best_band(patch_model):
    model, logits = patch_model(model__detect=True), []
    model.moment_head.register_forward_hook(lambda head, inputs, output: logits.append(output))
    moments = model(model.frontend(demo_waveforms())).moments
    assert_close(moments[:, 3], logits[0][:, model.frame_encoder.steps == 3].amax(1))


def test_the_bands_of_a_step_share_their_time(patch_model):
    """So swapping two of them changes nothing, even where time is an input."""
    model = patch_model(model__learned_layers=1, model__assign_x="position")
    nodes = model.nodes(model.frontend(demo_waveforms()[:2]))
    swapped = nodes._replace(x=nodes.x.unflatten(1, (STEPS, BANDS)).flip(2).flatten(1, 2))
    assert_close(*(model.classify(model.connect(part)).logits for part in (nodes, swapped)), atol=1e-4, rtol=1e-4)


def probed(model):
    """The largest change of a logit under each condition."""
    clip = Clip("siren", Source(write_audio("siren.wav", demo_waveforms()[0].numpy())), ("a",), "")
    rows = probe(model, [clip], model.recipe.loss)
    return {name: max(row["logit_change"] for row in rows if row["condition"] == name) for name in CONDITIONS}


def test_the_probes_roll_whole_steps(patch_model):
    changes = probed(patch_model())
    exact = {name for name, change in changes.items() if change < 1e-4}
    assert exact == {"none", "permute", "roll_ring", "roll_waveform"}


def test_permuting_is_an_exact_relabelling_with_learned_edges_too(patch_model):
    assert probed(patch_model(model__learned_layers=1, model__width=64))["permute"] < 1e-4


def test_the_position_probe_feeds_diffpool_what_learned_edges_give_it(patch_model):
    assert probed(patch_model(model__learned_layers=1, model__width=32))["position"] > 0
