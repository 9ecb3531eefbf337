"""This segmenter is small enough to learn one field in a minute, with no pretraining."""

from collections.abc import Sequence
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.base import Logits, Segmenter, conv_bn_relu, upsample


class Tiny(Segmenter):
    """It is a U-Net of three levels, the finest at `stride` pixels. Each place there answers for two by two."""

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

    def forward(self, image: Tensor) -> Logits:
        fine = self.fine(self.standardise(image))
        middle = self.middle(fine)
        middle = self.middle_up(middle + F.interpolate(self.coarse(middle), scale_factor=2))
        fine = self.fine_up(fine + F.interpolate(middle, scale_factor=2))
        return Logits(upsample(F.pixel_shuffle(self.head(fine), 2).float().contiguous(), self.stride // 2))


NETWORK = Tiny
