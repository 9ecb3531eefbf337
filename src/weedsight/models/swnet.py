"""This module implements SWNet: A Cross-Spectral Network for Camouflaged Weed Detection (CVPR 2026).

One encoder serves a visible and a near-infrared stream. Gates fuse them at each scale, a deeply supervised decoder
restores the resolution, and predicted edges sharpen the mask. Its defaults are the published network.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.models.base import Logits, Segmenter, conv_bn_relu, feature_encoder, upsample

STRIDES = (4, 8, 16, 32)
Block = Callable[[int, int], nn.Module]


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


def conv_block(channels: int, width: int, residuals: int, norm: str) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, width, 1, bias=False), *(Residual(width, norm) for _ in range(residuals)))


class Gate(nn.Module):
    """This is channel attention, pooled over the whole input or over windows of `cell`. `peaks` adds max pooling."""

    def __init__(self, judge: nn.Module, cell: int | None, peaks: bool = False) -> None:
        super().__init__()
        self.judge, self.cell, self.peaks = judge, cell, peaks

    def forward(self, x: Tensor) -> Tensor:
        score = self.judge(F.avg_pool2d(x, self.cell) if self.cell else x.mean((2, 3), keepdim=True))
        if self.peaks:
            score = score + self.judge(F.max_pool2d(x, self.cell) if self.cell else F.adaptive_max_pool2d(x, 1))
        return x * upsample(score.sigmoid(), self.cell or 1)


class Cbam(nn.Module):
    def __init__(self, width: int, cell: int | None) -> None:
        super().__init__()
        hidden = max(width // 16, 4)
        mlp = nn.Sequential(nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1))
        self.what = Gate(mlp, cell, peaks=True)
        self.where = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.what(x)
        return x * self.where(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()


class GatedFusion(nn.Module):
    """This fuses the streams' encoder features at one scale."""

    def __init__(self, streams: int, channels: int, width: int, cell: int | None, block: Block, cbam: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(block(channels, width) for _ in range(streams))
        self.gates = nn.ModuleList(Gate(nn.Conv2d(width, width, 1), cell) for _ in range(streams))
        self.merge = nn.Conv2d(streams * width, width, 1)
        self.cbam = Cbam(width, cell) if cbam else nn.Identity()

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        gated = [gate(block(x)) for x, block, gate in zip(streams, self.blocks, self.gates, strict=True)]
        return self.cbam(self.merge(torch.cat(gated, 1)))


def decoder_block(channels: int, width: int, block: Block) -> nn.Sequential:
    smooth = nn.Conv2d(width, width, 3, padding=1)
    return nn.Sequential(nn.Conv2d(channels + width, width, 1), smooth, block(width, width))


class Detail(nn.Module):
    """This narrow head takes the decoder to full resolution. It also sees the input, pixel-unshuffled for speed."""

    def __init__(self, channels: int, stem: int, bands: int, classes: int, width: int, shrink: int, edge: bool) -> None:
        super().__init__()
        self.coarse = nn.Sequential(conv_bn_relu(channels + stem, 2 * width, 1), conv_bn_relu(2 * width, width))
        self.fine = conv_bn_relu(width + 4 * bands, width)
        self.head = nn.Conv2d(width, 4 * (classes + edge), 3, padding=1)
        self.shrink, self.edge, self.classes = shrink, edge, classes

    def forward(self, x: Tensor, stem: Sequence[Tensor], image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the refined mask and the edges. Refining comes first, so the pixel shuffle has less to move."""
        x = upsample(self.coarse(torch.cat([upsample(x, 2), *stem], 1)), self.shrink)
        x = self.fine(torch.cat([x, F.pixel_unshuffle(image.to(x.dtype), 2)], 1))
        x = self.head(x).contiguous().float()
        if not self.edge:
            return F.pixel_shuffle(x, 2), None
        mask, edge = x[:, :-4], x[:, -4:]
        refined = mask * torch.cat([1 + edge.sigmoid()] * self.classes, 1)
        return F.pixel_shuffle(refined, 2), F.pixel_shuffle(edge, 2)


class Swnet(Segmenter):
    def __init__(
        self,
        bands: Sequence[Band],
        classes: int,
        pretrained: bool,
        encoder: str = "pvt_v2_b2",
        encoder_options: dict[str, Any] | None = None,
        widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=4)] = (64, 128, 256, 512),
        residuals: NonNegativeInt = 2,
        norm: Literal["instance", "batch"] = "instance",
        gates: Literal["global", "local"] = "global",
        cbam: bool = True,
        edge: bool = True,
        nir_stream: bool = True,
        nir_in_visible: bool = False,
        detail: NonNegativeInt = 0,
        shrink: Literal[1, 2] = 1,
    ) -> None:
        super().__init__(bands)
        self.shrink, block = shrink, partial(conv_block, residuals=residuals, norm=norm)
        self.streams = stream_bands([band.name for band in bands], nir_stream, nir_in_visible)
        strides = (2,) * bool(detail) + STRIDES[: len(widths)]
        options = {"in_chans": len(self.streams[0]), **(encoder_options or {})}
        self.encoder, channels = feature_encoder(encoder, strides, pretrained, **options)
        stem = channels.pop(0) if len(channels) > len(widths) else 0

        cells = [2**level if gates == "local" else None for level in reversed(range(len(widths)))]
        scales = zip(channels, widths, cells, strict=True)
        self.fusions = nn.ModuleList(GatedFusion(len(self.streams), *scale, block, cbam) for scale in scales)
        self.decoders = nn.ModuleList(decoder_block(*pair, block) for pair in pairwise(reversed(widths)))
        self.last = block(widths[0], widths[0])
        self.heads = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in (*widths[-2::-1], widths[0]))
        if detail:
            self.detail = Detail(widths[0], stem, len(bands), classes, detail, shrink, edge)
        elif edge:
            convs = conv_bn_relu(widths[0], 32, bias=True), conv_bn_relu(32, 16, bias=True)
            self.edge = nn.Sequential(*convs, nn.Conv2d(16, 1, 1))

    def encode(self, image: Tensor) -> list[tuple[Tensor, ...]]:
        """Return each scale's features by stream. In PyTorch, the streams share one pass through the encoder."""
        if self.shrink > 1:
            image = F.avg_pool2d(image, self.shrink)
        streams = [torch.cat([image[:, band : band + 1] for band in stream], 1) for stream in self.streams]
        if torch.compiler.is_exporting():  # To split a batch, OpenVINO would copy its features to another layout.
            return list(zip(*map(self.encoder, streams), strict=True))
        batch = torch.cat(streams).contiguous(memory_format=torch.channels_last)
        return [features.unflatten(0, (len(self.streams), -1)).unbind() for features in self.encoder(batch)]

    def forward(self, image: Tensor) -> Logits:
        image = self.standardise(image)
        features = self.encode(image)
        stem = features.pop(0)[:1] if len(features) > len(self.fusions) else ()
        skips = [fuse(streams) for fuse, streams in zip(self.fusions, features, strict=True)]
        x, levels = skips.pop(), []
        for decoder in self.decoders:
            x = decoder(torch.cat([upsample(x, 2), skips.pop()], 1))
            levels.append(x)
        levels.append(self.last(x))
        heads = [head(level).float() for head, level in zip(self.heads, levels, strict=True)]

        if hasattr(self, "detail"):
            mask, edge = self.detail(levels[-1], stem, image)
            return Logits(mask, heads, edge)
        stride = STRIDES[0] * self.shrink
        heads = [upsample(head, stride << max(len(heads) - 2 - level, 0)) for level, head in enumerate(heads)]
        mask = torch.stack(heads).mean(0)
        edge = upsample(self.edge(levels[-1]).float(), stride) if hasattr(self, "edge") else None
        return Logits(mask if edge is None else mask * (1 + edge.sigmoid()), heads, edge)


def stream_bands(names: list[str], nir_stream: bool, nir_in_visible: bool) -> list[list[int]]:
    """Return the band indices that feed each stream, repeated to fill the encoder's input channels."""
    streams = [list(range(len(names)))]
    if nir_stream and "nir" in names and len(names) > 1:
        nir = names.index("nir")
        streams = [[band for band in streams[0] if nir_in_visible or band != nir], [nir]]
    return [list(islice(cycle(stream), max(len(streams[0]), 3))) for stream in streams]


NETWORK = Swnet
