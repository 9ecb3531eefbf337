"""This module holds the light FCN (fully convolutional network) of XpressWeed (Kethineni et al. 2026).

The paper is "XpressWeed: Meta-Inspired Few-Shot Adaptation for Plant Weed Segmentation".
Separable convolutions downsample to 1/64. A decoder with additive skip connections upsamples to 1/8, where three of
its scales are concatenated. Narrow layers, with a skip connection from the stem, then restore the resolution.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.base import Logits, Segmenter, conv_bn_relu, upsample

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=6, max_length=6)]
WIDTHS = (64, 128, 256, 256, 512, 512)
"""These are the widths of the encoder, from 1/2 to 1/64."""


class Float32Conv(nn.Conv2d):
    """This convolves in float32: in bf16, a CPU takes 30 times as long for a strided depthwise gradient."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            dtype = torch.promote_types(x.dtype, torch.float32)
            return self._conv_forward(x.to(dtype), self.weight.to(dtype), None).to(x.dtype)


def separable(channels: int, width: int, stride: int = 1) -> nn.Sequential:
    conv = Float32Conv if stride > 1 else nn.Conv2d
    depthwise = conv(channels, channels, 3, stride, 1, groups=channels, bias=False)
    return nn.Sequential(depthwise, *conv_bn_relu(channels, width, 1))


class Fcn(Segmenter):
    encoder: nn.ModuleList

    def __init__(self, bands: Sequence[Band], classes: int, _pretrained: bool, widths: Widths = WIDTHS) -> None:
        super().__init__(bands)
        wide, thin = widths[2], widths[0] // 2
        self.stem = conv_bn_relu(len(bands), widths[0], stride=2)
        self.encoder = nn.ModuleList(
            nn.Sequential(separable(before, width, 2 if stage else 1), separable(width, width))
            for stage, (before, width) in enumerate(pairwise([widths[0], *widths]))
        )
        self.sideways = nn.ModuleList(conv_bn_relu(width, wide, 1) for width in widths[:1:-1])
        self.branches = nn.ModuleList(separable(wide, wide) for _ in range(3))
        self.join = nn.Sequential(conv_bn_relu(3 * wide, wide, 1), separable(wide, wide // 2))
        self.from_stem = conv_bn_relu(widths[0], thin, 1)
        self.steps = nn.ModuleList(separable(channels, thin) for channels in (wide // 2, thin, thin))
        self.head = nn.Conv2d(thin, classes, 1)

    def forward(self, image: Tensor) -> Logits:
        scales = [self.stem(self.standardise(image))]
        for stage in self.encoder:
            scales.append(stage(scales[-1]))
        x, *skips = (narrow(features) for narrow, features in zip(self.sideways, scales[::-1], strict=False))
        branches = []
        for skip, branch, factor in zip(skips, self.branches, (4, 2, 1), strict=True):
            x = upsample(x, 2) + skip
            branches.append(upsample(branch(x), factor))
        x = self.steps[0](upsample(self.join(torch.cat(branches, 1)), 2))
        x = self.steps[1](upsample(x, 2) + self.from_stem(scales[0]))
        return Logits(self.head(self.steps[2](upsample(x, 2))).float())


NETWORK = Fcn
