"""The loss: each term's value, and that each reaches the weights."""

import math

import pytest
import torch
from corpora import first_step, flat, tiny_recipe, tiny_trainer
from torch.nn.functional import cross_entropy, pad
from torch.testing import assert_close

from audiograph.graph.losses import entropy_loss, link_loss
from audiograph.models.classifier import Output
from audiograph.training.objective import losses, marked_loss

TERMS = [
    ("link", {"loss__link_form": "cross_entropy"}),
    ("link", {"loss__link_form": "frobenius"}),
    ("entropy", {}),
    ("moments", {"model__detect": True}),
]


def stepped(**changes):
    """The gradient that the optimiser is given in one step, and the weights after it."""
    trainer, gradients = tiny_trainer(**changes), []
    trainer.optimizers.parts[0].register_step_pre_hook(
        lambda *_: gradients.extend(weight.grad.clone() for weight in trainer.model.parameters())
    )
    first_step(trainer)
    return flat(gradients), flat(trainer.model.parameters())


def loss_of(logits, targets, multi_label=False, marks=None, moments=None, **changes):
    return losses(Output(logits, logits, [], (), moments), targets, tiny_recipe(**changes), multi_label, marks)


@pytest.mark.parametrize(("term", "changes"), TERMS)
def test_a_term_reaches_the_weights_in_proportion_to_its_weight(term, changes):
    (without, unmoved), (once, moved), (thrice, _) = (stepped(**changes, **{f"loss__{term}": w}) for w in (0, 10, 30))
    assert (once - without).norm() > 0.01 * without.norm()
    assert (thrice - without - 3 * (once - without)).norm() < 1e-3 * (once - without).norm()
    assert (moved - unmoved).abs().max() > 1e-3


@pytest.mark.parametrize(("form", "hops"), [("cross_entropy", 1), ("frobenius", 1), ("frobenius", 2)])
def test_link_and_entropy_are_summed_over_levels_and_averaged_over_graphs(form, hops):
    trainer = tiny_trainer(model__levels=2, loss__link=2, loss__entropy=3, loss__link_form=form, loss__adj_hop=hops)
    inputs, targets, _ = trainer.examples.batch(torch.arange(4))
    output = trainer.model(*inputs)
    terms = losses(output, targets, trainer.recipe, False)
    link = sum(link_loss(pooled.assignment, graph.adj, graph.mask, form, hops) for graph, pooled in output.levels)
    entropy = sum(entropy_loss(pooled.assignment) for _, pooled in output.levels)
    assert_close((terms["link"], terms["entropy"]), (link.mean(), entropy.mean()))
    assert_close(terms["loss"], terms["class"] + 2 * link.mean() + 3 * entropy.mean())


@pytest.mark.parametrize("pool", ["eigenpool", "random", "none"])
def test_only_a_learned_assignment_has_those_terms(pool):
    assert set(first_step(tiny_trainer(model__pool=pool, loss__link=1, loss__entropy=1))) == {"loss", "class"}


def test_an_unlabelled_clip_belongs_to_the_null_class():
    logits, targets = torch.tensor([[2.0, -1], [0.5, 3]]), torch.tensor([[1.0, 0], [0, 0]])
    assert_close(loss_of(logits, targets)["loss"], cross_entropy(pad(logits, (0, 1)), torch.tensor([0, 2])))


def test_smoothing_spreads_a_label_over_the_classes_and_gives_noise_none():
    logits, targets = torch.tensor([[2.0, -1], [0.5, 3]]), torch.tensor([[1.0, 0], [0, 0]])
    wanted = cross_entropy(pad(logits, (0, 1)), torch.tensor([[0.9, 0.1, 0], [0, 0, 1]]))
    assert_close(loss_of(logits, targets, loss__smoothing=0.2)["loss"], wanted)


def test_several_labels_cost_the_sum_of_their_binary_losses():
    assert loss_of(torch.zeros(2, 3), torch.ones(2, 3), multi_label=True)["loss"] == pytest.approx(3 * math.log(2))


def test_an_unknown_mark_costs_nothing():
    logits = torch.tensor([[0.0, 0, 9]], requires_grad=True)
    loss = marked_loss(logits, torch.tensor([[1.0, 0, -1]]))
    loss.backward()
    assert loss.item() == pytest.approx(2 * math.log(2))
    assert_close(logits.grad, torch.tensor([[-0.5, 0.5, 0]]))


def gradients_under(marks, targets, multi_label=False):
    logits, moments = torch.zeros(1, 2, requires_grad=True), torch.zeros(1, len(marks), 2, requires_grad=True)
    marks, targets = torch.tensor([marks]).float(), torch.tensor([targets]).float()
    loss_of(logits, targets, multi_label, marks, moments)["loss"].backward()
    return logits.grad[0].sign().tolist(), moments.grad[0].sign().T.tolist()


def test_a_scene_is_empty_only_if_all_of_it_is_known_to_be():
    assert gradients_under([[0, 0], [0, 0]], [0, 0]) == ([1, 1], [[1, 1], [1, 1]])
    assert gradients_under([[0, 0], [-1, 0]], [0, 0]) == ([0, 0], [[1, 0], [1, 1]])


def test_a_known_event_trains_the_window_although_other_marks_are_unknown():
    assert gradients_under([[1, -1], [1, -1]], [1, 0]) == ([-1, 1], [[-1, -1], [0, 0]])


def test_presence_raises_a_class_that_occurs_even_at_its_unknown_moments():
    assert gradients_under([[1, 0], [-1, 0]], [1, 0])[1][0] == [-1, -1]


def test_with_several_labels_a_faint_class_is_as_present_as_a_loud_one():
    assert gradients_under([[1, 1], [1, 0]], [0.9, 0.1], multi_label=True)[0] == [-1, -1]
