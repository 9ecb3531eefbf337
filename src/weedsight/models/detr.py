"""This module wraps transformers' DETR (End-to-End Object Detection with Transformers, Carion et al. 2020)."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torchvision.ops import box_convert, generalized_box_iou

from weedsight.core.bands import Band
from weedsight.errors import needing_extra
from weedsight.models.base import Candidates, Detector, Targets, fetching_weights

with needing_extra("detr", "DETR"):
    import transformers

NO_PLANT_WEIGHT, L1_WEIGHT, GIOU_WEIGHT = 0.1, 5, 2


class Detr(Detector):
    """This detects plants with DETR. `encoder`, `queries` and `options` (for DetrConfig) must match `checkpoint`."""

    def __init__(
        self,
        bands: Sequence[Band],
        classes: int,
        pretrained: bool,
        checkpoint: str = "facebook/detr-resnet-50",
        encoder: str = "resnet50",
        queries: PositiveInt = 100,
        options: dict[str, int] | None = None,
    ) -> None:
        super().__init__(bands)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if pretrained:
            with fetching_weights(checkpoint):
                model = transformers.DetrForObjectDetection.from_pretrained(checkpoint)
        else:
            backbone = {"model_type": "timm_backbone", "backbone": encoder, "out_indices": [1, 2, 3, 4]}
            config: dict[str, Any] = {"backbone_config": backbone, "num_queries": queries, **(options or {})}
            model = transformers.DetrForObjectDetection(transformers.DetrConfig(**config))
        self.body, self.box = model.model.train(), model.bbox_predictor
        self.head = nn.Linear(model.config.d_model, classes + 1)
        self.colours = list(islice(cycle(range(len(bands))), 3))

    @property
    def encoder(self) -> nn.Module:  # type: ignore[override]
        return self.body.backbone

    def forward(self, image: Tensor) -> Candidates:
        queries = self.body(self.standardise(image)[:, self.colours]).last_hidden_state.float()
        with torch.autocast(image.device.type, enabled=False):  # bf16 would move a box by some pixels.
            boxes = box_convert(self.box(queries).sigmoid(), "cxcywh", "xyxy")
            return Candidates(boxes * image.shape[-1], self.head(queries))

    def scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(2)[..., :-1]

    def loss(self, found: Candidates, plants: Targets, unknown: Tensor) -> Tensor:
        """Return DETR's set loss: each plant is matched to one query, and the other queries learn "no plant"."""
        side, no_plant = unknown.shape[-1], found.logits.shape[2] - 1
        targets = torch.full_like(found.logits[..., 0], no_plant, dtype=torch.long)
        box_loss = found.boxes.sum() * 0
        centres = box_convert(found.boxes.detach(), "xyxy", "cxcywh")[..., :2].nan_to_num().long().clamp(0, side - 1)
        for image, (boxes, logits, corners, classes) in enumerate(zip(*found, *plants, strict=True)):
            corners, classes = corners[classes > 0], classes[classes > 0] - 1
            predicted, labelled = (box_convert(box / side, "xyxy", "cxcywh") for box in (boxes, corners))
            l1 = torch.cdist(predicted, labelled, 1)
            box_cost = L1_WEIGHT * l1 + GIOU_WEIGHT * (1 - generalized_box_iou(boxes, corners))
            cost = (box_cost - logits.softmax(1)[:, classes]).detach().nan_to_num()
            queries, matched = linear_sum_assignment(cost.cpu())
            box_loss = box_loss + box_cost[queries, matched].sum()
            targets[image, unknown[image, centres[image, :, 1], centres[image, :, 0]] > 0] = -1
            targets[image, queries] = classes[matched]
        weights = F.pad(found.logits.new_ones(no_plant), (0, 1), value=NO_PLANT_WEIGHT)
        class_loss = F.cross_entropy(found.logits.transpose(1, 2), targets, weights, ignore_index=-1, reduction="sum")
        class_loss = class_loss / weights[targets[targets >= 0]].sum().clamp(min=1)
        return class_loss + box_loss / (plants.classes > 0).sum().clamp(min=1)


NETWORK = Detr
