"""Any classifier of timm (Wightman 2019), such as Swin-T (Liu et al. 2021)."""

from collections.abc import Sequence
from typing import Any

import timm
from torch import Tensor

from weedsight.core.bands import Band
from weedsight.models.architectures import TimmSettings
from weedsight.models.base import Classifier, feature_encoder, fetching_weights


class TimmClassifier(Classifier):
    encoder: Any

    def __init__(self, settings: TimmSettings, bands: Sequence[Band], classes: int, pretrained: bool) -> None:
        super().__init__(bands)
        options, self.is_cut = {"in_chans": len(bands), **settings.encoder_options}, bool(settings.stride)
        if settings.stride:
            self.encoder, (width,) = feature_encoder(settings.encoder, [settings.stride], pretrained, **options)
        else:
            with fetching_weights(settings.encoder):
                self.encoder = timm.create_model(settings.encoder, pretrained, num_classes=0, **options)
            width = self.encoder.head_hidden_size or self.encoder.num_features
        self.add_head(width, classes)

    def features(self, image: Tensor) -> Tensor:
        if self.is_cut:
            return self.tap(self.encoder(self.standardise(image))[0]).mean((2, 3))
        return self.encoder.forward_head(self.tap(self.encoder.forward_features(self.standardise(image))))


def has_one_size(encoder: str) -> bool:
    """Whether it is built for one size of image, as a transformer is."""
    with fetching_weights(encoder):
        return bool(getattr(timm.get_pretrained_cfg(encoder), "fixed_input_size", False))
