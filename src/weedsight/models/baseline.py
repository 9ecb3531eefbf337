"""This module wraps the networks of segmentation_models.pytorch (Iakubovskii 2019) as baselines."""

from collections.abc import Sequence

from torch import Tensor

from weedsight.core.bands import Band
from weedsight.errors import ModelError
from weedsight.models.base import Logits, Segmenter, fetching_weights


class Baseline(Segmenter):
    def __init__(self, bands: Sequence[Band], classes: int, pretrained: bool, name: str, encoder: str) -> None:
        import segmentation_models_pytorch as smp

        super().__init__(bands)
        if name.lower() not in smp.MODEL_ARCHITECTURES_MAPPING:
            raise ModelError(f"'{name}' is none of {', '.join(smp.MODEL_ARCHITECTURES_MAPPING)}.")
        with fetching_weights(encoder):
            weights = "imagenet" if pretrained else None
            model = smp.create_model(name, f"tu-{encoder}", weights, len(bands), classes)
        self.encoder, self.decoder, self.head = model.encoder, model.decoder, model.segmentation_head

    def forward(self, image: Tensor) -> Logits:
        return Logits(self.head(self.decoder(self.encoder(self.standardise(image)))).float())


NETWORK = Baseline
