"""This module holds the base classes of all networks, one for each task, and their shared building blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.errors import WeightsError


class BaseNetwork(nn.Module):
    """A network takes (N, bands, H, W) images with 1 as full scale. Its `encoder` may start from pretrained weights.

    A subclass takes `(bands, classes, pretrained)` and then the recipe's options. `classes` is the number of classes
    (without a segmenter's background), and `pretrained` says whether to load the encoder's weights.
    """

    task: ClassVar[str]
    encoder: nn.Module
    mean: Tensor
    std: Tensor

    def __init__(self, bands: Sequence[Band]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([band.mean for band in bands]).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([band.std for band in bands]).view(-1, 1, 1), persistent=False)

    def standardise(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.std

    def answer(self, image: Tensor) -> Tensor:
        """Run inference on a batch, and return the one tensor that every runtime gives for this task."""
        raise NotImplementedError


class Logits(NamedTuple):
    """This holds a segmenter's (N, classes, H, W) logits. The background's is 0, so one class is a plain sigmoid.

    `heads` are the logits for deep supervision, from coarse to fine, and `edge` is an (N, 1, H, W) edge logit.
    """

    final: Tensor
    heads: Sequence[Tensor] = ()
    edge: Tensor | None = None


def with_background(logits: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(logits[:, :1]), logits], 1)


class Segmenter(BaseNetwork):
    """A segmenter labels each pixel. A subclass defines `forward`, which returns `Logits`."""

    task = "segment"

    def answer(self, image: Tensor) -> Tensor:
        """Return (N, classes + 1, H, W) probabilities in 8 bits, with the background first."""
        return (with_background(self(image).final).softmax(1) * 255).round().to(torch.uint8)


class Classifier(BaseNetwork):
    """A classifier gives (N, classes) logits. A subclass calls `add_head` with its width, and defines `features`."""

    task = "classify"
    temperature: Tensor
    typical: Tensor

    def add_head(self, width: int, classes: int) -> None:
        self.tap, self.head = nn.Identity(), nn.Linear(width, classes)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("typical", torch.zeros(classes, width))  # Each class's mean feature vector, of length 1.

    def features(self, image: Tensor) -> Tensor:
        """Return (N, width) features. Pass the encoder's feature map through `tap`, where Grad-CAM reads it."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.features(image)).float()

    def answer(self, image: Tensor) -> Tensor:
        """Return (N, classes + 1): calibrated probabilities, then the least cosine distance to a `typical` vector."""
        features = self.features(image)
        similarity = F.linear(F.normalize(features.float()), self.typical).float().amax(1, keepdim=True)
        return torch.cat([(self.head(features).float() / self.temperature).softmax(1), 1 - similarity], 1)


class Candidates(NamedTuple):
    """A detector proposes (N, candidates, 4) `boxes` as left, top, right and bottom in pixels.

    `logits` are (N, candidates, classes + 1), and the last says whether a box holds a plant at all.
    """

    boxes: Tensor
    logits: Tensor


class Targets(NamedTuple):
    """The labelled plants of a batch have (N, plants, 4) `corners` and (N, plants) `classes`. Class 0 is padding."""

    corners: Tensor
    classes: Tensor


class Detector(BaseNetwork):
    """A detector finds boxes. A subclass defines `forward`, which returns `Candidates`, and `scores` and `loss`."""

    task = "detect"

    def scores(self, logits: Tensor) -> Tensor:
        """Turn the candidates' logits into (N, candidates, classes) scores, which sum to at most 1 for each box."""
        raise NotImplementedError

    def loss(self, found: Candidates, plants: Targets, unknown: Tensor) -> Tensor:
        """Return a batch's loss. A candidate on the (N, H, W) `unknown` mask must not be trained as background."""
        raise NotImplementedError

    def answer(self, image: Tensor) -> Tensor:
        """Return (N, candidates, 4 + classes): boxes and their scores, before non-maximum suppression."""
        boxes, logits = self(image)
        return torch.cat([boxes, self.scores(logits)], 2)


def conv_bn_relu(channels: int, width: int, kernel: int = 3, bias: bool = False, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def upsample(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear") if factor > 1 else x


@contextmanager
def fetching_weights(encoder: str) -> Iterator[None]:
    """Raise a WeightsError with the remedy if an encoder cannot be built, so that none silently starts at random."""
    try:
        yield
    except (OSError, RuntimeError, KeyError) as error:
        raise WeightsError(
            f"The encoder '{encoder}' or its pretrained weights cannot be had ({str(error).splitlines()[0]}). "
            "Check its name and the connection to huggingface.co, or set the recipe's `training.pretrained` to false "
            "(as in swnet.training.pretrained=false) to start from random weights."
        ) from error


def feature_encoder(name: str, strides: Sequence[int], pretrained: bool, **options: Any) -> tuple[nn.Module, list[int]]:
    """Return a timm encoder that gives a feature map at each of the `strides` that it has, and their channels."""
    import timm

    with fetching_weights(name):
        with torch.device("meta"):
            available = timm.create_model(name, features_only=True, **options).feature_info.reduction()  # type: ignore[union-attr,operator]
        indices = [available.index(stride) for stride in strides if stride in available]
        encoder = timm.create_model(name, pretrained, features_only=True, out_indices=indices, **options)
    return encoder, encoder.feature_info.channels()  # type: ignore[union-attr,operator]
