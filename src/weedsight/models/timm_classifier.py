"""Any classifier of timm (Wightman 2019), such as Swin-T (Liu et al. 2021)."""

from collections.abc import Sequence
from typing import Any

import timm
from torch import Tensor

from weedsight.imagery.bands import Band
from weedsight.models.architectures import TimmSettings
from weedsight.models.base import Classifier, fetching_weights


class TimmClassifier(Classifier):
    encoder: Any

    def __init__(self, settings: TimmSettings, bands: Sequence[Band], classes: int, pretrained: bool) -> None:
        super().__init__(bands)
        with fetching_weights(settings.encoder):
            options = {"num_classes": 0, "in_chans": len(bands), **settings.encoder_options}
            self.encoder = timm.create_model(settings.encoder, pretrained, **options)
        self.add_head(self.encoder.head_hidden_size or self.encoder.num_features, classes)

    def features(self, image: Tensor) -> Tensor:
        return self.encoder.forward_head(self.tap(self.encoder.forward_features(self.standardise(image))))
