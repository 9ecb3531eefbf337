"""This module implements first- and second-order MAML (Finn et al. 2017) on torch.func.

Second order keeps no autograd graph across steps. It stores each step's weights, and backpropagates through them with
Hessian-vector products, a few images at a time. So activation memory grows with neither the steps nor the support set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import grad, grad_and_value, jvp

from weedsight.methods.maml.folding import Weights
from weedsight.methods.recipes import MamlSettings

Chunk = tuple[Tensor, ...]
Chunks = Sequence[Chunk]
History = list[tuple[Weights, Weights]]


@dataclass(frozen=True)
class Maml:
    """This computes MAML's gradients. `loss` gives the loss of one chunk, and a set's loss is the sum over chunks."""

    loss: Callable[..., Tensor]
    settings: MamlSettings

    def gradient(self, weights: Weights, chunks: Chunks) -> tuple[Weights, Tensor]:
        """Return the gradient of the loss summed over the chunks, and that loss."""
        total, loss = grad_and_value(self.loss)(weights, *chunks[0])
        for chunk in chunks[1:]:
            chunk_gradient, chunk_loss = grad_and_value(self.loss)(weights, *chunk)
            total, loss = {name: total[name] + chunk_gradient[name] for name in total}, loss + chunk_loss
        return total, loss

    def adapt(self, weights: Weights, support: Chunks, history: History | None = None) -> Weights:
        """Run the inner loop. `history` collects each step's weights, and a mask of its unclamped gradients."""
        limit, rate = self.settings.clamp or torch.inf, self.settings.rate
        for _ in range(self.settings.steps):
            gradient = self.gradient(weights, support)[0]
            if history is not None:
                history.append((weights, {name: value.abs() <= limit for name, value in gradient.items()}))
            weights = {name: weights[name].add(gradient[name].clamp(-limit, limit), alpha=-rate) for name in weights}
        return weights

    def meta_gradient(self, weights: Weights, support: Chunks, query: Chunks) -> tuple[Weights, Tensor]:
        """Return the gradient of the query loss after adapting to the support set, and that loss."""
        history: History = []
        total, loss = self.gradient(self.adapt(weights, support, history if self.settings.order == 2 else None), query)
        for step_weights, unclamped in reversed(history):
            vector = {name: total[name] * unclamped[name] for name in total}
            for chunk in support:
                hvp = jvp(lambda w, chunk=chunk: grad(self.loss)(w, *chunk), (step_weights,), (vector,))[1]
                total = {name: value.add(hvp[name], alpha=-self.settings.rate) for name, value in total.items()}
        return total, loss
