"""Augmentation of whole batches, on the device that trains."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from weedsight.labels.classes import IGNORE


def relight(images: Tensor, light: float, colour: float, rng: np.random.Generator) -> Tensor:
    """Another exposure, contrast and balance between the bands for each image."""
    count, bands = images.shape[:2]
    gain = np.exp(rng.uniform(-light, light, (count, 1, 1, 1)) + rng.uniform(-colour, colour, (count, bands, 1, 1)))
    contrast = np.exp(rng.uniform(-light, light, (count, 1, 1, 1)) * 0.6)
    level = images[:, :, ::8, ::8].mean((2, 3), keepdim=True)
    slope, lift = (torch.from_numpy(term).to(images) for term in (gain * contrast, gain * (1 - contrast)))
    return torch.addcmul(level * lift, images, slope)


def patches(like: Tensor, cells: int, share: float, rng: np.random.Generator) -> Tensor:
    """Random rounded regions that cover about `share` of an image."""
    noise = torch.from_numpy(rng.random((1, 1, cells, cells), np.float32)).to(like.device)
    smooth = F.interpolate(noise, 48, mode="bicubic")
    return F.interpolate(smooth - smooth.quantile(1 - share), like.shape[-2:], mode="bilinear")[0, 0] > 0


def mix(images: Tensor, labels: Tensor, splice: float, paste: float, rounds: int, rng: np.random.Generator) -> None:
    """Give images ground, or plants alone, from others of the batch, in place.

    Crop and weeds then stand side by side even if each plot holds only one, so the surroundings give no class away.
    """
    count, given_images, given_labels = len(images), images.clone(), labels.clone()
    for taker in range(count):
        for chance, plants_only in [(splice, False), (paste, True)] * rounds:
            if count == 1 or rng.random() >= chance:
                continue
            giver, axis = (taker + int(rng.integers(1, count))) % count, int(rng.integers(-2, 0))
            pixels, label = given_images[giver].flip(axis), given_labels[giver].flip(axis)
            region = patches(label, int(rng.integers(3, 13 if plants_only else 7)), rng.uniform(0.2, 0.8), rng)
            if plants_only:
                region &= (label != 0) & (label != IGNORE)
            images[taker].lerp_(pixels, region.to(images.dtype))
            labels[taker] = torch.where(region, label, labels[taker])
