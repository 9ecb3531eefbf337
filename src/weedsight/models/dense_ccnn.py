"""The dense form of the CCNN gives the per-pixel map that its paper claims, and that a classifier cannot give.

It decodes the features of the same blocks at every scale, after FCN (Long et al. 2015).
"""

from collections.abc import Sequence
from itertools import pairwise

from pydantic import PositiveInt
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.base import Logits, Segmenter, conv_bn_relu, upsample
from weedsight.models.ccnn import WIDTHS, blocks


class DenseCcnn(Segmenter):
    encoder: nn.Sequential

    def __init__(self, bands: Sequence[Band], classes: int, _pretrained: bool, hidden: PositiveInt = 256) -> None:
        super().__init__(bands)
        self.encoder, widths = blocks(len(bands), True), (*WIDTHS[:-1], hidden)
        self.dense = conv_bn_relu(WIDTHS[-1], hidden)
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(widths[::-1]))
        self.mix = nn.ModuleList(conv_bn_relu(width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(WIDTHS[0], classes, 1)

    def forward(self, image: Tensor) -> Logits:
        scales = [self.standardise(image)]
        for block in self.encoder:
            scales.append(block(scales[-1]))
        x = self.dense(scales.pop())
        for narrow, mix in zip(self.narrow, self.mix, strict=True):
            x = mix(upsample(narrow(x), 2) + scales.pop())
        return Logits(upsample(self.head(x).float(), 2))


NETWORK = DenseCcnn
