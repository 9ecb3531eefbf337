"""This dense feature-pyramid detector follows FCOS (Tian et al. 2019) and Generalized Focal Loss (Li et al. 2020).

Every cell from stride 8 up proposes a box, so a seedling has many candidates and a tile may hold any number of plants.
Objectness is learned apart from the species, so a rare weed is found as well as the crop.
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
BASE_SIDE = 4
"""Each pyramid level is meant for boxes with a side of this many of its cells."""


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
            half = size.clamp(max=4).exp() * (stride * BASE_SIDE / 2)
            boxes.append(torch.cat([centre - half, centre + half], 1).flatten(2))
            logits.append(self.head(x).float().flatten(2))
        return Candidates(*(torch.cat(parts[::-1], 2).transpose(1, 2) for parts in (boxes, logits)))

    def scores(self, logits: Tensor) -> Tensor:
        return logits[..., :-1].softmax(2) * logits[..., -1:].sigmoid()

    def loss(self, found: Candidates, plants: Targets, unknown: Tensor) -> Tensor:
        """Return the loss. Cells near a plant's centre, on levels for its size, are positives and learn their IoU."""
        grid, (low, high) = cells(unknown[:, None]), plants.corners.chunk(2, 2)
        points, strides = grid[:, :2], grid[:, 2:]
        with torch.no_grad():
            centres, sides = (low + high) / 2, (high - low).clamp(min=1)
            sigma = torch.maximum(sides[:, :, None] / 5, strides / 2)
            level = (sides.prod(2).sqrt() / BASE_SIDE).clamp(STRIDES[0], STRIDES[-1])
            off_level = (level[..., None] / strides[:, 0]).log2() / LEVEL_SPREAD
            affinity = (-((points - centres[:, :, None]) / sigma).square().sum(3) / 2 - off_level.square() / 2).exp()
            affinity *= plants.classes[..., None] > 0
            affinity *= (affinity >= affinity.topk(CELLS_PER_PLANT, 2).values[..., -1:]) & (affinity > 0.05)
            weight, assigned = (affinity / affinity.amax(2, keepdim=True).clamp(min=1e-6)).max(1)
            positive = weight > 0
            corners, weight = plants.corners.take_along_dim(assigned[..., None], 1)[positive], weight[positive]
            quality = torch.zeros_like(positive, dtype=torch.float32)
            quality[positive] = _iou(found.boxes[positive], corners) * weight.sqrt()
            known = positive | (unknown[:, points[:, 1].long(), points[:, 0].long()] == 0)

        objectness, total = found.logits[..., -1], weight.sum().clamp(min=1)
        cross_entropy = F.binary_cross_entropy_with_logits(objectness, quality, reduction="none")
        focal = cross_entropy * (objectness.sigmoid() - quality) ** 2
        classes = plants.classes.gather(1, assigned)[positive] - 1
        class_loss = F.cross_entropy(found.logits[positive][:, :-1], classes, reduction="none")
        box_loss = generalized_box_iou_loss(found.boxes[positive], corners)
        return ((focal * known).sum() + ((class_loss / 2 + GIOU_WEIGHT * box_loss) * weight).sum()) / total


def _iou(first: Tensor, second: Tensor) -> Tensor:
    sides = torch.minimum(first[:, 2:], second[:, 2:]) - torch.maximum(first[:, :2], second[:, :2])
    overlap = sides.clamp(min=0).prod(1)
    return overlap / (sum((box[:, 2:] - box[:, :2]).prod(1) for box in (first, second)) - overlap).clamp(min=1e-6)


def cell_centres(level: Tensor) -> Tensor:
    """Return the (2, H, W) x and y of the centres of a level's cells, in cell units."""
    y, x = (torch.arange(level.shape[axis], device=level.device) for axis in (2, 3))
    return torch.stack(torch.meshgrid(x, y, indexing="xy")).float() + 0.5


def cells(image: Tensor) -> Tensor:
    """Return a row for each candidate of an image, with its cell's centre in pixels and its stride."""
    centres = {stride: cell_centres(image[..., ::stride, ::stride]).flatten(1).T * stride for stride in STRIDES}
    return torch.cat([F.pad(points, (0, 1), value=stride) for stride, points in centres.items()])


NETWORK = Pyramid
