"""Networks are built, saved and loaded here. Each is the `NETWORK` of the file in this package that its kind names."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError, create_model
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from weedsight.core.card import Architecture, Card, Quality, SavedModel
from weedsight.core.schema import Schema, explain
from weedsight.errors import ModelError
from weedsight.models.base import BaseNetwork


def network_class(kind: str) -> type[BaseNetwork]:
    module = f"{__package__}.{kind}"
    if not (kind.isidentifier() and find_spec(module) and hasattr(import_module(module), "NETWORK")):
        needed = f"a file models/{kind}.py with a NETWORK"
        raise ModelError(f"There is no network of the kind '{kind}': that needs {needed}.")
    return import_module(module).NETWORK


def checked(architecture: Architecture, task: str | None = None) -> Architecture:
    """Return the architecture with its arguments validated, and its defaults added so that a card records them."""
    network, kind = network_class(architecture.kind), architecture.kind
    if task and network.task != task:
        raise ModelError(f"A network of the kind '{kind}' is for another task than to {task}.")
    options = list(inspect.signature(network, eval_str=True).parameters.values())[3:]
    fields: dict[str, Any] = {}
    for option in options:
        if option.kind is not option.VAR_KEYWORD:
            annotation = bool | Any if option.annotation is option.empty else option.annotation
            fields[option.name] = annotation, ... if option.default is option.empty else option.default
    extra: Any = "allow" if options and options[-1].kind is options[-1].VAR_KEYWORD else "forbid"
    schema: type[Schema] = create_model(kind, __base__=Schema, **fields)
    try:
        arguments = schema.model_validate(architecture.arguments, extra=extra)
    except ValidationError as error:
        raise ModelError(f"The settings of the network '{kind}' do not fit it. {explain(error)}") from error
    return Architecture(kind=kind, **arguments.model_dump())


def build(card: Card, quality: Quality, pretrained: bool = False) -> Any:
    architecture = checked(card.networks[quality].architecture)
    create: Callable[..., Any] = network_class(architecture.kind)
    network = create(card.bands, len(card.classes), pretrained, **architecture.arguments)
    return network.to(memory_format=torch.channels_last)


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
    state = network.state_dict()
    matching = {name: value for name, value in weights.items() if name in state and state[name].shape == value.shape}
    network.load_state_dict(matching, strict=False)


def load_with_new_classes(base: SavedModel, card: Card) -> Any:
    """Load the full network of `base` for a card that lists the same classes first and may add more."""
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
