"""Running a network in PyTorch."""

import copy
import threading

import numpy as np
import torch
from torch import Tensor, nn

from weedsight.hardware import autocast
from weedsight.models.base import Segmenter, with_background
from weedsight.models.card import Card


class Probabilities(nn.Module):
    """From (N, H, W, bands) pixels at the source's depth to each class's probability, background first."""

    scales: Tensor

    def __init__(self, network: Segmenter, card: Card) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("scales", torch.tensor([band.scale for band in card.bands]).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        logits = self.network(pixels.permute(0, 3, 1, 2).float() / self.scales).final
        return (with_background(logits).softmax(1) * 255).round().to(torch.uint8)


class Eager:
    def __init__(self, network: Segmenter, card: Card, device: torch.device, exact: bool = False) -> None:
        self.module: nn.Module = Probabilities(network, card).to(device).eval()
        self.device, self.exact = device, exact
        self.one_at_a_time = threading.Lock()  # Else the memory would grow with the threads that read.
        self.name = f"PyTorch on {device.type}"

    def compiled(self) -> "Eager":
        faster = copy.copy(self)
        faster.module, faster.name = torch.compile(self.module), f"compiled {self.name}"  # type: ignore[assignment]
        return faster

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        precision = torch.autocast(self.device.type, enabled=False) if self.exact else autocast(self.device)
        with self.one_at_a_time, torch.inference_mode(), precision:
            return self.module(torch.tensor(pixels, device=self.device)).cpu().numpy()
