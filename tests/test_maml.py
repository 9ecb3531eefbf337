"""MAML against learn2learn's, and the episodes that it learns from."""

import numpy as np
import pytest
import torch
from learn2learn.algorithms.maml import MAML
from torch.func import functional_call

from support import parameters
from weedsight.core.bands import RGB, Band
from weedsight.data.sampling.episodes import Episodes
from weedsight.errors import DataError
from weedsight.methods.maml.folding import fold_batch_norms
from weedsight.methods.maml.gradients import Maml
from weedsight.models.fcn import Fcn
from weedsight.models.losses import weighted_cross_entropy

META = parameters().xpressweed.meta
WEIGHTS = torch.ones(3, dtype=torch.float64)


def loss_of(logits, labels):
    return weighted_cross_entropy(logits.final.double(), labels, WEIGHTS)


@pytest.fixture
def episode():
    torch.manual_seed(0)
    network = Fcn([Band(name=name) for name in RGB], 2, False, widths=(8,) * 6).double()
    support, query = ((torch.rand(4, 3, 64, 64).double(), torch.rand(4, 64, 64).mul(1.7).square().long()) for _ in "ab")
    for value in network.parameters():  # The norms begin as 1 and 0, which would hide a wrong fold.
        value.data += torch.randn_like(value) * 0.1 * (value.ndim == 1)
    torch.optim.swa_utils.update_bn([support[0]], network)
    return network.eval(), support, query


def ours(network, support, query, precision=torch.float64, **changes):
    """In two chunks and with folded norms, where the references take each set whole."""
    forward = fold_batch_norms(network, precision)
    maml = Maml(lambda at, x, y: loss_of(forward(at, x), y) / 2, META.model_copy(update=changes))
    weights = {name: value.detach() for name, value in network.named_parameters()}
    gradient, _ = maml.meta_gradient(weights, *([(x[:2], y[:2]), (x[2:], y[2:])] for x, y in (support, query)))
    return torch.cat([value.flatten() for value in gradient.values()])


def flat(loss, network):
    return torch.cat([value.flatten() for value in torch.autograd.grad(loss, list(network.parameters()))])


def test_meta_gradients_equal_learn2learns_in_both_orders(episode):
    (network, support, query), gradients = episode, []
    for order in (1, 2):
        learner = MAML(network, lr=0.01, first_order=order == 1).clone()
        for _ in range(3):
            learner.adapt(loss_of(learner(support[0]), support[1]))
        gradients.append(theirs := flat(loss_of(learner(query[0]), query[1]), network))
        assert (ours(*episode, order=order, steps=3, rate=0.01, clamp=None) - theirs).norm() < 1e-4 * theirs.norm()
    assert (gradients[0] - gradients[1]).norm() > 0.01 * gradients[0].norm()


def test_half_precision_keeps_the_direction_of_the_meta_gradient(episode):
    exact, half = (ours(*episode, kind, order=2, steps=2, rate=1e-3) for kind in (torch.float64, torch.bfloat16))
    assert torch.cosine_similarity(exact, half, 0) > 0.9


def test_second_order_follows_the_clamp(episode):
    network, support, query = episode
    weights = dict(network.named_parameters())
    for _ in range(2):
        loss = loss_of(functional_call(network, weights, support[0]), support[1])
        slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
        weights = {
            name: value - 0.1 * g.clamp(-0.01, 0.01) for (name, value), g in zip(weights.items(), slopes, strict=True)
        }
    assert any((gradient.abs() > 0.01).any() for gradient in slopes)
    theirs = flat(loss_of(functional_call(network, weights, query[0]), query[1]), network)
    assert (ours(*episode, order=2, steps=2, rate=0.1, clamp=0.01) - theirs).norm() < 1e-4 * theirs.norm()


def test_a_full_episode_is_three_ways_of_twelve_and_ten():
    holds = np.eye(5, dtype=bool).repeat(30, 0)
    support, query = Episodes(holds, list("abcde"), META.episode).draw(np.random.default_rng(0))
    for shots, count in ((support, 12), (query, 10)):
        assert np.unique([way for _, way in shots], return_counts=True)[1].tolist() == [count] * 3


@pytest.mark.parametrize("seed", range(20))
def test_support_and_query_share_no_patch_however_few_there_are(seed):
    rng = np.random.default_rng(seed)
    holds = rng.random((rng.integers(2, 40), 4)) < [0.9, 0.4, 0.1, 0.02]
    holds[:2, 0] = True
    support, query = Episodes(holds, list("abcd"), META.episode).draw(rng)
    patches = [patch for patch, _ in support + query]
    assert len(patches) == len(set(patches))
    assert {way for _, way in support} == {way for _, way in query} != set()
    assert all(holds[shot] for shot in support + query)


def test_too_few_patches_are_refused_with_their_counts():
    with pytest.raises(DataError, match="dock: 1, rye: 0"):
        Episodes(np.array([[True, False]]), ["dock", "rye"], META.episode)
