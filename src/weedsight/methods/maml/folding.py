"""A network whose BatchNorm statistics are fixed, as a cheaper function of the same weights."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

Weights = dict[str, Tensor]


def folded(network: nn.Module, precision: torch.dtype) -> Callable[[Weights, Tensor], Any]:
    """Each norm that follows a convolution becomes part of it, which saves its passes over the pixels.

    Gradients reach the unfolded weights, at their own precision.
    """
    bare, norms = copy.deepcopy(network), dict[tuple[str, str], Any]()
    for name, block in list(bare.named_modules()):
        for (first, conv), (second, norm) in pairwise(block.named_children() if type(block) is nn.Sequential else ()):
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                spread = (norm.running_var + norm.eps).sqrt()  # type: ignore[operator,union-attr]
                norms[f"{name}.{first}", f"{name}.{second}"] = norm.running_mean, spread
                conv.bias = nn.Parameter(spread)  # A place for the folded one.
                block.add_module(second, nn.Identity())
    bare.to(precision)

    def forward(weights: Weights, images: Tensor) -> Any:
        weights = dict(weights)
        for (conv, norm), (mean, spread) in norms.items():
            gain = weights.pop(f"{norm}.weight") / spread
            kernel = weights[f"{conv}.weight"]
            weights[f"{conv}.weight"] = (kernel.flatten(1) * gain[:, None]).view_as(kernel)
            weights[f"{conv}.bias"] = weights.pop(f"{norm}.bias") + (weights.get(f"{conv}.bias", 0) - mean) * gain
        cast = {name: value.to(precision) for name, value in weights.items()}
        return functional_call(bare, cast, images.to(precision), tie_weights=False)

    return forward
