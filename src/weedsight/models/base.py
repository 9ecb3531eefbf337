"""What every network shares: its input, its pretrained encoder, and one kind of answer for each task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from weedsight.core.bands import Band
from weedsight.errors import WeightsError


class BaseNetwork(nn.Module):
    """Takes (N, bands, H, W) with 1 as full scale. `encoder` is the part that may begin pretrained."""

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
        """What a runtime gives for a batch."""
        raise NotImplementedError


class Logits(NamedTuple):
    """A channel per class. The background's logit is 0, so one class is a plain sigmoid."""

    final: Tensor
    heads: Sequence[Tensor] = ()
    edge: Tensor | None = None


def with_background(logits: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(logits[:, :1]), logits], 1)


class Segmenter(BaseNetwork):
    """Its `forward` gives `Logits`."""

    task = "segment"

    def answer(self, image: Tensor) -> Tensor:
        """(N, classes + 1, H, W) probabilities in 8 bits, background first."""
        return (with_background(self(image).final).softmax(1) * 255).round().to(torch.uint8)


class Classifier(BaseNetwork):
    """Gives a logit per class. `encoder` gives a map of features, which Grad-CAM reads at `tap`."""

    task = "classify"
    temperature: Tensor
    typical: Tensor

    def add_head(self, width: int, classes: int) -> None:
        self.tap, self.head = nn.Identity(), nn.Linear(width, classes)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("typical", torch.zeros(classes, width))

    def features(self, image: Tensor) -> Tensor:
        """A vector for each image."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.features(image)).float()

    def answer(self, image: Tensor) -> Tensor:
        """(N, classes + 1): calibrated probabilities, then how unlike each class's `typical` features the plant is."""
        features = self.features(image)
        likeness = F.linear(F.normalize(features.float()), self.typical).float().amax(1, keepdim=True)
        return torch.cat([(self.head(features).float() / self.temperature).softmax(1), 1 - likeness], 1)


class Candidates(NamedTuple):
    """Boxes as left, top, right and bottom in pixels. The last logit says whether a box holds a plant at all."""

    boxes: Tensor
    logits: Tensor


class Targets(NamedTuple):
    """The labelled plants of a batch have (N, plants, 4) `corners` and (N, plants) `classes`. Class 0 is padding."""

    corners: Tensor
    classes: Tensor


class Detector(BaseNetwork):
    """Its `forward` gives `Candidates`."""

    task = "detect"

    def scores(self, logits: Tensor) -> Tensor:
        """A box's score for each class. Their sum is at most 1."""
        raise NotImplementedError

    def loss(self, found: Candidates, plants: Targets, unknown: Tensor) -> Tensor:
        """Return the loss of a batch. A candidate on `unknown` ground must not be taught that it holds no plant."""
        raise NotImplementedError

    def answer(self, image: Tensor) -> Tensor:
        """(N, candidates, 4 + classes): boxes and their scores, before overlapping ones are thinned out."""
        boxes, logits = self(image)
        return torch.cat([boxes, self.scores(logits)], 2)


def conv_bn_relu(channels: int, width: int, kernel: int = 3, bias: bool = False, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def enlarge(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear") if factor > 1 else x


@contextmanager
def fetching_weights(encoder: str) -> Iterator[None]:
    """Stop with the mend where an encoder cannot be built, so that none starts at random unasked."""
    try:
        yield
    except (OSError, RuntimeError, KeyError) as error:
        raise WeightsError(
            f"The encoder '{encoder}' or its pretrained weights cannot be had ({str(error).splitlines()[0]}). "
            "Check its name and the connection to huggingface.co, or set the recipe's `training.pretrained` to false "
            "(as in swnet.training.pretrained=false) to start from random weights."
        ) from error


def feature_encoder(
    name: str, strides: Sequence[int], pretrained: bool, **options: object
) -> tuple[nn.Module, list[int]]:
    """A timm encoder cut to those of the `strides` that it has, and their widths."""
    import timm

    with fetching_weights(name):
        with torch.device("meta"):
            offered = timm.create_model(name, features_only=True, **options).feature_info.reduction()  # type: ignore[union-attr,operator,arg-type]
        indices = [offered.index(stride) for stride in strides if stride in offered]
        encoder = timm.create_model(name, pretrained, features_only=True, out_indices=indices, **options)  # type: ignore[arg-type]
    return encoder, encoder.feature_info.channels()  # type: ignore[union-attr,operator]
