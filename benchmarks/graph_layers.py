"""Pooling layers against scikit-learn and PyTorch Geometric, on graphs of real audio, on one thread.

python benchmarks/graph_layers.py ESC50_FOLDER
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measuring import record, side_by_side
from sklearn.cluster import SpectralClustering
from threadpoolctl import threadpool_limits
from torch_geometric.nn import dense_diff_pool

from audiograph.ablation.probes import waveforms
from audiograph.config.lookup import load_recipe
from audiograph.datasets.esc50 import list_esc50
from audiograph.graph.diffpool import diff_pool
from audiograph.graph.eigenpool import EigenPool
from audiograph.graph.losses import entropy_loss, link_loss
from audiograph.models.classifier import build
from audiograph.models.spec import ModelSpec

BATCH, FEATURES, POOL_SIZE, MODES = 32, 64, 4, 3


def audio_graphs(clips, nodes):
    keys = {"audio.hop": 80000 // nodes, "audio.fft": 4096, "encoder.stack": 1, "edges.weighted": True}
    model = build(ModelSpec.from_recipe(load_recipe("esc50_frames", keys), classes=("any",)))
    return model.connect(model.nodes(model.frontend(waveforms(model, clips))))


def reference_partition(adj, clusters):
    return np.eye(clusters)[SpectralClustering(clusters, affinity="precomputed", random_state=0).fit_predict(adj)]


def reference_coarsening(x, adj):
    members = reference_partition(adj, len(adj) // POOL_SIZE)
    pooled = np.zeros((members.shape[1], MODES, x.shape[1]))
    for cluster in np.flatnonzero(members.any(0)):
        inside = np.flatnonzero(members[:, cluster])
        block = adj[np.ix_(inside, inside)]
        vectors = np.linalg.eigh(np.diag(block.sum(1)) - block)[1][:, :MODES]
        pooled[cluster, : vectors.shape[1]] = vectors.T @ x[inside]
    return pooled, members.T @ adj @ members, members


def normalised_cut(adj, members):
    volume = adj.sum(1) @ members
    return float(np.sum(1 - np.diag(members.T @ adj @ members)[volume > 0] / volume[volume > 0]))


def time_eigenpool(graph):
    pool = EigenPool(POOL_SIZE, MODES)
    singles = list(zip(graph.x.numpy(), graph.adj.double().numpy(), strict=True))
    outputs = {}
    seconds = side_by_side(
        {
            "ours": lambda: outputs.update(ours=pool(*graph).assignment.numpy()),
            "scikit_learn": lambda: outputs.update(theirs=[reference_coarsening(*one)[2] for one in singles]),
        },
        rounds=3,
    )
    cuts = {key: np.mean(list(map(normalised_cut, graph.adj.numpy(), parts))) for key, parts in outputs.items()}
    return summarised(seconds, "scikit_learn") | {"normalised_cut_ratio": round(cuts["ours"] / cuts["theirs"], 3)}


def ours(form, z, adj, logits, mask):
    pooled, assignment = diff_pool(z, adj, logits, mask, undirected=True)
    return (pooled.x, pooled.adj, link_loss(assignment, adj, mask, form, 1, pooled.adj), entropy_loss(assignment, mask))


def pyg_cross_entropy(z, adj, logits, mask):
    """PyG has only the Frobenius form, so its layer is followed by the authors' loss."""
    x, pooled_adj, _, entropy = dense_diff_pool(z, adj, logits, mask)
    assignment = logits.softmax(2)
    link = torch.nn.functional.binary_cross_entropy((assignment @ assignment.mT).clamp(max=1), adj)
    return x, pooled_adj, link, entropy


def time_diffpool(graph, form):
    nodes = graph.x.shape[1]
    z = torch.randn(BATCH, nodes, FEATURES, requires_grad=True)
    logits = torch.randn(BATCH, nodes, nodes // POOL_SIZE, requires_grad=True)

    def both_passes(layer):
        outputs = layer(z, graph.adj, logits, None)
        torch.autograd.grad(outputs, (z, logits), [torch.ones_like(output) for output in outputs])

    layers = {"ours": partial(ours, form), "pyg": dense_diff_pool if form == "frobenius" else pyg_cross_entropy}
    rounds = max(5, 6400 // nodes)
    return summarised(
        side_by_side({name: partial(both_passes, layer) for name, layer in layers.items()}, rounds), "pyg"
    )


def summarised(seconds, peer):
    per_graph = {f"{name}_ms_per_graph": round(1000 * value / BATCH, 4) for name, value in seconds.items()}
    return per_graph | {"speed_up": round(seconds[peer] / seconds["ours"], 2)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    clips, figures = list_esc50(Path(sys.argv[1])).clips[::62][:BATCH], {}
    with threadpool_limits(1):
        for nodes in map(int, sys.argv[2:] or (32, 128, 512)):
            graph = audio_graphs(clips, nodes)
            figures[nodes] = {form: time_diffpool(graph, form) for form in ("frobenius", "cross_entropy")}
            figures[nodes]["eigenpool"] = time_eigenpool(graph)
            print(nodes, figures[nodes])
    record("graph_layers", {"nodes": figures})
