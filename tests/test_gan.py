"""The augment stage: the GAN, its copies, and what stands in for it."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from spandrel.architectures.ESRGAN import ESRGAN
from spandrel.architectures.GFPGAN import GFPGAN

from support import parameters, write_image
from weedsight.core.bands import RGB, Band
from weedsight.data import sample
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest
from weedsight.engine.job import Job
from weedsight.errors import ModelError
from weedsight.methods.gan import training, upscaling
from weedsight.methods.gan.scoring import plant_crops, scored_versions
from weedsight.models.gan import STYLE, ModulatedConv

SMALL = "restorer.widths=16,16,8,restorer.training.pretrained=false,"
SMALL += "restorer.training.batch=4,restorer.training.validations=1"


@pytest.fixture
def photos(tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 2, "val": 1, "test": 1}, 128)
    return tmp_path / "photos"


def trained(source, cache, folder, steps, more="seed=0"):
    settings = parameters(f"{SMALL},restorer.training.steps={steps},{more}")
    images = split(ingest(source, cache), settings.split, 0)
    folder.mkdir()
    training.train(Job(images, settings.restorer, 0, None, None, folder), folder, lambda _: lambda *_: None)
    return images, upscaling.upscaler(settings.restorer, folder, images.about.bands)


def test_nothing_from_validation_or_test_reaches_the_gan(photos, tmp_path, cache):
    """Other held-out images give the same weights and copies, bit for bit. Another training image does not."""
    results = {}
    for changed in ((), ("val", "test"), ("train",)):
        source = shutil.copytree(photos, tmp_path / f"{changed}/photos")
        for seed, part in enumerate(changed):
            write_image(
                source / part / "Imgs/patch_0000.png",
                sample.scene((128, 128), 1, np.random.default_rng(seed))[0][..., :3],
            )
        images, upscaler = trained(source, cache, source.parent / "gan", 8)
        copies = upscaling.with_copies(images, upscaler, [1, 2])
        copies = copies.where(copies.table["enlarged"] > 0)
        assert copies.table["split"].tolist() == ["train"] * 4
        results[changed] = (
            (source.parent / "gan" / training.WEIGHTS).read_bytes(),
            [pixels.tobytes() for pixels, _ in copies],
        )
    assert results[()] == results["val", "test"]
    assert results[()][0] != results["train",][0]


def test_the_gan_learns_to_restore(photos, tmp_path, cache):
    images, upscaler = trained(
        photos, cache, tmp_path / "gan", 200, "restorer.losses.perceptual=0.1"
    )  # Its perceptual encoder is random here.
    versions = scored_versions(plant_crops(images.part("val")), upscaler, [])
    assert versions["Degraded, restored"].scores["mse"] < 0.97 * versions["Degraded, bicubic"].scores["mse"]


def test_generator_and_critic_learn_from_their_own_losses_alone(photos, cache):
    settings, bands = parameters(SMALL), [Band(name=name) for name in (*RGB, "nir")]
    gan, task = (
        training.Gan(bands, (16, 16, 8)),
        training.PriorObjective(ingest(photos, cache), bands, settings.restorer, 0),
    )
    losses = task.adversarial_losses(gan, gan.restorer.decoder.sample(4), task.load(0)[0])
    for loss, learner, other in zip(losses, (gan.restorer, gan.critic), (gan.critic, gan.restorer), strict=True):
        gan.zero_grad()
        loss.backward()
        assert any(weight.grad is not None and weight.grad.any() for weight in learner.parameters())
        assert all(weight.grad is None for weight in other.parameters())


def test_a_styled_convolution_is_stylegan2s():
    layer, x, latent = ModulatedConv(4, 6), torch.randn(1, 4, 8, 8), torch.randn(1, STYLE)
    weight = layer.conv.weight * (1 + layer.style(latent))[..., None, None]
    weight = weight * weight.square().sum((1, 2, 3), keepdim=True).rsqrt()
    assert torch.allclose(layer(x, latent), F.leaky_relu(F.conv2d(x, weight, padding=1), 0.2) * 2**0.5, atol=1e-4)


def test_copies_have_their_masks_and_boxes_scaled(photos, cache):
    images = ingest(photos, cache)
    copies = upscaling.with_copies(images, upscaling.BICUBIC, [3])
    (pixels, labels), (large, large_labels) = images.part("train")[0], copies[len(images)]
    assert (large_labels[1::3, 1::3] == labels).all()
    assert np.abs(large[1::3, 1::3].astype(int) - pixels).max() <= 1
    assert (copies.boxes(len(images)).corners[:3] % 3 == 0).all()
    assert copies.stack("counts")[len(images)].tolist() == np.bincount(large_labels.ravel()).tolist()


def test_a_users_checkpoint_stands_in(tmp_path):
    torch.manual_seed(0)
    network, image = ESRGAN(num_filters=8, num_blocks=1, scale=2).eval(), torch.rand(1, 4, 64, 64)
    torch.save({"params_ema": network.state_dict()}, tmp_path / "own.pth")
    recipe = parameters(f"restorer.checkpoint={tmp_path / 'own.pth'}").restorer
    restored = upscaling.upscaler(recipe, tmp_path, [*RGB, "nir"]).restore(
        image[0].permute(1, 2, 0).numpy(), (128, 128)
    )
    with torch.no_grad():
        assert restored[..., :3] == pytest.approx(
            network(image[:, :3]).clamp(0, 1)[0].permute(1, 2, 0).numpy(), abs=1e-5
        )
    (tmp_path / "own.pth").write_text("no weights")
    with pytest.raises(ModelError, match="no checkpoint"):
        upscaling.upscaler(recipe, tmp_path, RGB)


def test_a_gfpgan_checkpoint_gets_faces_as_it_expects_them(tmp_path):
    """GFPGAN takes 512 pixels a side, and both takes and gives values from -1 to 1."""
    torch.manual_seed(0)
    network, image = GFPGAN().eval(), torch.rand(1, 3, 512, 512)
    torch.save({"params_ema": network.state_dict()}, tmp_path / "gfpgan.pth")
    recipe = parameters(f"restorer.checkpoint={tmp_path / 'gfpgan.pth'}").restorer
    restored = upscaling.upscaler(recipe, tmp_path, RGB).restore(image[0].permute(1, 2, 0).numpy(), (512, 512))
    torch.manual_seed(0)
    with torch.no_grad():
        expected = (network(image * 2 - 1)[0][0].permute(1, 2, 0).numpy() + 1) / 2
    assert np.abs(restored - expected).max() < 1e-3 * np.abs(expected).max()
