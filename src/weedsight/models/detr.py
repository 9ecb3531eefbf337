"""DETR: End-to-End Object Detection with Transformers (Carion et al. 2020), through transformers."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from weedsight.core.bands import Band
from weedsight.models.architectures import DetrSettings
from weedsight.models.base import Candidates, Detector, fetching_weights


class Detr(Detector):
    def __init__(self, settings: DetrSettings, bands: Sequence[Band], classes: int, pretrained: bool) -> None:
        import transformers

        super().__init__(bands)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if pretrained:
            with fetching_weights(settings.checkpoint):
                whole = transformers.DetrForObjectDetection.from_pretrained(settings.checkpoint)
        else:
            backbone = {"model_type": "timm_backbone", "backbone": settings.encoder, "out_indices": [1, 2, 3, 4]}
            options: dict[str, Any] = {"backbone_config": backbone, "num_queries": settings.queries, **settings.options}
            whole = transformers.DetrForObjectDetection(transformers.DetrConfig(**options))
        self.body, self.box = whole.model.train(), whole.bbox_predictor
        self.head = nn.Linear(whole.config.d_model, classes + 1)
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
