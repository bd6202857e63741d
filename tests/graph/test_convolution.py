import pytest
import torch
from builders import random_graphs, with_junk_padding
from torch.testing import assert_close

from audiograph.graph.block import BlockStyle, GraphBlock, MaskedBatchNorm
from audiograph.graph.convolution import GraphConv


@pytest.mark.parametrize("aggregation", ["sum", "gcn", "sage"])
def test_agrees_with_pytorch_geometric(aggregation):
    from torch_geometric.nn import DenseGCNConv, DenseGraphConv, DenseSAGEConv

    x, adj, mask = random_graphs()
    adj = (adj > 0).double() if aggregation == "sage" else adj  # PyG's mean assumes weights of 1
    ours = GraphConv(6, 4, aggregation, add_self=aggregation == "sum", unit_length=aggregation == "sage").double()
    theirs = {"sum": DenseGraphConv(6, 4), "gcn": DenseGCNConv(6, 4), "sage": DenseSAGEConv(6, 4, normalize=True)}
    theirs = theirs[aggregation].double()
    weight, bias = ours.linear.weight.data, ours.linear.bias.data
    if aggregation == "gcn":
        theirs.lin.weight.data, theirs.bias.data = weight, bias
    elif aggregation == "sum":
        theirs.lin_rel.weight.data, theirs.lin_root.weight.data, theirs.lin_rel.bias.data = (weight, weight, bias)
    else:
        theirs.lin_rel.weight.data, theirs.lin_root.weight.data = weight.chunk(2, dim=1)
        theirs.lin_root.bias.data = bias
    assert_close(ours(x, adj, mask), theirs(x, adj, mask))


def test_dropout_spares_the_added_self_and_bias_can_be_left_out():
    x, adj, _ = random_graphs((5,))
    layer = GraphConv(6, 4, "sum", add_self=True, bias=False, dropout=1).double()
    assert_close(layer(x, adj), x @ layer.linear.weight.T)
    assert_close(layer.eval()(x, adj), (adj @ x + x) @ layer.linear.weight.T)


@pytest.mark.parametrize("residual", [False, True])
def test_concat_returns_every_layer_and_ends_with_the_last(residual):
    graph = random_graphs(dtype=torch.float32)
    wide, narrow = (GraphBlock(6, 4, 3, BlockStyle(concat=concat, residual=residual)) for concat in (True, False))
    narrow.load_state_dict(wide.state_dict())
    assert wide(*graph).shape[2] == wide.out_features == 12
    assert_close(wide(*graph)[..., 8:], narrow(*graph))


def test_a_residual_block_starts_as_the_identity():
    graph = random_graphs(dtype=torch.float32)
    assert_close(GraphBlock(6, 6, 2, BlockStyle(residual=True))(*graph), graph.x)


def test_batch_norm_is_per_feature_over_real_nodes_only():
    x, _, mask = with_junk_padding(random_graphs(dtype=torch.float32))
    ours, reference = MaskedBatchNorm(6), torch.nn.BatchNorm1d(6)
    assert_close(ours(x, mask)[mask], reference(x[mask]))
    assert_close(ours.running_mean, reference.running_mean)
