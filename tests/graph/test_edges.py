import pytest
import torch

from audiograph.graph.edges import similarity_edges, temporal_edges


def pairs(adj):
    return {tuple(pair) for pair in adj.triu().nonzero().tolist()}


def test_a_ring_closes_at_the_last_real_node():
    mask = torch.tensor([[True] * 4 + [False] * 2])
    assert pairs(temporal_edges(mask)[0]) == {(0, 1), (1, 2), (2, 3)}
    assert pairs(temporal_edges(mask, ring=True)[0]) == {(0, 1), (1, 2), (2, 3), (0, 3)}


def test_temporal_weights_fall_with_distance():
    adj = temporal_edges(torch.ones(1, 5, dtype=bool), radius=2, weighted=True)[0]
    assert adj[0].tolist() == [0, 1, 0.5, 0, 0]


def test_similarity_edges_are_the_symmetric_nearest_neighbours():
    from sklearn.neighbors import kneighbors_graph

    x = torch.randn(30, 8, generator=torch.Generator().manual_seed(0))
    expected = torch.tensor(kneighbors_graph(x.numpy(), 3, metric="cosine").toarray()).float()
    assert torch.equal(similarity_edges(x[None], 3)[0], torch.maximum(expected, expected.T))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_ties_and_silence_do_not_depend_on_node_order(seed, weighted):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(6, 8, generator=generator)[torch.randint(6, (30,), generator=generator)][None]  # many copies
    audible = torch.rand(1, 30, generator=generator) < 0.7
    adj = similarity_edges(x, 2, audible, weighted)
    rolled = similarity_edges(x.roll(7, 1), 2, audible.roll(7, 1), weighted)
    torch.testing.assert_close(rolled, adj.roll((7, 7), (1, 2)), atol=1e-4, rtol=0)
    assert adj[audible].any() and not adj[~audible].any()


@pytest.mark.parametrize("weighted", [False, True])
def test_too_few_nodes_give_no_false_edges(weighted):
    x = torch.randn(1, 3, 4)
    assert not similarity_edges(x[:, :1], 4, None, weighted).any()
    assert not similarity_edges(x, 4, torch.zeros(1, 3, dtype=bool), weighted).any()
    assert pairs(similarity_edges(x, 4, torch.tensor([[True, False, True]]), weighted)[0]) == {(0, 2)}


def test_rounding_cannot_flip_a_weighted_edge():
    x = torch.tensor([[[1.0, 0], [1, 1], [1, -1], [1, 1.1], [1, -1.1]]])
    nudge = torch.zeros_like(x)
    nudge[0, 1, 1] = 1e-5
    one_way, other_way = (similarity_edges(x + sign * nudge, 1, weighted=True) for sign in (1, -1))
    assert (one_way - other_way).abs().max() < 0.01
