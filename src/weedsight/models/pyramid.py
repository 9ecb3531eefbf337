"""A dense detector on a feature pyramid, after FCOS (Tian et al. 2019) and Generalized Focal Loss (Li et al. 2020).

Every cell from stride 8 up offers a box, so a seedling has many candidates and a tile no limit on its plants.
Whether a box holds a plant is learned apart from its species, so a rare weed is found as well as the crop.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.architectures import PyramidSettings
from weedsight.models.base import Candidates, Detector, conv_bn_relu, feature_encoder

STRIDES = (8, 16, 32, 64)
USUAL_SIDE = 4
"""The side of the boxes that a level is for, in its cells."""


class Pyramid(Detector):
    def __init__(self, settings: PyramidSettings, bands: Sequence[Band], classes: int, pretrained: bool) -> None:
        super().__init__(bands)
        width = settings.width
        self.encoder, channels = feature_encoder(settings.encoder, STRIDES[:3], pretrained, in_chans=len(bands))
        self.narrow = nn.ModuleList(conv_bn_relu(wide, width, 1) for wide in channels)
        self.coarsest = nn.Sequential(conv_bn_relu(width, width, stride=2), conv_bn_relu(width, width))
        self.mix = nn.ModuleList(conv_bn_relu(width, width) for _ in STRIDES)
        # The levels share their head, so that what is learned on small plants holds for large ones.
        self.shared = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in STRIDES)
        self.box, self.head = nn.Conv2d(width, 4, 3, padding=1), nn.Conv2d(width, classes + 1, 1)
        with torch.no_grad():
            self.box.weight.mul_(0.1)
            self.head.bias[-1] = -math.log(99)  # type: ignore[index]

    def forward(self, image: Tensor) -> Candidates:
        levels = [narrow(x) for narrow, x in zip(self.narrow, self.encoder(self.standardise(image)), strict=True)]
        levels.append(self.coarsest(levels[-1]))
        boxes, logits, above = [], [], None
        for x, mix, norm, stride in reversed(list(zip(levels, self.mix, self.norms, STRIDES, strict=True))):
            above = mix(x if above is None else x + F.interpolate(above, scale_factor=2.0))
            x = norm(self.shared(above)).relu()
            shift, size = self.box(x).float().chunk(2, 1)
            centre = (cell_centres(x) + shift) * stride
            half = size.clamp(max=4).exp() * (stride * USUAL_SIDE / 2)
            boxes.append(torch.cat([centre - half, centre + half], 1).flatten(2))
            logits.append(self.head(x).float().flatten(2))
        return Candidates(*(torch.cat(parts[::-1], 2).transpose(1, 2) for parts in (boxes, logits)))

    def scores(self, logits: Tensor) -> Tensor:
        return logits[..., :-1].softmax(2) * logits[..., -1:].sigmoid()


def cell_centres(level: Tensor) -> Tensor:
    """(2, H, W): across and down, in cells."""
    down, across = (torch.arange(level.shape[axis], device=level.device) for axis in (2, 3))
    return torch.stack(torch.meshgrid(across, down, indexing="xy")).float() + 0.5


def cells(image: Tensor) -> Tensor:
    """A row for each candidate of an image: its cell's centre in pixels, and its stride."""
    rows = []
    for stride in STRIDES:
        centres = cell_centres(image[..., ::stride, ::stride]).flatten(1).T * stride
        rows.append(F.pad(centres, (0, 1), value=stride))
    return torch.cat(rows)
