import runpy

import pytest
import torch
import torch.nn.functional as F

from support import ROOT, SHARED, needs_shared, parameters
from weedsight.core.bands import Band
from weedsight.core.classes import IGNORE
from weedsight.errors import ModelError
from weedsight.models import networks
from weedsight.models.base import Logits, Segmenter
from weedsight.models.losses import box_sum, swnet_loss
from weedsight.models.tiny import Tiny

DEFAULTS, PAPER = parameters(), parameters(env="paper").swnet


def bands(*names):
    return [Band(name=name, mean=0, std=1) for name in names]


def built(architecture, bands, classes, pretrained=False):
    return networks.network_class(architecture.kind)(bands, classes, pretrained, **architecture.arguments)


def blobs(count, side, classes=1):
    noise = F.interpolate(torch.rand(count, 1, 8, 8, generator=torch.Generator().manual_seed(0)), side, mode="bilinear")
    return ((noise[:, 0] - 0.5) * 8).ceil().clamp(0, classes).byte()


@pytest.fixture(scope="module")
def published():
    return built(PAPER.network, bands("red", "green", "blue", "nir"), 1, pretrained=False)


def test_the_paper_recipe_is_the_published_one(published):
    assert sum(parameter.numel() for parameter in published.parameters()) == 42_322_097
    assert (PAPER.resize, PAPER.training.epochs, PAPER.training.batch, PAPER.training.rate) == (416, 200, 10, 1e-4)


@needs_shared
def test_the_published_network_and_loss_equal_an_independent_one(published):
    plain = runpy.run_path(SHARED / "yardsticks/plain_swnet.py")
    theirs = plain["PlainSwnet"]()
    runpy.run_path(ROOT / "benchmarks/yardsticks.py")["copy_weights"](published, theirs)
    image, labels = torch.rand(2, 4, 96, 128), blobs(2, (96, 128))
    with torch.no_grad():
        ours, expected = published(image), theirs(image[:, :3], image[:, [3, 3, 3]])
    torch.testing.assert_close([ours.heads, ours.final, ours.edge], list(expected), atol=2e-4, rtol=1e-3)
    torch.testing.assert_close(
        swnet_loss(ours, labels, pooled=False, boundary_gain=PAPER.training.boundary_gain),
        plain["plain_loss"](*expected, labels[:, None].float()),
    )


@pytest.mark.parametrize("arm", DEFAULTS.swnet_ablation.arms)
@pytest.mark.parametrize("names", [("nir",), ("red", "nir"), ("red", "green", "blue", "rededge", "nir")])
def test_every_arm_predicts_at_full_resolution_and_trains_all_its_weights(arm, names):
    settings = DEFAULTS.swnet_ablation.recipes(DEFAULTS.swnet)[arm].network
    network = built(settings, bands(*names), 3, False)
    logits = network(torch.rand(2, len(names), 64, 128))
    assert logits.final.shape == (2, 3, 64, 128)
    swnet_loss(logits, blobs(2, (64, 128), 3), pooled=True, boundary_gain=5).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def test_the_default_network_judges_no_pixel_by_ground_far_away():
    network = built(DEFAULTS.swnet.network, bands("red", "nir"), 2, False).eval()
    image = torch.rand(1, 2, 64, 1536)
    changed = torch.cat([image[..., :1152], image[..., 1152:] * 5], 3)
    with torch.no_grad():
        torch.testing.assert_close(
            network(image).final[..., :128], network(changed).final[..., :128], atol=1e-6, rtol=0
        )


def test_weights_that_cannot_be_had_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match=r"pvt_v2_b2.*pretrained=false"):
        built(PAPER.network, bands("red", "nir"), 1, pretrained=True)


def test_box_sum_equals_pooling():
    x = torch.rand(2, 3, 40, 50)
    torch.testing.assert_close(box_sum(x, 31), F.avg_pool2d(x, 31, 1, 15, divisor_override=1), atol=1e-3, rtol=1e-5)


def test_ignored_pixels_give_no_gradient():
    labels = blobs(2, 64, 2)
    labels[:, :20] = IGNORE
    final, edge = torch.randn(2, 2, 64, 64, requires_grad=True), torch.randn(2, 1, 64, 64, requires_grad=True)
    swnet_loss(Logits(final, (), edge), labels, pooled=True, boundary_gain=5).backward()
    for logits in (final, edge):
        assert not logits.grad[:, :, :20].any()
        assert logits.grad[:, :, 21:].all()


@pytest.mark.parametrize("stride", [2, 4])
def test_the_tiny_networks_quick_answer_is_the_softmax_of_its_logits(stride):
    torch.manual_seed(0)
    network, image = Tiny([Band(name="red")], 3, False, stride), torch.rand(2, 1, 64, 96)
    with torch.no_grad():
        network.head.weight *= 8
        quick, plain = network.answer(image).int(), Segmenter.answer(network, image).int()
    assert plain.float().std() > 50
    assert (quick - plain)[..., 1:-1, 1:-1].abs().max() <= 1
