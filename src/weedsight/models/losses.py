"""The segmenters' losses. SWNet's take any number of classes; with one they are the published ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from weedsight.core.classes import IGNORE
from weedsight.models.base import Logits, with_background

WEIGHT_WINDOW, EDGE_WEIGHT = 31, 0.75


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """XpressWeed's."""
    return F.cross_entropy(with_background(logits), labels.long(), weights.to(logits.device), ignore_index=IGNORE)


def box_sum(x: Tensor, size: int) -> Tensor:
    """The zero-padded sum over a square, from running sums: its cost does not grow with the square."""
    x = F.pad(x, (size // 2 + 1, size // 2, 0, 0)).cumsum(3)
    x = F.pad(x[..., size:] - x[..., :-size], (0, 0, size // 2 + 1, size // 2)).transpose(2, 3).cumsum(3)
    return (x[..., size:] - x[..., :-size]).transpose(2, 3)


def edges(labels: Tensor) -> Tensor:
    """Where a 3×3 neighbourhood holds more than one label."""
    x = torch.cat([labels[..., :1], labels, labels[..., -1:]], 3)
    x = torch.cat([x[:, :, :1], x, x[:, :, -1:]], 2)
    extremes = []
    for pick in (torch.maximum, torch.minimum):
        rows = pick(pick(x[..., :-2], x[..., 1:-1]), x[..., 2:])
        extremes.append(pick(pick(rows[:, :, :-2], rows[:, :, 1:-1]), rows[:, :, 2:]))
    return extremes[0] != extremes[1]


def structure_loss(logits: Tensor, target: Tensor, pooled: bool) -> Tensor:
    """Weighted cross-entropy and weighted IoU. `target` is each class's share times the pixel's weight.

    `pooled` takes the IoU over the batch: taken per image, it rewards silence wherever an image has no weeds.
    """
    over = (0, 2, 3) if pooled else (2, 3)
    log_probability = with_background(logits).log_softmax(1)
    weight, probability = target.sum(1, keepdim=True), log_probability.exp()
    truth = target.sum(over)
    entropy = -(log_probability * target).sum(over).sum(-1) / truth.sum(-1).clamp(min=1)
    both = (probability * target).sum(over)
    iou = (both + 1) / ((probability * weight).sum(over) + truth - both + 1)
    return entropy.mean() + 1 - iou[..., 1:].mean()


def swnet_loss(
    logits: Logits,
    labels: Tensor,
    pooled: bool,
    boundary_gain: float,
    teacher: Tensor | None = None,
    class_weights: Tensor | None = None,
) -> Tensor:
    """The loss on the final mask, the heads and the edges. A teacher's probabilities make half of the target.

    `boundary_gain` weighs up pixels that are unlike their surroundings: outlines, and the whole of a small plant.
    """
    labels = labels[:, None]
    known = labels != IGNORE
    classes = torch.arange(logits.final.shape[1] + 1, device=labels.device, dtype=labels.dtype)
    truth = (labels == classes.view(-1, 1, 1)).float()
    target = truth
    if teacher is not None:  # It has no say on a class that it does not know.
        new = truth[:, teacher.shape[1] :]
        target = (truth + torch.cat([teacher * known * (1 - new.sum(1, keepdim=True)), new], 1)) / 2
    if boundary_gain:
        unlike = (truth[:, 1:] - box_sum(truth[:, 1:], WEIGHT_WINDOW) / WEIGHT_WINDOW**2).abs().amax(1, keepdim=True)
        target = target * (1 + boundary_gain * unlike)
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
