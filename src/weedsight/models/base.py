"""What every segmenter shares: its input, its output and its pretrained encoder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from weedsight.errors import ModelError
from weedsight.imagery.bands import Band


class Logits(NamedTuple):
    """A channel per class. The background's logit is 0, so one class is a plain sigmoid."""

    final: Tensor
    heads: Sequence[Tensor] = ()
    edge: Tensor | None = None


def with_background(logits: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(logits[:, :1]), logits], 1)


class Segmenter(nn.Module):
    """Takes (N, bands, H, W) with 1 as full scale, and gives `Logits`."""

    encoder: nn.Module
    mean: Tensor
    std: Tensor

    def __init__(self, bands: Sequence[Band]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([band.mean for band in bands]).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([band.std for band in bands]).view(-1, 1, 1), persistent=False)

    def standardise(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.std


@contextmanager
def fetching_weights(encoder: str) -> Iterator[None]:
    """Stop with the mend where an encoder cannot be built, so that none starts at random unasked."""
    try:
        yield
    except (OSError, RuntimeError, KeyError) as error:
        raise ModelError(
            f"The encoder '{encoder}' or its pretrained weights cannot be had ({str(error).splitlines()[0]}). "
            "Check its name and the connection to huggingface.co, or set swnet.training.pretrained=false to start "
            "from random weights."
        ) from error
