"""Properties of whole encoders, over the options of every method."""

import random
from contextlib import suppress

import pytest
import torch
from builders import alone, awkward_graphs, permuted, random_graphs, with_junk_padding
from helpers import shaken
from torch.testing import assert_close

from audiograph.config.recipe import LossSettings, ModelSettings, Recipe
from audiograph.graph.readouts import Set2Set, sorted_nodes
from audiograph.models.classifier import Output
from audiograph.models.graph_encoder import GraphEncoder
from audiograph.runtime.errors import InputError
from audiograph.training.objective import losses

POOLS = ["diffpool", "eigenpool", "none", "set2set", "sortpool", "random"]
SWITCHES = (
    "add_self",
    "unit_length",
    "bias",
    "residual",
    "concat",
    "all_levels",
    "by_mass",
    "weigh_readout",
    "final_pool",
)
OPTIONS = dict.fromkeys(SWITCHES, (False, True)) | {
    "levels": (1, 2, 3),
    "layers": (0, 1, 3),
    "pooled_layers": (0, 1, 2),
    "aggregation": ("sum", "gcn", "sage"),
    "dropout": (0, 0.2),
    "norm": ("layer", "batch", "none"),
    "readout": (("max",), ("sum",), ("max", "mean", "sum")),
    "assign_ratio": (0.01, 0.5),
    "assign_layers": (0, 1, 2),
    "assign_width": (3, 9),
    "assign_x": ("features", "position"),
    "partition": ("spectral", "time"),
    "pool_size": ((2,), (3,), (50,)),
    "modes": (1, 2, 5),
    "laplacian": ("combinatorial", "normalized"),
}


def drawn_settings(pool, seed, **fixed):
    rng = random.Random(f"{pool}{seed}")
    return ModelSettings(pool=pool, width=5, keep=6, **{key: rng.choice(OPTIONS[key]) for key in OPTIONS} | fixed)


def encoder_for(settings):
    torch.manual_seed(0)
    return shaken(GraphEncoder(settings, features=6, nodes=12))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("pool", POOLS)
def test_every_combination_runs_with_finite_gradients_for_every_parameter(pool, seed):
    settings = drawn_settings(pool, seed)
    loss = LossSettings(link=1, entropy=1, link_form=("frobenius", "cross_entropy")[seed % 2], adj_hop=1 + seed % 3)
    encoder, (x, adj, mask) = encoder_for(settings), awkward_graphs()
    embedding, levels, _ = encoder(x.requires_grad_(), adj, mask)
    assert embedding.shape == (5, encoder.out_features)
    output = Output(embedding, embedding, levels)
    losses(output, torch.rand_like(embedding), Recipe(model=settings, loss=loss), True)["loss"].backward()
    assert all(weight.grad.isfinite().all() for weight in (x, *encoder.parameters()))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pool", POOLS[:-1])
def test_node_order_does_not_matter(pool, seed):
    settings = drawn_settings(pool, seed, partition="spectral", assign_x="features", dropout=0, norm="batch")
    encoder, graph = encoder_for(settings).double(), random_graphs((19, 1, 7, 12), seed=seed)
    for training in (True, False):
        encoder.train(training)
        assert_close(encoder(*permuted(graph, seed)[0]).embedding, encoder(*graph).embedding)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pool", POOLS)
def test_padding_and_the_rest_of_the_batch_do_not_matter(pool, seed):
    encoder, graph = encoder_for(drawn_settings(pool, seed, dropout=0)).double(), random_graphs(seed=seed)
    assert_close(encoder(*with_junk_padding(graph)).embedding, encoder(*graph).embedding)
    together = encoder.eval()(*with_junk_padding(graph)).embedding
    assert_close(together, torch.cat([encoder(*alone(graph, index)).embedding for index in range(4)]))


@pytest.mark.parametrize("context", [{"learned_layers": 2}, {"sequence_layers": 1}])
@pytest.mark.parametrize("pool", POOLS[:2])
def test_nor_do_they_with_learned_edges_or_a_baseline(pool, context):
    encoder, graph = encoder_for(ModelSettings(pool=pool, width=8, **context)).double().eval(), random_graphs()
    together = encoder(*with_junk_padding(graph)).embedding
    assert_close(together, torch.cat([encoder(*alone(graph, index)).embedding for index in range(4)]))
    together.sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in encoder.context.parameters())


def test_learned_edges_take_any_number_of_input_features_or_refuse_them():
    with suppress(InputError):
        assert encoder_for(ModelSettings(width=8, layers=0, learned_layers=1))(*awkward_graphs()).embedding.ndim == 2


@pytest.mark.parametrize(
    ("pool", "change"),
    [("diffpool", {key: not ModelSettings.model_fields[key].default}) for key in SWITCHES[:-1]]
    + [
        ("diffpool", {"norm": "none"}),
        ("diffpool", {"assign_layers": 3}),
        ("diffpool", {"assign_width": 7}),
        ("diffpool", {"assign_x": "position"}),
        ("diffpool", {"readout": ("max", "sum")}),
        ("eigenpool", {"final_pool": True}),
        ("eigenpool", {"laplacian": "normalized"}),
        ("eigenpool", {"partition": "time"}),
        ("set2set", {"steps": 1}),
    ],
)
def test_no_option_is_ignored(pool, change):
    graph = random_graphs(dtype=torch.float32)
    usual, changed = (encoder_for(ModelSettings(pool=pool, width=5, **keys))(*graph)[0] for keys in ({}, change))
    assert usual.shape != changed.shape or not torch.allclose(usual, changed)


def test_each_level_has_its_own_assignment_and_shrinks_to_at_least_one_cluster():
    levels = encoder_for(ModelSettings(levels=3, assign_ratio=0.4))(*awkward_graphs()).levels
    assert [level.pooled.assignment.shape[1:] for level in levels] == [(8, 4), (4, 1), (1, 1)]


@pytest.mark.parametrize("pool", POOLS)
def test_every_tensor_is_registered_so_that_it_moves_and_is_saved(pool):
    modules = encoder_for(ModelSettings(pool=pool, levels=2, norm="batch")).modules()
    assert not [name for module in modules for name, value in vars(module).items() if torch.is_tensor(value)]


def test_set2set_and_sortpool_agree_with_pytorch_geometric():
    from torch_geometric.nn import aggr

    x, _, mask = with_junk_padding(random_graphs(dtype=torch.float32))
    index = mask.nonzero()[:, 0]
    ours, theirs = Set2Set(6, steps=3), aggr.Set2Set(6, processing_steps=3)
    theirs.lstm.load_state_dict({f"{name}_l0": weight for name, weight in ours.cell.state_dict().items()})
    assert_close(ours(x, mask), theirs(x[mask], index))
    assert_close(sorted_nodes(x, mask, 7).flatten(1), aggr.SortAggregation(7)(x[mask], index))
