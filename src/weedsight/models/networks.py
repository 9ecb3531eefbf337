"""Building, saving and loading a model's networks."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.errors import ModelError
from weedsight.models.architectures import OwnSettings
from weedsight.models.base import BaseNetwork, Classifier, Detector, Segmenter
from weedsight.models.baseline import Baseline
from weedsight.models.ccnn import Ccnn, DenseCcnn
from weedsight.models.detr import Detr
from weedsight.models.fcn import Fcn
from weedsight.models.pyramid import Pyramid
from weedsight.models.swnet import Swnet
from weedsight.models.timm import TimmClassifier

NETWORKS: dict[str, Callable[..., BaseNetwork]] = {
    "swnet": Swnet,
    "baseline": Baseline,
    "fcn": Fcn,
    "dense_ccnn": DenseCcnn,
    "ccnn": Ccnn,
    "timm": TimmClassifier,
    "pyramid": Pyramid,
    "detr": Detr,
}


def build(card: Card, quality: Quality, pretrained: bool = False) -> Any:
    settings = card.networks[quality].architecture
    if isinstance(settings, OwnSettings):
        network = _own(settings, card, pretrained)
    else:
        network = NETWORKS[settings.kind](settings, card.bands, len(card.classes), pretrained)
    return network.to(memory_format=torch.channels_last)


def _own(settings: OwnSettings, card: Card, pretrained: bool) -> BaseNetwork:
    wanted = {"segment": Segmenter, "classify": Classifier, "detect": Detector}[card.task]
    network: Any = getattr(import_module(f"{__package__}.{settings.kind}"), "NETWORK", object)
    if not issubclass(network, wanted):
        raise ModelError(f"models/{settings.kind}.py has no NETWORK that is a {wanted.__name__}.")
    arguments, options = (card.bands, len(card.classes), pretrained), settings.model_extra or {}
    try:
        inspect.signature(network).bind(*arguments, **options)
    except TypeError as error:
        raise ModelError(f"The settings of the network '{settings.kind}' do not fit it: {error}.") from error
    return network(*arguments, **options)


def save(network: nn.Module, path: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, path)


def load(model: SavedModel, quality: Quality) -> Any:
    network = build(model.card, quality)
    try:
        network.load_state_dict(load_file(model.weights(quality)))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"{model.weights(quality)} is missing, damaged or from another model.") from error
    return network.eval()


def load_matching_weights(network: nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    own = network.state_dict()
    fitting = {name: value for name, value in weights.items() if name in own and own[name].shape == value.shape}
    network.load_state_dict(fitting, strict=False)


def grown(base: SavedModel, card: Card) -> Any:
    """A model's full network, for a card that lists its classes first and may add more."""
    old, network = len(base.card.classes), build(card, "best")
    state, added = network.state_dict(), len(card.classes) - old
    for name, learned in load(base, "best").state_dict().items():
        if learned.shape == state[name].shape:
            state[name].copy_(learned)
            continue
        # A head has rows for each class in turn, and then perhaps some for edges or for "no plant".
        rows = (len(state[name]) - len(learned)) // added
        state[name][: old * rows] = learned[: old * rows]
        state[name][(old + added) * rows :] = learned[old * rows :]
    return network
