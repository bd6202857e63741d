import math

import pytest
import torch
from builders import alone, random_graphs, with_junk_padding
from torch.testing import assert_close

from audiograph.graph.diffpool import DiffPool, diff_pool
from audiograph.graph.edges import temporal_edges
from audiograph.graph.losses import clusters_in_use, entropy_loss, link_loss, predicted_links, uniform_assignment

FORMS = [("cross_entropy", 1), ("cross_entropy", 2), ("frobenius", 1), ("frobenius", 3)]


def logits_for(graph, clusters=3):
    return 2 * torch.randn(*graph.mask.shape, clusters, dtype=graph.x.dtype, generator=torch.Generator().manual_seed(1))


def pooled_by_chance(graph):
    return diff_pool(graph.x, graph.adj, logits_for(graph), graph.mask)


def by_definition(assignment, adj, form, hops):
    """One graph, pair by pair."""
    prediction = sum(torch.linalg.matrix_power(assignment @ assignment.T, h) for h in range(1, hops + 1)).clamp(max=1)
    apart = ~torch.eye(len(adj), dtype=bool)
    target, prediction = adj[apart].detach() / max(1, adj[apart].max().item()), prediction[apart]
    if form == "frobenius":
        return (prediction - target).square().mean().sqrt()
    return torch.nn.functional.binary_cross_entropy(prediction.clamp(max=1 - 1e-7), target)


def test_agrees_with_pytorch_geometric():
    from torch_geometric.nn import dense_diff_pool

    graph = random_graphs((10,))
    x, adj, their_link, their_entropy = dense_diff_pool(graph.x, graph.adj, logits_for(graph), normalize=False)
    pooled, assignment = pooled_by_chance(graph)
    assert_close((pooled.x, pooled.adj), (x, adj))
    assert_close(entropy_loss(assignment)[0], their_entropy)
    # Theirs is the norm over all pairs; ours is the root mean square without the diagonal.
    diagonal = assignment.square().sum(2).square().sum()
    assert_close(link_loss(assignment, graph.adj, form="frobenius")[0].square() * 90 + diagonal, their_link.square())


@pytest.mark.parametrize(("form", "hops"), FORMS)
@pytest.mark.parametrize("scale", [1, 5])
def test_link_loss_and_its_gradient_follow_the_definition(form, hops, scale):
    graph = random_graphs((9, 4, 12))
    adj = scale * graph.adj + (scale - 1) * torch.eye(12) * 3  # as below the first level: large, with a diagonal
    logits = logits_for(graph).requires_grad_()
    pooled, assignment = diff_pool(graph.x, adj, logits, graph.mask, undirected=True)
    ours = link_loss(assignment, adj, graph.mask, form, hops, pooled.adj)
    expected = torch.stack(
        [by_definition(assignment[b, :n], adj[b, :n, :n], form, hops) for b, n in enumerate((9, 4, 12))]
    )
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(loss.sum(), logits, retain_graph=True) for loss in (ours, expected)))


@pytest.mark.parametrize(("form", "hops"), FORMS)
def test_losses_do_not_shrink_with_the_batch_or_see_padding(form, hops):
    graph = with_junk_padding(random_graphs())
    assignment = pooled_by_chance(graph).assignment
    for index in range(4):
        single = alone(graph, index)
        own = assignment[[index], : single.x.shape[1]]
        together = link_loss(assignment, graph.adj, graph.mask, form, hops)[index]
        assert_close(together, link_loss(own, single.adj, None, form, hops)[0])
        assert_close(entropy_loss(assignment, graph.mask)[index], entropy_loss(own)[0])


@pytest.mark.parametrize("form", ["cross_entropy", "frobenius"])
def test_the_target_takes_no_gradient(form):
    graph = random_graphs()
    adj, logits = graph.adj.requires_grad_(), logits_for(graph).requires_grad_()
    pooled, assignment = diff_pool(graph.x, adj, logits, graph.mask)
    link_loss(assignment, adj, graph.mask, form, pooled_adj=pooled.adj).sum().backward()
    assert adj.grad is None and logits.grad.isfinite().all()


def test_one_hop_is_not_doubled():
    assignment = pooled_by_chance(random_graphs()).assignment
    assert_close(predicted_links(assignment, 1), assignment @ assignment.mT)


def test_uniform_assignments_beat_ideal_segments_on_a_chain():
    chain = temporal_edges(torch.ones(1, 216, dtype=bool))
    segments = torch.eye(54).repeat_interleave(4, 0)[None]
    uniform = uniform_assignment(segments)
    assert link_loss(uniform, chain).item() == pytest.approx(0.055, abs=0.001)
    assert link_loss(segments, chain).item() == pytest.approx(0.148, abs=0.002)
    assert entropy_loss(uniform).item() == pytest.approx(math.log(54))
    assert (clusters_in_use(segments).item(), clusters_in_use(uniform).item()) == (54, 1)


def test_by_mass_gives_cluster_means():
    x, adj, _ = random_graphs((6,))
    logits = 100 * torch.eye(2).repeat_interleave(3, 0)[None]
    assert_close(diff_pool(x, adj, logits, by_mass=True).graph.x[0], x.view(2, 3, 6).mean(1), atol=1e-3, rtol=0)


def test_assignments_come_from_assign_x():
    x, adj, mask = random_graphs(dtype=torch.float32)
    pool, other = DiffPool(2, clusters=3, width=5, layers=2), torch.randn(4, 12, 2)
    first, second = (pool(features, adj, mask, other) for features in (x, 2 * x))
    assert_close(first.assignment, second.assignment)
    assert_close(2 * first.graph.x, second.graph.x)


def test_written_out_gradients_match_finite_differences():
    graph = random_graphs((5, 3))

    def outputs(half, logits):
        pooled, assignment = diff_pool(graph.x, half + half.mT, logits, graph.mask, undirected=True)
        return pooled.adj, entropy_loss(assignment, graph.mask)

    assert torch.autograd.gradcheck(outputs, (graph.adj.requires_grad_(), logits_for(graph).requires_grad_()))
