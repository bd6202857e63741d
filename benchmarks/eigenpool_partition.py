"""The spectral partition by purification against that by an eigensolver and against scikit-learn's, on one thread.

python benchmarks/eigenpool_partition.py ESC50_FOLDER CHECKPOINT

The checkpoint is a one-mode EigenPooling model. It labels every clip with each of the first two partitions.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from graph_layers import BATCH, POOL_SIZE, audio_graphs, normalised_cut, reference_partition
from measuring import record
from threadpoolctl import threadpool_limits

from audiograph.ablation.probes import reorder, waveforms
from audiograph.audio.shift import take_steps
from audiograph.datasets.esc50 import list_esc50
from audiograph.graph.partition import spectral_partition
from audiograph.models.checkpoint import load_audio_checkpoint

CUT_EVERY = 8  # scikit-learn is slow


def eigensolver_partition(adj, mask, pool_size, *_):
    return spectral_partition(adj, mask, pool_size, eigensolver=True)


def same_clusters(first, second):
    first, second = first.float(), second.float()
    return (first @ first.mT == second @ second.mT).all((1, 2))


def compare_batch(model, clips):
    """Each figure's value for each clip."""
    graph = model.connect(model.nodes(model.frontend(waveforms(model, clips))))
    ours = model.classify(graph)
    with patch("audiograph.graph.eigenpool.spectral_partition", eigensolver_partition):
        theirs = model.classify(graph)
    members, reference = (output.levels[0].pooled.assignment for output in (ours, theirs))
    truth = torch.tensor([model.spec.classes.index(clip.labels[0]) for clip in clips])
    order = torch.rand(graph.mask.shape).argsort(1)
    shuffled = spectral_partition(reorder(graph.adj, order), graph.mask, model.spec.model.pool_size[0])
    adj = graph.adj[::CUT_EVERY].double().numpy()
    partitions = {
        "ours": members[::CUT_EVERY].numpy(),
        "eigensolver": reference[::CUT_EVERY].numpy(),
        "scikit_learn": [reference_partition(single, members.shape[2]) for single in adj],
    }
    return {
        "same_label": ours.logits.argmax(1) == theirs.logits.argmax(1),
        "same_clusters": same_clusters(members, reference),
        "same_clusters_after_permuting": same_clusters(take_steps(members, order), shuffled),
        "accuracy_ours": ours.logits.argmax(1) == truth,
        "accuracy_eigensolver": theirs.logits.argmax(1) == truth,
    } | {f"normalised_cut_{name}": list(map(normalised_cut, adj, parts)) for name, parts in partitions.items()}


def compare(model, clips):
    batches = [compare_batch(model, clips[first : first + BATCH]) for first in range(0, len(clips), BATCH)]
    means = {name: np.concatenate([batch[name] for batch in batches]).mean() for name in batches[0]}
    return {"clips": len(clips)} | {name: round(float(mean), 4) for name, mean in means.items()}


def cpu_ms_per_graph(graph, rounds=3):
    def once(partition):
        started = time.process_time()
        partition(graph.adj, graph.mask, POOL_SIZE)
        return round(1000 * (time.process_time() - started) / len(graph.adj), 3)

    partitions = {"ours": spectral_partition, "eigensolver": eigensolver_partition}
    return {name: min(once(partition) for _ in range(rounds)) for name, partition in partitions.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    clips, model = list_esc50(Path(sys.argv[1])).clips, load_audio_checkpoint(Path(sys.argv[2])).for_inference()
    graphs = partial(audio_graphs, clips[::62][:BATCH])
    with threadpool_limits(1):
        figures = {
            "model": compare(model, clips),
            "cpu_ms_per_graph": {nodes: cpu_ms_per_graph(graphs(nodes)) for nodes in (32, 50, 128)},
        }
    print(figures)
    record("eigenpool_partition", figures)
