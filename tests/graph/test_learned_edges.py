"""Layers that relate distant nodes: learned edges, and the attention and GRU baselines."""

import pytest
import torch
from helpers import shaken
from torch.testing import assert_close

from audiograph.graph.learned_edges import REACH, LearnedEdgeLayer, OffsetBias
from audiograph.models.sequence import AttentionLayer, GruLayer

BY_OFFSET = [LearnedEdgeLayer, AttentionLayer]
LAYERS = [*BY_OFFSET, GruLayer]
REAL, STEPS = torch.ones(3, 7, dtype=bool), torch.arange(7)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(3, 7, 8)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_new_layer_changes_nothing_but_can_learn(kind, x):
    layer = kind(8)
    (y := layer(x, REAL, None)).square().sum().backward()
    assert torch.equal(y, x) and layer.output.weight.grad.any()


@pytest.mark.parametrize("kind", LAYERS)
def test_a_node_hears_before_and_after_itself_and_only_its_own_graph(kind, x):
    shaken(kind(8))(x.requires_grad_(), REAL, None)[1, 3].square().sum().backward()
    assert x.grad.any(2).tolist() == [[False] * 7, [True] * 7, [False] * 7]


@pytest.mark.parametrize("kind", BY_OFFSET)
def test_padding_is_not_heard(kind, x):
    layer, mask = shaken(kind(8)), (STEPS < 4).expand(3, -1)
    assert_close(layer(x, mask, None)[:, :4], layer(x[:, :4], REAL[:, :4], None))


@pytest.mark.parametrize("kind", BY_OFFSET)
def test_time_is_relative_and_comes_from_the_steps_not_the_order(kind, x):
    layer, order = shaken(kind(8)), torch.randperm(7)
    usual = layer(x, REAL, None)
    assert_close(layer(x, REAL, STEPS + 100), usual)
    assert_close(layer(x[:, order], REAL, STEPS[order]), usual[:, order])
    for steps in (2 * STEPS, -STEPS):
        assert not torch.allclose(layer(x, REAL, steps), usual)


def test_offsets_beyond_the_reach_share_a_bias():
    bias = shaken(OffsetBias(2))(torch.zeros(1, 4, 1), torch.tensor([0, REACH - 1, REACH, 5 * REACH]))[:, 0]
    assert (bias[:, 1] != bias[:, 2]).all() and torch.equal(bias[:, 2], bias[:, 3])


def test_learned_edges_follow_their_formula(x):
    layer = shaken(LearnedEdgeLayer(8, relations=2))
    normed, gathered = layer.norm(x[0]), []
    for relation, bias in enumerate(layer.bias(x, None)):
        columns = slice(4 * relation, 4 * relation + 4)
        keys = layer.keys(normed)[:, columns]
        adj = (keys @ keys.T / 2 + bias).sigmoid()
        gathered.append(adj @ normed[:, columns] / (1 + adj.sum(1, keepdim=True)))
    assert_close(layer(x)[0], x[0] + layer.output(layer.linear(torch.cat([*gathered, normed], dim=1)).relu()))
