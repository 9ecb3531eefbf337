"""The customised CNN for weeds in cassava: five blocks of a 3×3 convolution and pooling, dropout, and dense layers.

The paper also claims a map by pixel, which a classifier cannot give. The dense form scores the same blocks at
every scale, after FCN (Long et al. 2015).
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.architectures import CcnnSettings, DenseCcnnSettings
from weedsight.models.base import Classifier, Logits, Segmenter, conv_bn_relu, enlarge

WIDTHS, POOLED_SIDE = (16, 32, 64, 128, 256), 8


def blocks(bands: int, normalised: bool) -> nn.Sequential:
    def block(channels: int, width: int) -> nn.Sequential:
        norm = [nn.BatchNorm2d(width)] if normalised else []
        return nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(2), *norm, nn.ReLU())

    return nn.Sequential(*(block(*pair) for pair in pairwise([bands, *WIDTHS])))


class Ccnn(Classifier):
    def __init__(self, settings: CcnnSettings, bands: Sequence[Band], classes: int, _pretrained: bool) -> None:
        super().__init__(bands)
        self.encoder, hidden = blocks(len(bands), False), nn.Linear(WIDTHS[-1] * POOLED_SIDE**2, settings.hidden)
        self.dense = nn.Sequential(nn.Dropout(settings.dropout), nn.Flatten(), hidden, nn.ReLU())
        self.add_head(settings.hidden, classes)

    def features(self, image: Tensor) -> Tensor:
        return self.dense(self.tap(self.encoder(self.standardise(image))))


class DenseCcnn(Segmenter):
    encoder: nn.Sequential

    def __init__(self, settings: DenseCcnnSettings, bands: Sequence[Band], classes: int, _pretrained: bool) -> None:
        super().__init__(bands)
        self.encoder, widths = blocks(len(bands), True), (*WIDTHS[:-1], settings.hidden)
        self.dense = conv_bn_relu(WIDTHS[-1], settings.hidden)
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(widths[::-1]))
        self.mix = nn.ModuleList(conv_bn_relu(width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(WIDTHS[0], classes, 1)

    def forward(self, image: Tensor) -> Logits:
        scales = [self.standardise(image)]
        for block in self.encoder:
            scales.append(block(scales[-1]))
        x = self.dense(scales.pop())
        for narrow, mix in zip(self.narrow, self.mix, strict=True):
            x = mix(enlarge(narrow(x), 2) + scales.pop())
        return Logits(enlarge(self.head(x).float(), 2))
