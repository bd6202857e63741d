import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from builders import alone, awkward_graphs, permuted, random_graphs, with_junk_padding
from torch.testing import assert_close

from audiograph.audio.shift import take_steps
from audiograph.graph import spectrum
from audiograph.graph.edges import temporal_edges
from audiograph.graph.eigenpool import EigenPool, cluster_modes, eigen_pool, node_energy
from audiograph.graph.partition import spectral_partition, time_partition
from audiograph.graph.purification import STEPS, purify, reversed_spectrum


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


def together(members):
    return members.float() @ members.float().mT


def test_purification_gives_the_projector_onto_each_graphs_lowest_eigenvectors():
    graph, ranks = random_graphs((30, 1, 12, 7), dtype=torch.float32), [7, 1, 3, 7]
    matrix = spectrum.laplacian(graph.adj, normalized=True)
    projectors = purify(reversed_spectrum(matrix / 2, graph.mask), torch.tensor(ranks), STEPS)
    for projector, vectors, rank in zip(
        projectors, spectrum.eigenvectors(spectrum.padding_last(matrix, graph.mask)), ranks, strict=True
    ):
        assert_close(projector, vectors[:, :rank] @ vectors[:, :rank].T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("pool_size", [1, 2, 4, 9])
def test_purification_and_the_eigensolver_give_the_same_clusters(pool_size):
    """Padding takes the batch past the size limit, so this also shows that it changes nothing."""
    graph = random_graphs((32, 13, 1, 27, 20), density=0.2, dtype=torch.float32)
    padded = with_junk_padding(graph, 100)
    assert EigenPool(pool_size).needs_eigensolver(132) and not EigenPool(pool_size).needs_eigensolver(32)
    purified, solved = (together(spectral_partition(part.adj, part.mask, pool_size)) for part in (graph, padded))
    assert torch.equal(purified, solved[:, :32, :32])
    assert torch.equal(purified[1:2, :13, :13], together(spectral_partition(*alone(graph, 1)[1:], pool_size)))


@pytest.mark.parametrize("nodes", [8, 13, 16, 50, 80, 128])
@pytest.mark.parametrize("ring", [False, True])
def test_rings_and_chains_are_cut_into_short_runs(nodes, ring):
    """Silence gives these graphs. A ring's eigenvalues come in pairs, and an even K parts one."""
    mask = torch.ones(1, nodes, dtype=bool)
    members = spectral_partition(temporal_edges(mask, ring=ring), mask, 4)[0]
    assert (members & ~members.roll(1, 0)).sum(0).tolist() == [1] * (nodes // 4)
    assert members.sum(0).max() <= 7


@pytest.mark.parametrize("cliques", [(16,), (1,) * 16, (2,) * 8, (3, 3, 5, 5), (8, 8), (10, 1, 1, 1, 1, 1, 1)])
def test_cliques_are_split_only_when_there_are_fewer_than_clusters(cliques):
    blocks = torch.block_diag(*[torch.ones(size, size) for size in cliques])[None]
    members = spectral_partition(blocks, torch.ones(1, 16, dtype=bool), 4)
    assert (members.sum(2) == 1).all() and members.any(1).all()
    assert (together(members) >= blocks if len(cliques) >= 4 else together(members) <= blocks).all()


@pytest.mark.parametrize(
    ("pool", "nodes", "needed"),
    [
        (EigenPool(4), 128, False),
        (EigenPool(8), 129, True),
        (EigenPool(2), 66, True),
        (EigenPool(4, partition="time"), 200, False),
        (EigenPool(None), 200, False),
        (EigenPool(150), 200, False),
        (EigenPool(4, modes=2), 8, True),
    ],
)
def test_a_layer_says_whether_it_calls_the_eigensolver(pool, nodes, needed, monkeypatch):
    calls, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    assert pool.eval()(*random_graphs((nodes,))).graph.x.shape[1] == pool.clusters(nodes)
    assert pool.needs_eigensolver(nodes) == bool(calls) == needed


def test_training_on_a_cpu_gets_the_same_clusters_from_the_eigensolver(monkeypatch):
    calls, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    pool, graph = EigenPool(4), random_graphs((16, 12))
    assert_close(pool.train()(*graph).assignment, pool.eval()(*graph).assignment)
    assert len(calls) == 1


@pytest.mark.parametrize("normalized", [False, True])
def test_one_mode_reads_no_value_back(normalized):
    x, adj, mask = (part.to("meta") for part in random_graphs(dtype=torch.float32))
    EigenPool(4, normalized=normalized)(x.requires_grad_(), adj, mask).graph.x.sum().backward()
    assert x.grad.is_meta


def test_autocast_does_not_reach_the_partition():
    graph = random_graphs((40, 31), dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        members = spectral_partition(graph.adj, graph.mask, 4)
    assert torch.equal(members, spectral_partition(graph.adj, graph.mask, 4))


@pytest.mark.filterwarnings("ignore")
def test_one_mode_exports_to_onnx_with_a_free_batch_size(monkeypatch):
    pytest.importorskip("onnxscript")
    onnxruntime = pytest.importorskip("onnxruntime")
    for name, steps in {"purification.STEPS": 2, "purification.NESTED_STEPS": 2, "partition.REFINEMENTS": 1}.items():
        monkeypatch.setattr(f"audiograph.graph.{name}", steps)  # tracing each one is slow
    graph, pool = random_graphs((9, 1, 5, 8, 9), dtype=torch.float32), EigenPool(4).eval()
    example = tuple(part[:2] for part in graph)
    program = torch.onnx.export(pool, example, dynamic_shapes=[{0: "batch"}] * 3, optimize=False, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    outputs = session.run(None, {name: part.numpy() for name, part in graph._asdict().items()})
    expected = pool(*graph)
    assert_close(list(map(torch.from_numpy, outputs)), [*expected.graph, expected.assignment])


def test_the_first_call_of_the_eigensolver_has_no_company(monkeypatch):
    loading, loaded, eigh = threading.Lock(), threading.Event(), torch.linalg.eigh

    def lazily_loaded(matrix):
        if not loaded.is_set():
            assert loading.acquire(blocking=False)
            time.sleep(0.05)
            loaded.set()
        return eigh(matrix)

    monkeypatch.setattr(spectrum, "_ready", set())
    monkeypatch.setattr(torch.linalg, "eigh", lazily_loaded)
    with ThreadPoolExecutor(4) as threads:
        assert len(list(threads.map(spectrum.eigenvectors, [torch.eye(3)] * 4))) == 4


def test_only_the_features_take_a_gradient():
    x, adj, mask = (part.requires_grad_(part.is_floating_point()) for part in random_graphs())
    EigenPool(3, modes=2)(x, adj, mask).graph.x.sum().backward()
    assert adj.grad is None and x.grad.isfinite().all()
