"""This segmenter is small enough to learn one field in a minute, with no pretraining."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.base import Logits, Segmenter, conv_bn_relu, upsample


class Tiny(Segmenter):
    """It is a U-Net of three levels, the finest at `stride` pixels. Each place there answers for two by two."""

    spread: Tensor

    def __init__(
        self, bands: Sequence[Band], classes: int, pretrained: bool, stride: Literal[2, 4] = 4, width: int = 32
    ) -> None:
        super().__init__(bands)
        self.stride, wide, narrow = stride, width * 3 // 2, width * 3 // 4
        stem = nn.Conv2d(len(bands), narrow, 4, stride, (4 - stride) // 2, bias=False)
        self.fine = nn.Sequential(stem, nn.BatchNorm2d(narrow), nn.ReLU(inplace=True))
        self.middle = nn.Sequential(conv_bn_relu(narrow, width, stride=2), conv_bn_relu(width, width))
        self.coarse = nn.Sequential(
            conv_bn_relu(width, wide, stride=2), conv_bn_relu(wide, wide), nn.Conv2d(wide, width, 1)
        )
        self.middle_up, self.fine_up = conv_bn_relu(width, narrow), conv_bn_relu(narrow, width // 2)
        self.head = nn.Conv2d(width // 2, classes * 4, 3, padding=1)
        self.register_buffer("spread", _spreading_kernel(stride), persistent=False)

    def _coarse_logits(self, image: Tensor) -> Tensor:
        fine = self.fine(self.standardise(image))
        middle = self.middle(fine)
        middle = self.middle_up(middle + F.interpolate(self.coarse(middle), scale_factor=2))
        return self.head(self.fine_up(fine + F.interpolate(middle, scale_factor=2)))

    def forward(self, image: Tensor) -> Logits:
        return Logits(_enlarged(self._coarse_logits(image), self.stride))

    def answer(self, image: Tensor) -> Tensor:
        """Give the softmax of `forward` with a cell's pixels as channels. At full size it takes most of the time."""
        coarse = F.pad(self._coarse_logits(image), (1, 1, 1, 1), "replicate")
        odds = [F.conv2d(logits, self.spread).float().clamp(max=60).exp() for logits in coarse.split(4, 1)]
        background = 255 / (1 + reduce(torch.add, odds))
        layers = [(layer + 0.5).to(torch.uint8) for layer in (background, *(one * background for one in odds))]
        return F.pixel_shuffle(torch.cat(layers, 1), self.stride)


def _enlarged(logits: Tensor, stride: int) -> Tensor:
    return upsample(F.pixel_shuffle(logits, 2).float().contiguous(), stride // 2)


def _spreading_kernel(stride: int) -> Tensor:
    """Return `_enlarged` as a convolution, from a cell's four logits to its pixels, by its answer to single ones."""
    impulses = F.pad(torch.eye(4).view(4, 4, 1, 1), (2, 2, 2, 2))
    answers = F.pixel_unshuffle(_enlarged(impulses, stride), stride)[..., 1:4, 1:4]
    return answers.transpose(0, 1).flip(2, 3).contiguous()


NETWORK = Tiny
