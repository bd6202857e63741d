"""Unpooling, and the head that reads moments through it."""

import pytest
import torch
from builders import random_graphs, with_junk_padding
from helpers import shaken
from torch.testing import assert_close

from audiograph.config.recipe import ModelSettings
from audiograph.graph.diffpool import diff_pool
from audiograph.graph.eigenpool import EigenPool
from audiograph.graph.unpool import Unpool, unpool
from audiograph.models.moments import MomentHead, presence_logits


def test_a_node_gets_its_clusters_features_by_its_shares_of_them():
    assignment, clusters = torch.tensor([[[1, 0], [0.25, 0.75], [0, 0]]]), torch.tensor([[[4.0, 0], [0, 8]]])
    assert Unpool()(clusters, assignment).tolist() == [[[4, 0], [1, 6], [0, 0]]]


def test_unpooling_is_the_adjoint_of_diffpool():
    torch.manual_seed(0)
    x, adj, mask = with_junk_padding(random_graphs())
    pooled = diff_pool(x, adj, torch.randn(*mask.shape, 3), mask)
    other = torch.randn_like(pooled.graph.x)
    restored = unpool(other, pooled.assignment)
    assert_close((restored * x).sum((1, 2)), (other * pooled.graph.x).sum((1, 2)))
    assert not restored[~mask].any()


@pytest.mark.parametrize("partition", ["spectral", "time"])
def test_after_eigenpooling_each_node_gets_the_first_mode_of_its_own_cluster(partition):
    x, adj, mask = with_junk_padding(random_graphs())
    pooled = EigenPool(3, modes=2, partition=partition)(x, adj, mask)
    restored, cluster = unpool(pooled.graph.x, pooled.assignment), pooled.assignment.argmax(2)
    for graph, node in mask.nonzero().tolist():
        members = x[graph, mask[graph] & (cluster[graph] == cluster[graph, node])]
        assert_close(restored[graph, node, :6], members.sum(0) / len(members) ** 0.5)
    assert not restored[~mask].any()


def moments_moved_by(level, row, **settings):
    """Eight nodes lie in four pairs, and those in two halves."""
    torch.manual_seed(0)
    features = [torch.randn(2, size, width) for size, width in ((8, 5), (4, 6), (2, 7))]
    assignments = [torch.eye(size).repeat_interleave(2, 0).expand(2, -1, -1) for size in (4, 2)]
    head = shaken(MomentHead(ModelSettings(moment_width=16, **settings), [5, 6, 7], classes=3)).eval()
    before = head(features, assignments)
    features[level][0, row] += torch.randn(features[level].shape[2])
    moved = (head(features, assignments) - before).abs().amax(2) > 1e-6
    assert before.shape == (2, 8, 3) and not moved[1].any()
    return moved[0].nonzero()[:, 0].tolist()


def test_a_moment_reads_its_own_node_and_its_clusters_at_every_level():
    moved = [moments_moved_by(level, 1, window_context=False) for level in range(3)]
    assert moved == [[1], [2, 3], [4, 5, 6, 7]]


def test_with_window_context_a_moment_reads_every_node():
    assert moments_moved_by(0, 1) == list(range(8))


def test_an_untrained_head_expects_no_class():
    torch.manual_seed(0)
    assert MomentHead(ModelSettings(), [5], classes=3)([torch.randn(2, 8, 5)], []).sigmoid().max() < 0.2


def test_presence_needs_more_than_one_moment_but_not_many():
    moments = torch.full((1, 50, 3), -5.0)
    moments[0, 7, 0] = moments[0, 20:25, 1] = 5
    spike, short, absent = presence_logits(moments)[0].tolist()
    assert absent == -5 < spike < 0 < short
    assert torch.equal(presence_logits(moments[:, 7:8]), moments[:, 7])
