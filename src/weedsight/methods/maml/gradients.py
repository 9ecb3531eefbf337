"""MAML (Finn et al. 2017) on torch.func, in first and second order.

Second order keeps no graph across steps. It stores the weights of each, and walks back through them with
Hessian-vector products, a few images at a time. So its memory grows with neither the steps nor the support.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import grad, grad_and_value, jvp

from weedsight.methods.maml.folding import Weights
from weedsight.methods.maml.settings import MamlSettings

Chunk = tuple[Tensor, ...]


@dataclass(frozen=True)
class Maml:
    """`loss` is that of one chunk of a set. The set's is their sum."""

    loss: Callable[..., Tensor]
    settings: MamlSettings

    def gradient(self, weights: Weights, chunks: Sequence[Chunk]) -> tuple[Weights, Tensor]:
        """The gradient of a set's loss, and that loss."""
        total, loss = grad_and_value(self.loss)(weights, *chunks[0])
        for chunk in chunks[1:]:
            part, more = grad_and_value(self.loss)(weights, *chunk)
            total, loss = {name: total[name] + part[name] for name in total}, loss + more
        return total, loss

    def adapt(
        self, weights: Weights, support: Sequence[Chunk], trail: list[tuple[Weights, Weights]] | None = None
    ) -> Weights:
        """The inner loop. `trail` gets each step's weights, and where its gradient was not clamped."""
        limit, rate = self.settings.clamp or torch.inf, self.settings.rate
        for _ in range(self.settings.steps):
            gradient = self.gradient(weights, support)[0]
            if trail is not None:
                trail.append((weights, {name: value.abs() <= limit for name, value in gradient.items()}))
            weights = {
                name: value.add(gradient[name].clamp(-limit, limit), alpha=-rate) for name, value in weights.items()
            }
        return weights

    def meta_gradient(
        self, weights: Weights, support: Sequence[Chunk], query: Sequence[Chunk]
    ) -> tuple[Weights, Tensor]:
        """That of the query's loss after adapting to the support, and that loss."""
        trail: list[tuple[Weights, Weights]] = []
        total, loss = self.gradient(self.adapt(weights, support, trail if self.settings.order == 2 else None), query)
        for earlier, free in reversed(trail):
            direction = {name: total[name] * free[name] for name in total}
            for chunk in support:
                curvature = jvp(lambda at, chunk=chunk: grad(self.loss)(at, *chunk), (earlier,), (direction,))[1]
                total = {name: value.add(curvature[name], alpha=-self.settings.rate) for name, value in total.items()}
        return total, loss
