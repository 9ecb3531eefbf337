"""The customised CNN for weeds in cassava has five blocks of 3×3 convolution and pooling, dropout and dense layers."""

from collections.abc import Sequence
from itertools import pairwise

from pydantic import PositiveInt
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.core.schema import Share
from weedsight.models.base import Classifier

WIDTHS, POOLED_SIDE = (16, 32, 64, 128, 256), 8


def blocks(bands: int, normalised: bool) -> nn.Sequential:
    def block(channels: int, width: int) -> nn.Sequential:
        norm = [nn.BatchNorm2d(width)] if normalised else []
        return nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(2), *norm, nn.ReLU())

    return nn.Sequential(*(block(*pair) for pair in pairwise([bands, *WIDTHS])))


class Ccnn(Classifier):
    """This is the paper's classifier. Its tables are lost, so the default `hidden` matches its 1.50 M parameters."""

    def __init__(
        self, bands: Sequence[Band], classes: int, _pretrained: bool, hidden: PositiveInt = 68, dropout: Share = 0.5
    ) -> None:
        super().__init__(bands)
        self.encoder, linear = blocks(len(bands), False), nn.Linear(WIDTHS[-1] * POOLED_SIDE**2, hidden)
        self.dense = nn.Sequential(nn.Dropout(dropout), nn.Flatten(), linear, nn.ReLU())
        self.add_head(hidden, classes)

    def features(self, image: Tensor) -> Tensor:
        return self.dense(self.tap(self.encoder(self.standardise(image))))


NETWORK = Ccnn
