"""Augmentation of whole batches, on the device that trains."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from weedsight.core.bands import RGB, Band
from weedsight.data.sampling.settings import AugmentSettings

LONGEST_SHAKE, MOST_NOISE = 7, 0.03


def as_images(pixels: Tensor, bands: Sequence[Band]) -> Tensor:
    """From (N, H, W, bands) at the source's depth to (N, bands, H, W) with 1 as full scale."""
    scales = torch.tensor([band.scale for band in bands], device=pixels.device).view(-1, 1, 1)
    return pixels.permute(0, 3, 1, 2).contiguous().float() / scales


def augmented(
    images: Tensor, labels: Tensor, bands: Sequence[str], settings: AugmentSettings, rng: np.random.Generator
) -> Tensor:
    """`labels` change in place, to match the images that are returned."""
    images = recoloured(images, bands, settings, rng)
    mix(images, labels, settings, rng)
    for image in images:
        if settings.shake and rng.random() < settings.shake:
            image.copy_(shaken(image, rng))
    return images


def recoloured(images: Tensor, bands: Sequence[str], settings: AugmentSettings, rng: np.random.Generator) -> Tensor:
    """The changes that move no plant: light, colour, shadows and noise."""
    images = relight(images, settings, rng)
    if (settings.hue or settings.saturation) and tuple(bands[:3]) == RGB:
        mixtures = torch.from_numpy(np.stack([_colour_turn(settings, rng) for _ in images])).to(images)
        images[:, :3] = (mixtures @ images[:, :3].flatten(2)).view_as(images[:, :3])
    for image in images:
        if settings.shadow and rng.random() < settings.shadow:
            image *= torch.from_numpy(_triangles(image.shape[1:], rng)).to(image)
        if settings.noise and rng.random() < settings.noise:
            grain = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, MOST_NOISE)
            image += torch.from_numpy(grain).to(image)
    return images


def _colour_turn(settings: AugmentSettings, rng: np.random.Generator) -> np.ndarray:
    """Hue is a turn about the axis of greys, and saturation the distance from it."""
    grey, angle = np.full((3, 3), 1 / 3), 2 * np.pi * rng.uniform(-settings.hue, settings.hue)
    turn = cv2.Rodrigues(np.full(3, angle / np.sqrt(3)))[0]
    return grey + (turn - grey) * (1 + rng.uniform(-settings.saturation, settings.saturation))


def _triangles(shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """A gain for each pixel: two triangles, each a shadow or a highlight."""
    gain = np.ones(shape, np.float32)
    for corners in rng.integers(0, shape[::-1], (2, 3, 2), np.int32):
        cv2.fillConvexPoly(gain, corners, (float(rng.choice([0.5, 1.5])),))
    return gain


def relight(images: Tensor, settings: AugmentSettings, rng: np.random.Generator) -> Tensor:
    """Another exposure, contrast and balance between the bands for each image."""
    (count, bands), light, colour = images.shape[:2], settings.light, settings.colour
    gain = np.exp(rng.uniform(-light, light, (count, 1, 1, 1)) + rng.uniform(-colour, colour, (count, bands, 1, 1)))
    contrast = np.exp(rng.uniform(-light, light, (count, 1, 1, 1)) * settings.contrast)
    level = images[:, :, ::8, ::8].mean((2, 3), keepdim=True)
    gradient, lift = (torch.from_numpy(term).to(images) for term in (gain * contrast, gain * (1 - contrast)))
    return (images * gradient).add_(level * lift)


def mix(images: Tensor, labels: Tensor, settings: AugmentSettings, rng: np.random.Generator) -> None:
    """Give images ground, or plants alone, from others of the batch, in place.

    Crop and weeds then stand side by side even if each plot holds only one, so the surroundings give no class away.
    """
    count, given_images, given_labels = len(images), images.clone(), labels.clone()
    for taker in range(count):
        for chance, plants_only in [(settings.splice, False), (settings.paste, True)] * settings.mixes:
            if count == 1 or rng.random() >= chance:
                continue
            giver, axis = (taker + int(rng.integers(1, count))) % count, int(rng.integers(-2, 0))
            pixels, label = given_images[giver].flip(axis), given_labels[giver].flip(axis)
            region = patches(label, int(rng.integers(3, 13 if plants_only else 7)), rng.uniform(0.2, 0.8), rng)
            if plants_only:
                region *= (label + 1 > 1).view(torch.uint8)  # Neither background nor IGNORE, which wraps to 0.
            weight = region.to(images.dtype)[None]
            if settings.feather:
                weight = softened(weight, int(rng.integers(1, settings.feather + 1)))
            images[taker].lerp_(pixels, weight)
            labels[taker] += region * (label - labels[taker])


def patches(like: Tensor, cells: int, share: float, rng: np.random.Generator) -> Tensor:
    """Random rounded regions of ones that cover about `share` of an image."""
    smooth = cv2.resize(rng.random((cells, cells), np.float32), (48, 48), interpolation=cv2.INTER_CUBIC)
    region = cv2.resize(smooth, like.shape[::-1]) > np.sort(smooth, None)[int((1 - share) * smooth.size)]
    return torch.from_numpy(region.view(np.uint8)).to(like.device)


def softened(image: Tensor, radius: int) -> Tensor:
    steps = np.arange(-radius, radius + 1)
    return smeared(smeared(image, np.c_[steps, 0 * steps]), np.c_[0 * steps, steps])


def shaken(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Motion blur, as the edge of a frame has from a low drone."""
    angle, reach = rng.uniform(0, np.pi), int(rng.integers(1, LONGEST_SHAKE + 1))
    path = np.outer(np.arange(-reach, reach + 1), [np.sin(angle), np.cos(angle)])
    return softened(smeared(image, path.round().astype(int)), int(rng.integers(0, 2)))


def smeared(image: Tensor, offsets: np.ndarray) -> Tensor:
    """The mean of a (bands, H, W) image moved by each (down, across) offset."""
    reach, (height, width) = int(np.abs(offsets).max()), image.shape[1:]
    padded, total = F.pad(image, (reach,) * 4, "replicate"), torch.zeros_like(image)
    for top, left in (offsets + reach).tolist():
        total += padded[:, top : top + height, left : left + width]
    return total.div_(len(offsets))
