"""The detectors' losses. A candidate on ground where nothing is known is not taught that it holds no plant."""

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou, generalized_box_iou_loss

from weedsight.models.base import Candidates
from weedsight.models.pyramid import STRIDES, USUAL_SIDE, cells

CELLS_PER_PLANT, LEVEL_SPREAD = 10, 0.6
NO_PLANT_WEIGHT, L1_WEIGHT, GIOU_WEIGHT = 0.1, 5, 2


def pyramid_loss(found: Candidates, plants: Tensor, unknown: Tensor) -> Tensor:
    """A plant is taught to the cells near its centre, on the levels for its size. Their score is to be their IoU."""
    grid = cells(unknown[:, None])
    with torch.no_grad():
        centres, sides = (plants[..., :2] + plants[..., 2:4]) / 2, (plants[..., 2:4] - plants[..., :2]).clamp(min=1)
        spread = torch.maximum(sides[:, :, None] / 5, grid[:, 2:] / 2)
        level = (sides.prod(2).sqrt() / USUAL_SIDE).clamp(STRIDES[0], STRIDES[-1])
        off_level = (level[..., None] / grid[:, 2]).log2() / LEVEL_SPREAD
        fit = (-((grid[:, :2] - centres[:, :, None]) / spread).square().sum(3) / 2 - off_level.square() / 2).exp()
        fit *= plants[..., 4:] > 0
        fit *= (fit >= fit.topk(CELLS_PER_PLANT, 2).values[..., -1:]) & (fit > 0.05)
        weight, owner = (fit / fit.amax(2, keepdim=True).clamp(min=1e-6)).max(1)
        taught = weight > 0
        wanted, weight = plants.gather(1, owner[..., None].expand(-1, -1, 5))[taught], weight[taught]
        quality = torch.zeros_like(taught, dtype=torch.float32)
        quality[taught] = _iou(found.boxes[taught], wanted[:, :4]) * weight.sqrt()
        known = taught | (unknown[:, grid[:, 1].long(), grid[:, 0].long()] == 0)

    presence, total = found.logits[..., -1], weight.sum().clamp(min=1)
    focal = (
        F.binary_cross_entropy_with_logits(presence, quality, reduction="none") * (presence.sigmoid() - quality) ** 2
    )
    species = F.cross_entropy(found.logits[taught][:, :-1], wanted[:, 4].long() - 1, reduction="none")
    outline = generalized_box_iou_loss(found.boxes[taught], wanted[:, :4])
    return ((focal * known).sum() + ((species / 2 + GIOU_WEIGHT * outline) * weight).sum()) / total


def _iou(first: Tensor, second: Tensor) -> Tensor:
    shared = (
        (torch.minimum(first[:, 2:], second[:, 2:]) - torch.maximum(first[:, :2], second[:, :2])).clamp(min=0).prod(1)
    )
    return shared / (sum((box[:, 2:] - box[:, :2]).prod(1) for box in (first, second)) - shared).clamp(min=1e-6)


def detr_loss(found: Candidates, plants: Tensor, unknown: Tensor) -> Tensor:
    """DETR's set loss: each plant is matched to one query, and the others are to find nothing."""
    side, nothing = unknown.shape[-1], found.logits.shape[2] - 1
    wanted, outline = torch.full_like(found.logits[..., 0], nothing, dtype=torch.long), found.boxes.sum() * 0
    centres = box_convert(found.boxes.detach(), "xyxy", "cxcywh")[..., :2].nan_to_num().long().clamp(0, side - 1)
    for image, (boxes, logits, rows) in enumerate(zip(*found, plants, strict=True)):
        rows = rows[rows[:, 4] > 0]
        classes = rows[:, 4].long() - 1
        ours, theirs = (box_convert(corners / side, "xyxy", "cxcywh") for corners in (boxes, rows[:, :4]))
        misfit = L1_WEIGHT * torch.cdist(ours, theirs, 1) + GIOU_WEIGHT * (1 - generalized_box_iou(boxes, rows[:, :4]))
        cost = (misfit - logits.softmax(1)[:, classes]).detach().nan_to_num()
        queries, matched = linear_sum_assignment(cost.cpu())
        outline = outline + misfit[queries, matched].sum()
        wanted[image, unknown[image, centres[image, :, 1], centres[image, :, 0]] > 0] = -1
        wanted[image, queries] = classes[matched]
    weights = F.pad(found.logits.new_ones(nothing), (0, 1), value=NO_PLANT_WEIGHT)
    species = F.cross_entropy(found.logits.transpose(1, 2), wanted, weights, ignore_index=-1, reduction="sum")
    return species / weights[wanted[wanted >= 0]].sum().clamp(min=1) + outline / (plants[..., 4] > 0).sum().clamp(min=1)


LOSSES = {"pyramid": pyramid_loss, "detr": detr_loss}
