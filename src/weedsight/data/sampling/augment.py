"""This module augments whole batches, on the training device."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from weedsight.core.bands import RGB, Band
from weedsight.data.sampling.settings import AugmentSettings

MAX_MOTION_BLUR, MAX_NOISE = 7, 0.03


def as_images(pixels: Tensor, bands: Sequence[Band]) -> Tensor:
    """Convert (N, H, W, bands) pixels at the source's bit depth to (N, bands, H, W) floats with 1 as full scale."""
    scales = torch.tensor([band.scale for band in bands], device=pixels.device).view(-1, 1, 1)
    return pixels.permute(0, 3, 1, 2).contiguous().float() / scales


def augmented(
    images: Tensor, labels: Tensor, bands: Sequence[str], settings: AugmentSettings, rng: np.random.Generator
) -> Tensor:
    """Return a batch with photometric changes, mixing and motion blur. `labels` are changed in place to match."""
    images = recoloured(images, bands, settings, rng)
    mix(images, labels, settings, rng)
    for image in images:
        if settings.shake and rng.random() < settings.shake:
            image.copy_(motion_blur(image, rng))
    return images


def recoloured(images: Tensor, bands: Sequence[str], settings: AugmentSettings, rng: np.random.Generator) -> Tensor:
    """Apply the photometric augmentations, which move no plant: light, colour, shadows and noise."""
    images = relight(images, settings, rng)
    if (settings.hue or settings.saturation) and tuple(bands[:3]) == RGB:
        matrices = torch.from_numpy(np.stack([_hue_saturation_matrix(settings, rng) for _ in images])).to(images)
        images[:, :3] = (matrices @ images[:, :3].flatten(2)).view_as(images[:, :3])
    for image in images:
        if settings.shadow and rng.random() < settings.shadow:
            image *= torch.from_numpy(_shadow_gain(image.shape[1:], rng)).to(image)
        if settings.noise and rng.random() < settings.noise:
            noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, MAX_NOISE)
            image += torch.from_numpy(noise).to(image)
    return images


def _hue_saturation_matrix(settings: AugmentSettings, rng: np.random.Generator) -> np.ndarray:
    """Return a random RGB matrix: hue rotates about the grey axis, and saturation scales the distance from it."""
    grey, angle = np.full((3, 3), 1 / 3), 2 * np.pi * rng.uniform(-settings.hue, settings.hue)
    rotation = cv2.Rodrigues(np.full(3, angle / np.sqrt(3)))[0]
    return grey + (rotation - grey) * (1 + rng.uniform(-settings.saturation, settings.saturation))


def _shadow_gain(shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Return a gain for each pixel that draws two random triangles, each a shadow or a highlight."""
    gain = np.ones(shape, np.float32)
    for corners in rng.integers(0, shape[::-1], (2, 3, 2), np.int32):
        cv2.fillConvexPoly(gain, corners, (float(rng.choice([0.5, 1.5])),))
    return gain


def relight(images: Tensor, settings: AugmentSettings, rng: np.random.Generator) -> Tensor:
    """Give each image a random exposure, contrast and balance between the bands."""
    (count, bands), light, colour = images.shape[:2], settings.light, settings.colour
    gain = np.exp(rng.uniform(-light, light, (count, 1, 1, 1)) + rng.uniform(-colour, colour, (count, bands, 1, 1)))
    contrast = np.exp(rng.uniform(-light, light, (count, 1, 1, 1)) * settings.contrast)
    level = images[:, :, ::8, ::8].mean((2, 3), keepdim=True)
    slope, offset = (torch.from_numpy(term).to(images) for term in (gain * contrast, gain * (1 - contrast)))
    return (images * slope).add_(level * offset)


def mix(images: Tensor, labels: Tensor, settings: AugmentSettings, rng: np.random.Generator) -> None:
    """Paste regions, or their plants alone, into each image from others of the batch, in place.

    Crop and weeds then stand side by side even if each plot holds only one, so the surroundings give no class away.
    """
    count, donor_images, donor_labels = len(images), images.clone(), labels.clone()
    for target in range(count):
        for chance, plants_only in [(settings.splice, False), (settings.paste, True)] * settings.mixes:
            if count == 1 or rng.random() >= chance:
                continue
            donor, axis = (target + int(rng.integers(1, count))) % count, int(rng.integers(-2, 0))
            pixels, label = donor_images[donor].flip(axis), donor_labels[donor].flip(axis)
            region = patches(label, int(rng.integers(3, 13 if plants_only else 7)), rng.uniform(0.2, 0.8), rng)
            if plants_only:
                region *= (label + 1 > 1).view(torch.uint8)  # Neither background nor IGNORE, which wraps to 0.
            weight = region.to(images.dtype)[None]
            if settings.feather:
                weight = softened(weight, int(rng.integers(1, settings.feather + 1)))
            images[target].lerp_(pixels, weight)
            labels[target] += region * (label - labels[target])


def patches(like: Tensor, cells: int, share: float, rng: np.random.Generator) -> Tensor:
    """Return a mask of random rounded regions that cover about `share` of an image."""
    smooth = cv2.resize(rng.random((cells, cells), np.float32), (48, 48), interpolation=cv2.INTER_CUBIC)
    region = cv2.resize(smooth, like.shape[::-1]) > np.sort(smooth, None)[int((1 - share) * smooth.size)]
    return torch.from_numpy(region.view(np.uint8)).to(like.device)


def softened(image: Tensor, radius: int) -> Tensor:
    """Apply a box blur of `radius` pixels."""
    steps = np.arange(-radius, radius + 1)
    return smeared(smeared(image, np.c_[steps, 0 * steps]), np.c_[0 * steps, steps])


def motion_blur(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Apply a random motion blur, like that at the edge of a frame from a low drone."""
    angle, radius = rng.uniform(0, np.pi), int(rng.integers(1, MAX_MOTION_BLUR + 1))
    path = np.outer(np.arange(-radius, radius + 1), [np.sin(angle), np.cos(angle)])
    return softened(smeared(image, path.round().astype(int)), int(rng.integers(0, 2)))


def smeared(image: Tensor, offsets: np.ndarray) -> Tensor:
    """Return the mean of a (bands, H, W) image shifted by each (row, column) offset."""
    pad, (height, width) = int(np.abs(offsets).max()), image.shape[1:]
    padded, total = F.pad(image, (pad,) * 4, "replicate"), torch.zeros_like(image)
    for top, left in (offsets + pad).tolist():
        total += padded[:, top : top + height, left : left + width]
    return total.div_(len(offsets))
