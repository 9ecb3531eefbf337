"""Building, saving and loading a model's networks."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from weedsight.errors import ModelError
from weedsight.models.base import Segmenter
from weedsight.models.baseline import Baseline
from weedsight.models.card import Card, Quality, SavedModel
from weedsight.models.swnet import Swnet

NETWORKS: dict[str, Callable[..., Segmenter]] = {"swnet": Swnet, "baseline": Baseline}


def build(card: Card, quality: Quality, pretrained: bool = False) -> Segmenter:
    settings = card.networks[quality].architecture
    network = NETWORKS[settings.kind](settings, card.bands, len(card.classes), pretrained)
    return network.to(memory_format=torch.channels_last)


def save(network: Segmenter, path: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, path)


def load(model: SavedModel, quality: Quality) -> Segmenter:
    network = build(model.card, quality)
    try:
        network.load_state_dict(load_file(model.weights(quality)))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"{model.weights(quality)} is missing, damaged or from another model.") from error
    return network.eval()
