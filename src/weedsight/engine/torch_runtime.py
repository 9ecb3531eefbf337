"""This module runs a network in PyTorch."""

import copy
import threading

import numpy as np
import torch
from torch import Tensor, nn

from weedsight.core.card import Card
from weedsight.core.hardware import autocast
from weedsight.models.base import BaseNetwork


class OnRawPixels(nn.Module):
    """This wraps a network so that it takes (N, H, W, bands) pixels at the source's bit depth."""

    scales: Tensor

    def __init__(self, network: BaseNetwork, card: Card) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("scales", torch.tensor([band.scale for band in card.bands]).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.answer(pixels.permute(0, 3, 1, 2).float() / self.scales)


class TorchRuntime:
    def __init__(
        self, network: BaseNetwork, card: Card, device: torch.device | None = None, exact: bool = False
    ) -> None:
        """Prepare a network for inference. With no `device`, it stays where it is."""
        device = device or network.mean.device
        self.module: nn.Module = OnRawPixels(network, card).to(device).eval()
        self.device, self.exact = device, exact
        self.one_at_a_time = threading.Lock()  # Else the memory would grow with the threads that read.
        self.name = f"PyTorch on {device.type}"

    def compiled(self) -> TorchRuntime:
        faster = copy.copy(self)
        faster.module, faster.name = torch.compile(self.module), f"compiled {self.name}"  # type: ignore[assignment]
        return faster

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        precision = torch.autocast(self.device.type, enabled=False) if self.exact else autocast(self.device)
        with self.one_at_a_time, torch.inference_mode(), precision:
            return self.module(torch.tensor(pixels, device=self.device)).cpu().numpy()
