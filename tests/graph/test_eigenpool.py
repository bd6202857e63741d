import pytest
import torch
from builders import awkward_graphs, permuted, random_graphs
from torch.testing import assert_close

from audiograph.audio.shift import take_steps
from audiograph.graph.edges import temporal_edges
from audiograph.graph.eigenpool import EigenPool, cluster_modes, eigen_pool, node_energy
from audiograph.graph.partition import spectral_partition, time_partition


def thetas(graph, members, modes, normalized=False):
    """(H, B, N, K)"""
    entries = cluster_modes(graph.adj, members, modes, node_energy(graph.x), normalized)
    return entries.permute(2, 0, 1)[..., None] * members


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("partition", ["spectral", "time"])
@pytest.mark.parametrize("graph", [awkward_graphs(), *(random_graphs((17, 1, 9, 4), seed=seed) for seed in range(4))])
def test_all_modes_reconstruct_the_signal_and_keep_its_energy(graph, partition, normalized):
    members = EigenPool(4, 1, partition)(*graph).assignment.bool()
    largest = int(members.sum(1).max())
    theta = thetas(graph, members, largest, normalized)
    assert_close((theta @ theta.mT).sum(0), torch.diag_embed(graph.mask.to(graph.x.dtype)), atol=1e-5, rtol=0)
    kept = [
        eigen_pool(graph.x, graph.adj, members, modes, normalized).graph.x.square().sum((1, 2))
        for modes in range(1, largest + 2)
    ]
    assert (torch.stack(kept).diff(dim=0) > -1e-4).all() and kept[1].sum() > kept[0].sum()
    assert_close(kept[-1], graph.x.square().sum((1, 2)), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("normalized", [False, True])
def test_modes_are_the_low_eigenvectors_of_each_cluster(normalized):
    from scipy.sparse.csgraph import laplacian

    graph = random_graphs((15,))
    members = time_partition(graph.mask, 5)
    theta = thetas(graph, members, 3, normalized)
    for cluster in range(3):
        inside = members[0, :, cluster]
        matrix = torch.tensor(laplacian(graph.adj[0][inside][:, inside].numpy(), normed=normalized))
        expected = torch.linalg.eigh(matrix).eigenvectors[:, :3]
        assert_close((theta[:, 0, inside, cluster] @ expected).abs(), torch.eye(3).double())


def test_small_clusters_get_zeros_and_a_single_node_has_weight_one():
    graph = random_graphs((3,))
    members = torch.tensor([[[True, False], [False, True], [False, True]]])
    pooled = eigen_pool(graph.x, graph.adj, members, modes=3).graph.x.view(2, 3, 6)
    assert_close(pooled[0, 0], graph.x[0, 0])
    assert not pooled[0, 1:].any() and not pooled[1, 2].any() and pooled[1, 1].any()


@pytest.mark.parametrize("adj", [torch.zeros(6, 6), 1 - torch.eye(6), torch.block_diag(*[1 - torch.eye(3)] * 2)])
def test_the_first_mode_is_constant_despite_repeated_eigenvalues(adj):
    modes = cluster_modes(adj[None], torch.ones(1, 6, 1, dtype=bool), 6, torch.rand(1, 6))[0]
    assert_close(modes[:, 0], torch.full((6,), 6**-0.5))
    assert_close(modes[:, 1:] @ modes[:, 1:].T, torch.eye(6) - 1 / 6)


def test_signs_follow_the_signal_when_a_path_is_reversed():
    x, _, mask = random_graphs((5,))
    path, pool = temporal_edges(mask).double(), EigenPool(None, modes=4)
    assert_close(pool(x, path).graph.x, pool(x.flip(1), path).graph.x)


def test_twin_clusters_are_not_mixed():
    x, adj, _ = random_graphs((4,))
    members = time_partition(torch.ones(1, 8, dtype=bool), 4)
    twins = eigen_pool(x.repeat(1, 2, 1), torch.block_diag(adj[0], adj[0])[None], members, modes=4).graph.x[0]
    assert_close(twins, EigenPool(None, 4)(x, adj).graph.x[0].expand(2, -1))


def test_the_coarse_graph_keeps_only_edges_between_clusters():
    x, _, mask = random_graphs((9, 4))
    pooled = EigenPool(3, partition="time")(x, temporal_edges(mask, radius=2).double(), mask).graph
    assert pooled.adj[0].tolist() == [[0, 3, 0], [3, 0, 3], [0, 3, 0]]
    assert pooled.mask.tolist() == [[True, True, True], [True, False, False]]


@pytest.mark.parametrize("seed", range(8))
def test_the_partition_does_not_depend_on_node_order(seed):
    graph = random_graphs((24, 13, 17), seed=seed, density=0.2)
    shuffled, order = permuted(graph, seed)
    members, after = (spectral_partition(part.adj, part.mask, 4).double() for part in (graph, shuffled))
    expected = take_steps(members, order)
    assert_close(after @ after.mT, expected @ expected.mT)
    assert members.any(1).sum(1).tolist() == [6, 3, 4]


def test_planted_clusters_are_found():
    blocks = torch.block_diag(*[torch.ones(size, size) for size in (4, 5, 6)])
    members = spectral_partition((blocks + 0.01)[None], torch.ones(1, 15, dtype=bool), 5)[0].float()
    assert torch.equal(members @ members.T, blocks)


def test_only_the_features_take_a_gradient():
    x, adj, mask = (part.requires_grad_(part.is_floating_point()) for part in random_graphs())
    EigenPool(3, modes=2)(x, adj, mask).graph.x.sum().backward()
    assert adj.grad is None and x.grad.isfinite().all()
