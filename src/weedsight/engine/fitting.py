"""A job's network is built, trained and saved here."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.hardware import best_device
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.augment import as_images, recoloured
from weedsight.engine.job import Job
from weedsight.engine.settings import Logger, TrainingSettings
from weedsight.engine.trainer import Batch, Objective, Progress, Trainer
from weedsight.models import networks


class SampledObjective:
    """This is the base of the objectives that draw their batches from a `sampler`."""

    sampler: Any
    takes_gradients = False

    def __init__(self, card: Card, val: ModelImages, recipe: Any, seed: int) -> None:
        self.card, self.val, self.recipe, self.seed, self.batch = card, val, recipe, seed, recipe.training.batch

    def load(self, step: int) -> Batch:
        return tuple(map(torch.from_numpy, self.sampler.batch(step, self.batch, self.seed)))

    def augment(self, batch: Batch, step: int) -> Batch:
        images, rng = as_images(batch[0], self.card.bands), np.random.default_rng([self.seed, step, 1])
        return recoloured(images, self.card.band_names, self.recipe.augment, rng), *batch[1:]


def start_network(job: Job[Any], card: Card, pretrained: bool) -> Any:
    """Build the network to start from, or load the job's base."""
    torch.manual_seed(job.seed)
    return networks.load_with_new_classes(job.base, card) if job.base else networks.build(card, "best", pretrained)


def fit_network(
    job: Job[Any],
    network: nn.Module,
    objective: Objective,
    settings: TrainingSettings,
    name: str,
    logger: Logger,
    share: float = 1,
    time_share: float | None = None,
) -> Progress:
    """Train for a `share` of the steps, and the same of the time unless `time_share` differs."""
    minutes, steps = job.minutes or settings.most_minutes, settings.steps_for(objective.steps_per_epoch)
    budget = max(round(steps * share), 1), minutes and minutes * 60 * (time_share or share)
    trainer = Trainer(network, objective, settings, best_device())
    with job.lock():
        return trainer.fit(*budget, job.workspace / f"{name}.pt", logger, f"Training ({name})")


def save_model(
    network: nn.Module, progress: Progress, holdout: pd.DataFrame, card: Card, folder: Path, quality: Quality = "best"
) -> SavedModel:
    """Write a trained network, its history and its holdout table into a model folder, and the card last."""
    model = SavedModel(folder, card, str(folder))
    networks.save(network, model.weights(quality))
    model.history(quality).write_text(json.dumps(asdict(progress)))
    holdout.to_parquet(model.holdout(quality))
    card.write(folder)
    return model
