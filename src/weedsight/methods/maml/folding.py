"""This module folds BatchNorm layers with fixed statistics into their convolutions, which makes a network cheaper."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

Weights = dict[str, Tensor]


def fold_batch_norms(network: nn.Module, precision: torch.dtype) -> Callable[[Weights, Tensor], Any]:
    """Return the network as a function of (weights, images), with each BatchNorm after a convolution folded into it.

    That saves the norms' passes over the pixels. Gradients reach the unfolded weights, at their own precision.
    """
    stripped, norms = copy.deepcopy(network), dict[tuple[str, str], Any]()
    for name, block in list(stripped.named_modules()):
        for (first, conv), (second, norm) in pairwise(block.named_children() if type(block) is nn.Sequential else ()):
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                std = (norm.running_var + norm.eps).sqrt()  # type: ignore[operator,union-attr]
                norms[f"{name}.{first}", f"{name}.{second}"] = norm.running_mean, std
                conv.bias = nn.Parameter(std)  # This is a placeholder for the folded bias.
                block.add_module(second, nn.Identity())
    stripped.to(precision)

    def forward(weights: Weights, images: Tensor) -> Any:
        weights = dict(weights)
        for (conv, norm), (mean, std) in norms.items():
            scale = weights.pop(f"{norm}.weight") / std
            kernel = weights[f"{conv}.weight"]
            weights[f"{conv}.weight"] = (kernel.flatten(1) * scale[:, None]).view_as(kernel)
            weights[f"{conv}.bias"] = weights.pop(f"{norm}.bias") + (weights.get(f"{conv}.bias", 0) - mean) * scale
        cast = {name: value.to(precision) for name, value in weights.items()}
        return functional_call(stripped, cast, images.to(precision), tie_weights=False)

    return forward
