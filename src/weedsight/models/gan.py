"""This module holds a restoration GAN of GFPGAN's design (Wang et al. 2021), sized for plants.

A U-Net maps a degraded image to latent codes and, at each resolution, to a scale and a shift for half the channels
(CS-SFT) of a StyleGAN2 decoder (Karras et al. 2020). The decoder's constant input is tiled, so any image size works.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.models.base import upsample

STYLE, CONSTANT_SIDE = 64, 8


def _conv(channels: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2)
    nn.init.kaiming_normal_(conv.weight, 0.2)
    return nn.Sequential(conv, nn.LeakyReLU(0.2))


class ModulatedConv(nn.Module):
    """This is a modulated convolution. It scales input and output in place of the weights, which batches better."""

    def __init__(self, channels: int, width: int, to_image: bool = False) -> None:
        super().__init__()
        kernel, self.to_image = 1 if to_image else 3, to_image
        self.conv = nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False)
        self.style, self.noise = nn.Linear(STYLE, channels), nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(width, 1, 1))

    def forward(self, x: Tensor, latent: Tensor) -> Tensor:
        style = 1 + self.style(latent)
        x = self.conv(x * style[..., None, None].to(x.dtype))
        if self.to_image:
            return x + self.bias
        x = x * F.linear(style.square(), self.conv.weight.square().sum((2, 3))).add(1e-6).rsqrt()[..., None, None]
        noise = (self.noise * torch.randn_like(x[:, :1])).to(x.dtype)
        return F.leaky_relu(x + noise + self.bias.to(x.dtype), 0.2) * math.sqrt(2)


class Decoder(nn.Module):
    """This StyleGAN2 decoder is the generative prior. `widths` run from the coarsest resolution to the finest."""

    def __init__(self, bands: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.mapping = nn.Sequential(*(m for _ in range(3) for m in (nn.Linear(STYLE, STYLE), nn.LeakyReLU(0.2))))
        self.constant = nn.Parameter(torch.randn(1, widths[0], CONSTANT_SIDE, CONSTANT_SIDE))
        self.levels: Any = nn.ModuleList()
        for before, width in pairwise([widths[0], *widths]):
            first, second = ModulatedConv(before, width), ModulatedConv(width, width)
            self.levels.append(nn.ModuleList([first, second, ModulatedConv(width, bands, to_image=True)]))

    def sample(self, count: int) -> Tensor:
        latent = self.mapping(torch.randn(count, STYLE, device=self.constant.device)) * 4
        return self([latent] * len(self.levels), (CONSTANT_SIDE, CONSTANT_SIDE))

    def forward(self, latents: Sequence[Tensor], size: Sequence[int], conditions: Sequence[Tensor] = ()) -> Tensor:
        x = self.constant.repeat(len(latents[0]), 1, *(math.ceil(side / CONSTANT_SIDE) for side in size))
        x, image = x[..., : size[0], : size[1]].contiguous(memory_format=torch.channels_last), None
        for level, (latent, (first, second, to_image)) in enumerate(zip(latents, self.levels, strict=True)):
            x = first(upsample(x, 2 if level else 1), latent)
            if conditions:
                (kept, modulated), (scale, shift) = x.chunk(2, 1), conditions[level].chunk(2, 1)
                x = torch.cat([kept, modulated * (1 + scale) + shift], 1)
            x = second(x, latent)
            image = to_image(x, latent) + (0 if image is None else upsample(image, 2))
        return image  # type: ignore[return-value]


class Residual(nn.Module):
    def __init__(self, channels: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(channels, width, stride=stride), _conv(width, width))
        self.skip = nn.Sequential(nn.AvgPool2d(stride), nn.Conv2d(channels, width, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.skip(x)) * math.sqrt(0.5)


def _downsampler(bands: int, widths: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(_conv(bands, widths[-1]), *(Residual(*pair, 2) for pair in pairwise(widths[::-1])))


class Restorer(nn.Module):
    """This generator restores standardised images. It adds a residual to its input, so a plant keeps its identity."""

    def __init__(self, bands: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.decoder, self.down = Decoder(bands, widths), _downsampler(bands, widths)
        self.up = nn.ModuleList(_conv(*pair, 1) for pair in pairwise(widths))
        self.codes = nn.Linear(widths[0], STYLE * len(widths))
        self.merge = nn.ModuleList(_conv(width, width) for width in widths)
        self.conditions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths)
        self.previews = nn.ModuleList(nn.Conv2d(width, bands, 1) for width in widths)

    def begin_as_identity(self) -> None:
        """Zero the prior's to-image layers, whose output would be noise on the input. Its features are kept."""
        for *_, to_image in self.decoder.levels:
            nn.init.zeros_(to_image.conv.weight)
            nn.init.zeros_(to_image.bias)

    def forward(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the restored image and, in training, the U-Net's own reconstruction at each resolution."""
        skips: list[Tensor] = []
        x = image
        for stage in self.down:
            skips.insert(0, x := stage(x))
        latents, levels = self.codes(x.mean((2, 3))).chunk(len(skips), 1), [self.merge[0](x)]
        for up, merge, skip in zip(self.up, self.merge[1:], skips[1:], strict=True):
            levels.append(merge(upsample(up(levels[-1]), 2) + skip))
        conditions = [condition(level) for condition, level in zip(self.conditions, levels, strict=True)]
        previews = [preview(level) for preview, level in zip(self.previews, levels, strict=True) if self.training]
        return image + self.decoder(latents, x.shape[2:], conditions), previews


class Discriminator(nn.Module):
    """This is StyleGAN2's residual discriminator, with its minibatch standard deviation feature."""

    def __init__(self, bands: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.down = _downsampler(bands, widths)
        self.judge = nn.Sequential(_conv(widths[0] + 1, widths[0]), nn.Conv2d(widths[0], 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        x = self.down(image)
        batch_std = x.float().var(0, correction=0).add(1e-8).sqrt().mean().to(x.dtype)
        return self.judge(torch.cat([x, batch_std.expand_as(x[:, :1])], 1)).float().mean((1, 2, 3))
