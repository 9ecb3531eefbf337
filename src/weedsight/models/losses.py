"""This module holds the segmenters' losses. SWNet's take any number of classes, and with one are as published."""

import torch
import torch.nn.functional as F
from torch import Tensor

from weedsight.core.classes import IGNORE
from weedsight.models.base import Logits, with_background

WEIGHT_WINDOW, EDGE_WEIGHT = 31, 0.75


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return XpressWeed's loss: the cross-entropy of the labelled pixels, with a weight for each class."""
    return F.cross_entropy(with_background(logits), labels.long(), weights.to(logits.device), ignore_index=IGNORE)


def box_sum(x: Tensor, size: int) -> Tensor:
    """Return the zero-padded sum over a square window. Cumulative sums make the cost independent of `size`."""
    x = F.pad(x, (size // 2 + 1, size // 2, 0, 0)).cumsum(3)
    x = F.pad(x[..., size:] - x[..., :-size], (0, 0, size // 2 + 1, size // 2)).transpose(2, 3).cumsum(3)
    return (x[..., size:] - x[..., :-size]).transpose(2, 3)


def edges(labels: Tensor) -> Tensor:
    """Return a mask of the pixels whose 3×3 neighbourhood holds more than one label."""
    x = torch.cat([labels[..., :1], labels, labels[..., -1:]], 3)
    x = torch.cat([x[:, :, :1], x, x[:, :, -1:]], 2)
    extremes = []
    for pick in (torch.maximum, torch.minimum):
        rows = pick(pick(x[..., :-2], x[..., 1:-1]), x[..., 2:])
        extremes.append(pick(pick(rows[:, :, :-2], rows[:, :, 1:-1]), rows[:, :, 2:]))
    return extremes[0] != extremes[1]


def structure_loss(logits: Tensor, target: Tensor, pooled: bool) -> Tensor:
    """Return weighted cross-entropy plus weighted IoU loss. `target` is each class's share times the pixel's weight.

    `pooled` takes the IoU over the batch: taken per image, it rewards predicting nothing where an image has no weeds.
    """
    dims = (0, 2, 3) if pooled else (2, 3)
    log_probability = with_background(logits).log_softmax(1)
    weight, probability = target.sum(1, keepdim=True), log_probability.exp()
    truth = target.sum(dims)
    cross_entropy = -(log_probability * target).sum(dims).sum(-1) / truth.sum(-1).clamp(min=1)
    intersection = (probability * target).sum(dims)
    iou = (intersection + 1) / ((probability * weight).sum(dims) + truth - intersection + 1)
    return cross_entropy.mean() + 1 - iou[..., 1:].mean()


def swnet_loss(
    logits: Logits,
    labels: Tensor,
    pooled: bool,
    boundary_gain: float,
    teacher: Tensor | None = None,
    class_weights: Tensor | None = None,
) -> Tensor:
    """Return SWNet's loss on the final mask, the heads and the edges. A teacher's probabilities are half the target.

    `boundary_gain` upweights pixels that differ from their surroundings: outlines, and the whole of a small plant.
    """
    labels = labels[:, None]
    known = labels != IGNORE
    classes = torch.arange(logits.final.shape[1] + 1, device=labels.device, dtype=labels.dtype)
    truth = (labels == classes.view(-1, 1, 1)).float()
    target = truth
    if teacher is not None:  # Classes that the teacher does not know keep their labels.
        new = truth[:, teacher.shape[1] :]
        target = (truth + torch.cat([teacher * known * (1 - new.sum(1, keepdim=True)), new], 1)) / 2
    if boundary_gain:
        contrast = (truth[:, 1:] - box_sum(truth[:, 1:], WEIGHT_WINDOW) / WEIGHT_WINDOW**2).abs().amax(1, keepdim=True)
        target = target * (1 + boundary_gain * contrast)
    if class_weights is not None:
        target = target * class_weights.to(labels.device).view(-1, 1, 1)
    targets = {labels.shape[-1]: target}

    loss = structure_loss(logits.final, targets[labels.shape[-1]], pooled)
    for head in reversed(logits.heads):  # Fine to coarse: a head is scored at its own resolution.
        width, finer = head.shape[-1], min(targets)
        if width not in targets:
            targets[width] = F.avg_pool2d(targets[finer], finer // width)
        loss = loss + structure_loss(head, targets[width], pooled) / len(logits.heads)
    if logits.edge is not None:
        scored = (known & ~edges(known.byte())).float()
        loss = loss + EDGE_WEIGHT * F.binary_cross_entropy_with_logits(logits.edge, edges(labels).float(), scored)
    return loss
