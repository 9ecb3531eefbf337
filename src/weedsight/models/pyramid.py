"""A dense detector on a feature pyramid, after FCOS (Tian et al. 2019) and Generalized Focal Loss (Li et al. 2020).

Every cell from stride 8 up offers a box, so a seedling has many candidates and a tile no limit on its plants.
Whether a box holds a plant is learned apart from its species, so a rare weed is found as well as the crop.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from weedsight.core.bands import Band
from weedsight.models.base import Candidates, Detector, Targets, conv_bn_relu, feature_encoder

STRIDES = (8, 16, 32, 64)
CELLS_PER_PLANT, LEVEL_SPREAD, GIOU_WEIGHT = 10, 0.6, 2
USUAL_SIDE = 4
"""The side of the boxes that a level is for, in its cells."""


class Pyramid(Detector):
    def __init__(
        self, bands: Sequence[Band], classes: int, pretrained: bool, encoder: str, width: PositiveInt = 64
    ) -> None:
        super().__init__(bands)
        self.encoder, channels = feature_encoder(encoder, STRIDES[:3], pretrained, in_chans=len(bands))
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

    def loss(self, found: Candidates, plants: Targets, unknown: Tensor) -> Tensor:
        """Teach a plant to the cells near its centre, on the levels for its size, with their IoU as the score."""
        grid, (low, high) = cells(unknown[:, None]), plants.corners.chunk(2, 2)
        places, strides = grid[:, :2], grid[:, 2:]
        with torch.no_grad():
            centres, sides = (low + high) / 2, (high - low).clamp(min=1)
            spread = torch.maximum(sides[:, :, None] / 5, strides / 2)
            level = (sides.prod(2).sqrt() / USUAL_SIDE).clamp(STRIDES[0], STRIDES[-1])
            off_level = (level[..., None] / strides[:, 0]).log2() / LEVEL_SPREAD
            fit = (-((places - centres[:, :, None]) / spread).square().sum(3) / 2 - off_level.square() / 2).exp()
            fit *= plants.classes[..., None] > 0
            fit *= (fit >= fit.topk(CELLS_PER_PLANT, 2).values[..., -1:]) & (fit > 0.05)
            weight, owner = (fit / fit.amax(2, keepdim=True).clamp(min=1e-6)).max(1)
            taught = weight > 0
            corners, weight = plants.corners.take_along_dim(owner[..., None], 1)[taught], weight[taught]
            quality = torch.zeros_like(taught, dtype=torch.float32)
            quality[taught] = _iou(found.boxes[taught], corners) * weight.sqrt()
            known = taught | (unknown[:, places[:, 1].long(), places[:, 0].long()] == 0)

        presence, total = found.logits[..., -1], weight.sum().clamp(min=1)
        focal = (
            F.binary_cross_entropy_with_logits(presence, quality, reduction="none")
            * (presence.sigmoid() - quality) ** 2
        )
        species = F.cross_entropy(
            found.logits[taught][:, :-1], plants.classes.gather(1, owner)[taught] - 1, reduction="none"
        )
        outline = generalized_box_iou_loss(found.boxes[taught], corners)
        return ((focal * known).sum() + ((species / 2 + GIOU_WEIGHT * outline) * weight).sum()) / total


def _iou(first: Tensor, second: Tensor) -> Tensor:
    shared = (
        (torch.minimum(first[:, 2:], second[:, 2:]) - torch.maximum(first[:, :2], second[:, :2])).clamp(min=0).prod(1)
    )
    return shared / (sum((box[:, 2:] - box[:, :2]).prod(1) for box in (first, second)) - shared).clamp(min=1e-6)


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


NETWORK = Pyramid
