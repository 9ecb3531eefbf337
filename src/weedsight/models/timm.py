"""This module wraps any classifier of timm (Wightman 2019), such as Swin-T (Liu et al. 2021)."""

from collections.abc import Sequence
from typing import Any, Literal

import timm
from torch import Tensor

from weedsight.core.bands import Band
from weedsight.models.base import Classifier, feature_encoder, fetching_weights


class TimmClassifier(Classifier):
    """This puts a linear head on a timm encoder. With a `stride`, it keeps only the layers up to that stride."""

    encoder: Any

    def __init__(
        self,
        bands: Sequence[Band],
        classes: int,
        pretrained: bool,
        encoder: str,
        stride: Literal[8, 16, 32] | None = None,
        encoder_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(bands)
        options, self.is_cut = {"in_chans": len(bands), **(encoder_options or {})}, bool(stride)
        if stride:
            self.encoder, (width,) = feature_encoder(encoder, [stride], pretrained, **options)
        else:
            with fetching_weights(encoder):
                self.encoder = timm.create_model(encoder, pretrained, num_classes=0, **options)
            width = self.encoder.head_hidden_size or self.encoder.num_features
        self.add_head(width, classes)

    def features(self, image: Tensor) -> Tensor:
        if self.is_cut:
            return self.tap(self.encoder(self.standardise(image))[0]).mean((2, 3))
        return self.encoder.forward_head(self.tap(self.encoder.forward_features(self.standardise(image))))


def has_fixed_input_size(encoder: str) -> bool:
    """Tell whether an encoder is built for a fixed input size, as a transformer is."""
    with fetching_weights(encoder):
        return bool(getattr(timm.get_pretrained_cfg(encoder), "fixed_input_size", False))


NETWORK = TimmClassifier
