"""Small seeded graphs for tests."""

import torch

from audiograph.audio.shift import take_steps
from audiograph.graph.graph import Graph, pad_graphs


def random_graphs(sizes=(9, 1, 5, 12), features=6, seed=0, density=0.45, dtype=torch.float64):
    """Real-valued weights, so that eigenvalues are simple."""
    generator = torch.Generator().manual_seed(seed)
    nodes, adjacencies = [], []
    for size in sizes:
        weights = torch.rand(size, size, generator=generator, dtype=dtype) * 0.9 + 0.1
        keep = torch.rand(size, size, generator=generator) < density
        upper = (weights * (keep | torch.eye(size, dtype=bool).roll(1, 1))).triu(1)  # a path keeps it connected
        nodes.append(torch.randn(size, features, generator=generator, dtype=dtype))
        adjacencies.append(upper + upper.T)
    return pad_graphs(nodes, adjacencies)


def awkward_graphs(features=6):
    """One node; no edges; an isolated node; two components; identical nodes on a ring."""
    x, adj, mask = random_graphs((1, 6, 7, 8, 8), features, dtype=torch.float32)
    adj[1] = 0
    adj[2, 3, :] = adj[2, :, 3] = 0
    adj[3, :4, 4:] = adj[3, 4:, :4] = 0
    x[4], adj[4] = 1, torch.eye(8).roll(1, 0) + torch.eye(8).roll(-1, 0)
    return Graph(x, adj, mask)


def permuted(graph, seed=0):
    """A different permutation of each graph's real nodes, and that permutation."""
    noise = torch.rand(graph.mask.shape, generator=torch.Generator().manual_seed(seed))
    order = (noise + 2 * ~graph.mask).argsort(1)
    adj = take_steps(take_steps(graph.adj, order).mT, order).mT
    return Graph(take_steps(graph.x, order), adj, graph.mask), order


def with_junk_padding(graph, extra=5):
    x = torch.nn.functional.pad(graph.x, (0, 0, 0, extra))
    adj = torch.nn.functional.pad(graph.adj, (0, extra, 0, extra))
    mask = torch.nn.functional.pad(graph.mask, (0, extra))
    real = mask[:, :, None] & mask[:, None, :]
    return Graph(torch.where(mask[..., None], x, 50), torch.where(real, adj, 7), mask)


def alone(graph, index):
    size = int(graph.mask[index].sum())
    return Graph(graph.x[[index], :size], graph.adj[[index], :size, :size], graph.mask[[index], :size])
