"""Grad-CAM shows where in a plant's image a classifier finds its class."""

import math

import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import Tensor

from weedsight.core.card import SavedModel
from weedsight.data.imagery.photos import squared
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.augment import as_images
from weedsight.models import networks
from weedsight.tasks.examples import Example, Gallery, Heatmap

PER_CLASS = 2


def grad_cams(images: ModelImages, model: SavedModel) -> Gallery:
    """Show some plants of each class beside their heat maps."""
    card, tags, shown = images.card, images.tags(), []
    network = networks.load(model, "best")
    channels_last = getattr(network.encoder, "output_fmt", "") == "NHWC"

    def as_map(features: Tensor) -> Tensor:
        if features.ndim == 3:  # A transformer's tokens, after those that stand for no place.
            side = math.isqrt(features.shape[1])
            return features[:, -(side**2) :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return features.permute(0, 3, 1, 2) if channels_last else features

    with GradCAM(network, [network.tap], as_map) as cam:
        for index in np.unique(tags[tags > 0]).tolist():
            members = np.flatnonzero(tags == index)
            chosen = members[:: math.ceil(len(members) / PER_CLASS)]
            pixels = np.stack([squared(images.pixels(member), card.resize or 0, card.keep_shape) for member in chosen])
            targets = [ClassifierOutputTarget(index - 1)] * len(pixels)
            heat = cam(as_images(torch.from_numpy(pixels), card.bands), targets)
            name = card.classes[index - 1].name
            shown += [Example(name, plant, [None, Heatmap(own)]) for plant, own in zip(pixels, heat, strict=True)]
    text = "Red is where the network finds the class. If that is the soil, it has learned the place, not the plant."
    return Gallery("Grad-CAM", text, card, shown)
