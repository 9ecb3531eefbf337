"""One run of training, whatever its task."""

import json
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from filelock import BaseFileLock, FileLock, Timeout
from torch import nn

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.files import fingerprint
from weedsight.core.hardware import best_device
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.settings import TrainingSettings
from weedsight.engine.trainer import Logger, Objective, Progress, Trainer
from weedsight.errors import TrainingError
from weedsight.models import networks

Recipe = TypeVar("Recipe")


@dataclass(frozen=True)
class Job(Generic[Recipe]):
    """Equal jobs share their checkpoints, so the same command goes on after a kill, and no other does."""

    manifest: Manifest
    recipe: Recipe
    seed: int
    minutes: float | None
    base: SavedModel | None
    checkpoints: Path
    prior: SavedModel | None = None

    @cached_property
    def workspace(self) -> Path:
        origins = [model.fingerprint("best") for model in (self.base, self.prior) if model]
        return self.checkpoints / fingerprint(
            self.manifest.fingerprint(), self.recipe, self.seed, self.minutes, origins
        )

    def forget(self) -> None:
        with suppress(Timeout), self._lock(blocking=False):  # Unless an equal job is using them.
            shutil.rmtree(self.workspace, ignore_errors=True)

    def _lock(self, blocking: bool = True) -> BaseFileLock:
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        return FileLock(self.workspace.with_suffix(".lock"), blocking=blocking)

    def network(self, card: Card, pretrained: bool) -> Any:
        """The network to start from."""
        torch.manual_seed(self.seed)
        return (
            networks.load_with_new_classes(self.base, card) if self.base else networks.build(card, "best", pretrained)
        )

    def fit(
        self,
        network: nn.Module,
        task: Objective,
        settings: TrainingSettings,
        name: str,
        logger: Logger,
        share: float = 1,
    ) -> Progress:
        """Train for a `share` of the steps and of the time."""
        minutes, steps = self.minutes or settings.most_minutes, settings.steps_for(task.steps_per_epoch)
        budget = max(round(steps * share), 1), minutes and minutes * 60 * share
        trainer = Trainer(network, task, settings, best_device())
        with self._lock():
            return trainer.fit(*budget, self.workspace / f"{name}.pt", logger, f"Training ({name})")

    def require_weeds(self, card: Card) -> None:
        if card.networks["best"].validation.get("weeds_found") == 0:
            self.forget()
            raise TrainingError(
                "The model finds none of the weeds in the validation images, so it is not kept. "
                "Train for longer, and check the labels in the data report."
            )


def keep(network: nn.Module, progress: Progress, model: SavedModel, quality: Quality) -> None:
    networks.save(network, model.weights(quality))
    model.history(quality).write_text(json.dumps(asdict(progress)))
