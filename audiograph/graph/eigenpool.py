"""EigenPooling (Ma et al. 2019): X' = [Θ_1ᵀX, …, Θ_HᵀX], with Θ_l each cluster's l-th Laplacian eigenvector."""

from typing import Literal

import torch
from torch import Tensor, nn

from audiograph.graph.graph import Graph, Pooled, coarsen, full_precision, node_mask, off_diagonal, real_edges
from audiograph.graph.partition import partition_needs_eigensolver, spectral_partition, time_partition
from audiograph.graph.spectrum import degree_or_one, eigenvectors, laplacian, padding_last


@torch.no_grad()
def cluster_modes(adj: Tensor, members: Tensor, modes: int, signal: Tensor, normalized: bool = False) -> Tensor:
    """Each node's entry in its own cluster's first eigenvectors, (B, N, H); Θ_l is `members * result[..., l]`.

    `members` (B, N, K) is boolean. A cluster with fewer than l nodes has zeros for mode l. Each vector is
    turned to agree with the per-node `signal` (B, N), which, unlike its first entry, follows the nodes.
    """
    real = members.any(2)
    weights = members.to(adj.dtype)
    first = real.to(adj.dtype)
    if normalized:
        first = first * degree_or_one((((adj * off_diagonal(adj)) @ weights) * weights).sum(2)).sqrt()
    cluster_norms = (first.square()[:, None] @ weights).mT.sqrt()  # (B, K, 1)
    first = first / degree_or_one((weights @ cluster_norms)[..., 0])
    if modes == 1:
        return first[..., None]

    # Each cluster gets its own padded block: one decomposition of them all would mix equal eigenvalues.
    batch, _, clusters = members.shape
    sizes = members.sum(1)
    largest = int(sizes.max())
    graph, node = real.nonzero(as_tuple=True)
    cluster = weights.argmax(2)[graph, node]
    slot = (members.cumsum(1) - 1)[graph, node, cluster]
    nodes = slot.new_zeros(batch, clusters, largest).index_put_((graph, cluster, slot), node)
    filled = torch.arange(largest, device=adj.device) < sizes[..., None]  # (B, K, L)
    graphs = torch.arange(batch, device=adj.device)[:, None, None]
    blocks = adj[graphs[..., None], nodes[..., None], nodes[:, :, None]].flatten(0, 1)
    blocks = real_edges(blocks * off_diagonal(blocks), filled.flatten(0, 1)).unflatten(0, (batch, clusters))

    # Lowering the known first mode's eigenvalue keeps it first when a cluster is disconnected.
    known = first[graphs, nodes] * filled
    matrix = padding_last(laplacian(blocks, normalized), filled)
    lowered = matrix - (known[..., :, None] * known[..., None, :]).nan_to_num()
    vectors = eigenvectors(lowered)[..., 1:modes] * filled[:, :, None, 1:modes]
    agreement = (vectors * (signal[graphs, nodes] * filled)[..., None]).sum(2, keepdim=True)
    vectors = torch.where(agreement < 0, -vectors, vectors)

    result = adj.new_zeros(*real.shape, modes)
    result[..., 0] = first
    result[graph, node, 1 : 1 + vectors.shape[3]] = vectors[graph, cluster, slot]
    return result


def eigen_pool(
    x: Tensor, adj: Tensor, members: Tensor, modes: int = 1, normalized: bool = False, signal: Tensor | None = None
) -> Pooled:
    """Pool by a given partition into (B, K, H·F). `signal` defaults to each node's energy."""
    with full_precision(adj):
        x, assignment = x.to(adj.dtype), members.to(adj.dtype)
        signal = node_energy(x) if signal is None else signal
        theta = cluster_modes(adj, members.bool(), modes, signal, normalized)
        pooled = assignment.mT @ (theta[..., None] * x[:, :, None]).flatten(2)
        between = coarsen(adj, assignment)
        return Pooled(Graph(pooled, between * off_diagonal(between), members.any(1)), assignment)


def node_energy(x: Tensor) -> Tensor:
    # The offset tells rows of unit length apart, whose plain energies would all tie.
    return (x.detach() + 1).square().mean(2)


class EigenPool(nn.Module):
    """One level. With `pool_size=None` the whole graph is one cluster."""

    def __init__(
        self,
        pool_size: int | None,
        modes: int = 1,
        partition: Literal["spectral", "time"] = "spectral",
        normalized: bool = False,
    ) -> None:
        super().__init__()
        self.pool_size, self.modes, self.partition, self.normalized = pool_size, modes, partition, normalized

    def clusters(self, nodes: int) -> int:
        """K for graphs padded to `nodes`, and so the next level's nodes."""
        return max(1, nodes // self.pool_size) if self.pool_size else 1

    def needs_eigensolver(self, nodes: int) -> bool:
        """Whether graphs padded to `nodes` must call `eigh`, which neither ONNX nor a CUDA graph can hold."""
        spectral = self.partition == "spectral"
        return self.modes > 1 or (spectral and partition_needs_eigensolver(nodes, self.clusters(nodes)))

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None, assign_x: Tensor | None = None) -> Pooled:
        """Eigenvectors are oriented by the energy of `assign_x`, or of `x` without one."""
        mask = node_mask(x, mask)
        if self.pool_size is None:
            members = mask[..., None]
        elif self.partition == "time":
            members = time_partition(mask, self.pool_size)
        else:
            # On a CPU the eigensolver is faster. Evaluation does without it, so that it equals an export.
            trains_on_cpu = self.training and adj.is_cpu and not torch.compiler.is_compiling()
            eigensolver = trains_on_cpu or self.needs_eigensolver(adj.shape[1])
            members = spectral_partition(adj, mask, self.pool_size, eigensolver)
        signal = None if assign_x is None else node_energy(assign_x)
        return eigen_pool(x, adj, members, self.modes, self.normalized, signal)
