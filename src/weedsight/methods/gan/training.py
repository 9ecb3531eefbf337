"""The GAN has two objectives: its decoder trains first, as the generative prior, and then the restorer around it.

Both see training images alone, also when they validate.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from weedsight.core.bands import Band
from weedsight.data.sampling.augment import as_images
from weedsight.data.sampling.crops import Crops, plant_counts
from weedsight.data.sampling.degrade import degraded
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.fitting import fit_network
from weedsight.engine.job import Job
from weedsight.engine.planning import measured_bands
from weedsight.engine.settings import Logger
from weedsight.engine.trainer import Batch
from weedsight.methods.recipes import RestorerRecipe
from weedsight.models import networks
from weedsight.models.base import BaseNetwork, feature_encoder
from weedsight.models.gan import CONSTANT_SIDE, Discriminator, Restorer

WEIGHTS, RECORD = "restorer.safetensors", "restorer.json"
PENALTY_EVERY, PREVIEW_STEPS = 16, 100


class Gan(BaseNetwork):
    def __init__(self, bands: list[Band], widths: tuple[int, ...]) -> None:
        super().__init__(bands)
        self.restorer, self.critic = Restorer(len(bands), widths), Discriminator(len(bands), widths)
        self.to(memory_format=torch.channels_last)

    def answer(self, image: Tensor) -> Tensor:
        return self.restorer(self.standardise(image))[0].float() * self.std + self.mean


class PriorObjective:
    """Generator and discriminator learn in one step: each one's part of the loss reaches its own weights alone."""

    takes_gradients = True

    def __init__(self, images: Manifest, bands: list[Band], recipe: RestorerRecipe, seed: int) -> None:
        counts, side = plant_counts(images), CONSTANT_SIDE << len(recipe.widths) - 1
        self.sampler = Crops(images, counts, (side, side), AugmentSettings())
        self.bands, self.recipe, self.seed, self.step = bands, recipe, seed, 0
        self.steps_per_epoch = counts.sum() / side**2 / recipe.training.batch

    def load(self, step: int) -> Batch:
        pixels = torch.from_numpy(self.sampler.batch(step, self.recipe.training.batch, self.seed)[0])
        return (as_images(pixels, self.bands),)

    def augment(self, batch: Batch, step: int) -> Batch:
        self.step = step
        return batch

    def loss(self, gan: Gan, batch: Batch) -> Tensor:
        return sum(self.adversarial_losses(gan, gan.restorer.decoder.sample(len(batch[0])), gan.standardise(batch[0])))  # type: ignore[return-value]

    def adversarial_losses(self, gan: Gan, fake: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Return the generator's loss and the discriminator's, with an R1 penalty in every sixteenth step."""
        fixed = {name: weight.detach() for name, weight in gan.critic.named_parameters()}
        generator_loss = F.softplus(-functional_call(gan.critic, fixed, fake)).mean()
        real_logits = gan.critic(real := real.detach().requires_grad_(self.step % PENALTY_EVERY == 0))
        discriminator_loss = F.softplus(gan.critic(fake.detach())).mean() + F.softplus(-real_logits).mean()
        if real.requires_grad:
            (gradient,) = torch.autograd.grad(real_logits.sum(), real, create_graph=True)
            penalty = self.recipe.losses.r1 / 2 * PENALTY_EVERY * gradient.square().sum((1, 2, 3)).mean()
            discriminator_loss = discriminator_loss + penalty
        return generator_loss, discriminator_loss

    def validate(self, gan: Gan) -> dict[str, float]:
        """Score how close generated crops are to real ones in their bands' means and standard deviations."""
        real = gan.standardise(self.load(0)[0].to(gan.mean.device))
        with torch.no_grad():
            ours, theirs = (torch.stack(torch.std_mean(x, (0, 2, 3))) for x in (gan.restorer.decoder.sample(32), real))
        return {"likeness": -F.l1_loss(ours, theirs).item()}


class RestorerObjective(PriorObjective):
    def __init__(
        self, images: Manifest, bands: list[Band], recipe: RestorerRecipe, seed: int, perceptual_encoder: nn.Module
    ) -> None:
        super().__init__(images, bands, recipe, seed)
        self.perceptual_encoder = perceptual_encoder.eval().requires_grad_(False)

    def load(self, step: int) -> Batch:
        (clean,), rng = super().load(step), np.random.default_rng([self.seed, step, 3])
        low_quality = np.stack([degraded(image, rng) for image in clean.permute(0, 2, 3, 1).contiguous().numpy()])
        return clean, torch.from_numpy(low_quality).permute(0, 3, 1, 2)

    def loss(self, gan: Gan, batch: Batch) -> Tensor:
        (clean, low_quality), weights = map(gan.standardise, batch), self.recipe.losses
        restored, previews = gan.restorer(low_quality)
        loss = weights.pixel * F.l1_loss(restored, clean)
        encoder = self.perceptual_encoder.to(clean.device)
        for ours, theirs in zip(encoder(restored), encoder(clean), strict=True):
            loss = loss + weights.perceptual * F.l1_loss(ours, theirs)
            loss = loss + weights.style * F.l1_loss(_gram(ours), _gram(theirs))
        if self.step < PREVIEW_STEPS:
            loss = loss + sum(F.l1_loss(image, F.adaptive_avg_pool2d(clean, image.shape[-1])) for image in previews)
        generator_loss, discriminator_loss = self.adversarial_losses(gan, restored, clean)
        return loss + weights.adversarial * generator_loss + discriminator_loss

    def validate(self, gan: Gan) -> dict[str, float]:
        clean, low_quality = (part.to(gan.mean.device) for part in self.load(0))
        with torch.no_grad():
            return {"psnr": -10 * F.mse_loss(gan.answer(low_quality), clean).log10().item()}


def _gram(features: Tensor) -> Tensor:
    flat = features.flatten(2)
    return flat @ flat.transpose(1, 2) / flat[0].numel()


def train(job: Job[RestorerRecipe], folder: Path, logger_of: Callable[[str], Logger]) -> None:
    recipe, images = job.recipe, job.manifest.part("train")
    bands = measured_bands(images)
    torch.manual_seed(job.seed)
    gan = Gan(bands, recipe.widths)
    encoder, _ = feature_encoder(recipe.perceptual_encoder, (4, 8, 16), recipe.training.pretrained, in_chans=len(bands))
    prior = PriorObjective(images, bands, recipe, job.seed)
    fit_network(job, gan, prior, recipe.training, "prior", logger_of("prior"), recipe.prior_share)
    gan.restorer.begin_as_identity()
    restoring = RestorerObjective(images, bands, recipe, job.seed + 1, encoder.to(memory_format=torch.channels_last))
    fit_network(job, gan, restoring, recipe.training, "restorer", logger_of("restorer"), 1 - recipe.prior_share)
    networks.save(gan, folder / WEIGHTS)
    (folder / RECORD).write_text(json.dumps({"bands": [band.model_dump() for band in bands], "widths": recipe.widths}))
