"""SWNet: A Cross-Spectral Network for Camouflaged Weed Detection (CVPR 2026).

One encoder serves a visible and a near-infrared stream. Gates fuse them at each scale, a deeply supervised decoder
restores the resolution, and predicted edges sharpen the mask. `SwnetSettings` holds what our default changes.
"""

from collections.abc import Sequence
from itertools import cycle, islice, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.architectures import SwnetSettings
from weedsight.models.base import Logits, Segmenter, conv_bn_relu, enlarge, feature_encoder

STRIDES = (4, 8, 16, 32)


class Residual(nn.Sequential):
    def __init__(self, width: int, norm: str) -> None:
        super().__init__(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            # A group per channel is InstanceNorm, with a kernel that keeps the channels-last layout.
            nn.GroupNorm(width, width, affine=False) if norm == "instance" else nn.BatchNorm2d(width),
            nn.LeakyReLU(0.2, inplace=True),
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class ConvBlock(nn.Sequential):
    def __init__(self, channels: int, width: int, settings: SwnetSettings) -> None:
        residuals = (Residual(width, settings.norm) for _ in range(settings.residuals))
        super().__init__(nn.Conv2d(channels, width, 1, bias=False), *residuals)


class Gate(nn.Module):
    """Weighs channels by what they hold in the whole input, or in each cell if `cell` is given."""

    def __init__(self, judge: nn.Module, cell: int | None, peaks: bool = False) -> None:
        super().__init__()
        self.judge, self.cell, self.peaks = judge, cell, peaks

    def forward(self, x: Tensor) -> Tensor:
        score = self.judge(F.avg_pool2d(x, self.cell) if self.cell else x.mean((2, 3), keepdim=True))
        if self.peaks:
            score = score + self.judge(F.max_pool2d(x, self.cell) if self.cell else F.adaptive_max_pool2d(x, 1))
        return x * enlarge(score.sigmoid(), self.cell or 1)


class Cbam(nn.Module):
    def __init__(self, width: int, cell: int | None) -> None:
        super().__init__()
        hidden = max(width // 16, 4)
        judge = nn.Sequential(nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1))
        self.what = Gate(judge, cell, peaks=True)
        self.where = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.what(x)
        return x * self.where(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()


class GatedFusion(nn.Module):
    """Joins the streams' encoder features of one scale."""

    def __init__(self, streams: int, channels: int, width: int, cell: int | None, settings: SwnetSettings) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ConvBlock(channels, width, settings) for _ in range(streams))
        self.gates = nn.ModuleList(Gate(nn.Conv2d(width, width, 1), cell) for _ in range(streams))
        self.merge = nn.Conv2d(streams * width, width, 1)
        self.cbam = Cbam(width, cell) if settings.cbam else nn.Identity()

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        gated = [gate(block(x)) for x, block, gate in zip(streams, self.blocks, self.gates, strict=True)]
        return self.cbam(self.merge(torch.cat(gated, 1)))


class DecoderBlock(nn.Sequential):
    def __init__(self, channels: int, width: int, settings: SwnetSettings) -> None:
        smooth = nn.Conv2d(width, width, 3, padding=1)
        super().__init__(nn.Conv2d(channels + width, width, 1), smooth, ConvBlock(width, width, settings))


class Detail(nn.Module):
    """Thin steps from the decoder to full resolution that also see the input, folded into channels for speed."""

    def __init__(self, channels: int, stem: int, bands: int, classes: int, settings: SwnetSettings) -> None:
        super().__init__()
        width = settings.detail
        self.coarse = nn.Sequential(conv_bn_relu(channels + stem, 2 * width, 1), conv_bn_relu(2 * width, width))
        self.fine = conv_bn_relu(width + 4 * bands, width)
        self.head = nn.Conv2d(width, 4 * (classes + settings.edge), 3, padding=1)
        self.shrink, self.edge, self.classes = settings.shrink, settings.edge, classes

    def forward(self, x: Tensor, stem: Sequence[Tensor], image: Tensor) -> tuple[Tensor, Tensor | None]:
        """The refined mask and the edges. Refining comes before unfolding, which then has less to move."""
        x = enlarge(self.coarse(torch.cat([enlarge(x, 2), *stem], 1)), self.shrink)
        x = self.fine(torch.cat([x, F.pixel_unshuffle(image.to(x.dtype), 2)], 1))
        x = self.head(x).contiguous().float()
        if not self.edge:
            return F.pixel_shuffle(x, 2), None
        mask, edge = x[:, :-4], x[:, -4:]
        refined = mask * torch.cat([1 + edge.sigmoid()] * self.classes, 1)
        return F.pixel_shuffle(refined, 2), F.pixel_shuffle(edge, 2)


class Swnet(Segmenter):
    def __init__(self, settings: SwnetSettings, bands: Sequence[Band], classes: int, pretrained: bool) -> None:
        super().__init__(bands)
        self.settings, widths = settings, settings.widths
        self.streams = stream_bands([band.name for band in bands], settings)
        strides = (2,) * bool(settings.detail) + STRIDES[: len(widths)]
        options = {"in_chans": len(self.streams[0]), **settings.encoder_options}
        self.encoder, channels = feature_encoder(settings.encoder, strides, pretrained, **options)
        stem = channels.pop(0) if len(channels) > len(widths) else 0

        cells = [2**level if settings.gates == "local" else None for level in reversed(range(len(widths)))]
        scales = zip(channels, widths, cells, strict=True)
        self.fusions = nn.ModuleList(GatedFusion(len(self.streams), *scale, settings) for scale in scales)
        self.decoders = nn.ModuleList(DecoderBlock(*pair, settings) for pair in pairwise(reversed(widths)))
        self.last = ConvBlock(widths[0], widths[0], settings)
        self.heads = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in (*widths[-2::-1], widths[0]))
        if settings.detail:
            self.detail = Detail(widths[0], stem, len(bands), classes, settings)
        elif settings.edge:
            convs = conv_bn_relu(widths[0], 32, bias=True), conv_bn_relu(32, 16, bias=True)
            self.edge = nn.Sequential(*convs, nn.Conv2d(16, 1, 1))

    def encode(self, image: Tensor) -> list[tuple[Tensor, ...]]:
        """Each scale's features by stream, from one pass through the encoder."""
        if self.settings.shrink > 1:
            image = F.avg_pool2d(image, self.settings.shrink)
        batch = torch.cat([image[:, stream] for stream in self.streams]).contiguous(memory_format=torch.channels_last)
        return [features.unflatten(0, (len(self.streams), -1)).unbind() for features in self.encoder(batch)]

    def forward(self, image: Tensor) -> Logits:
        image = self.standardise(image)
        features = self.encode(image)
        stem = features.pop(0)[:1] if len(features) > len(self.fusions) else ()
        skips = [fuse(streams) for fuse, streams in zip(self.fusions, features, strict=True)]
        x, levels = skips.pop(), []
        for decoder in self.decoders:
            x = decoder(torch.cat([enlarge(x, 2), skips.pop()], 1))
            levels.append(x)
        levels.append(self.last(x))
        heads = [head(level).float() for head, level in zip(self.heads, levels, strict=True)]

        if self.settings.detail:
            mask, edge = self.detail(levels[-1], stem, image)
            return Logits(mask, heads, edge)
        stride = STRIDES[0] * self.settings.shrink
        heads = [enlarge(head, stride << max(len(heads) - 2 - level, 0)) for level, head in enumerate(heads)]
        mask = torch.stack(heads).mean(0)
        edge = enlarge(self.edge(levels[-1]).float(), stride) if self.settings.edge else None
        return Logits(mask if edge is None else mask * (1 + edge.sigmoid()), heads, edge)


def stream_bands(names: list[str], settings: SwnetSettings) -> list[list[int]]:
    """The band indices that feed each stream, repeated to fill the encoder's channels."""
    streams = [list(range(len(names)))]
    if settings.nir_stream and "nir" in names and len(names) > 1:
        nir = names.index("nir")
        streams = [[band for band in streams[0] if settings.nir_in_visible or band != nir], [nir]]
    return [list(islice(cycle(stream), max(len(streams[0]), 3))) for stream in streams]
