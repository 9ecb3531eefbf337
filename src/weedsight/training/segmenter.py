"""Training a segmenter into a model folder: the full network, then a light one distilled from it."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from weedsight.errors import TrainingError
from weedsight.files import fingerprint
from weedsight.hardware import best_device
from weedsight.inference.eager import Eager
from weedsight.inference.evaluation import evaluate
from weedsight.inference.holdout import holdout_table
from weedsight.inference.predictor import Predictor
from weedsight.inference.views import View
from weedsight.models import networks
from weedsight.models.architectures import SwnetSettings
from weedsight.models.base import Segmenter
from weedsight.models.card import Card, Network, Quality, SavedModel
from weedsight.sources.manifest import Manifest
from weedsight.training.planning import plan
from weedsight.training.segmenting import Segmenting
from weedsight.training.settings import Recipe
from weedsight.training.trainer import Logger, Trainer


@dataclass(frozen=True)
class Job:
    """Equal jobs share their checkpoints, so the same command goes on after a kill, and no other does."""

    manifest: Manifest
    recipe: Recipe
    seed: int
    minutes: float | None
    base: SavedModel | None
    checkpoints: Path

    @property
    def workspace(self) -> Path:
        base = self.base and self.base.card
        return self.checkpoints / fingerprint(self.manifest.fingerprint(), self.recipe, self.seed, self.minutes, base)

    def forget(self) -> None:
        shutil.rmtree(self.workspace, ignore_errors=True)


def train(job: Job, folder: Path, logger: Logger, must_find_weeds: bool = True) -> None:
    card = plan(job.manifest, job.recipe, job.base)
    torch.manual_seed(job.seed)
    network = (
        networks.load(job.base, "best") if job.base else networks.build(card, "best", job.recipe.training.pretrained)
    )
    card = _fit(job, card, "best", network, None, folder, logger)
    if must_find_weeds and not card.networks["best"].validation["weeds_found"]:
        job.forget()
        raise TrainingError(
            "The model finds none of the weeds in the validation images, so it is not kept. "
            "Train for longer, and check the labels in the data report."
        )
    card.write(folder)


def distil(job: Job, teacher: SavedModel, folder: Path, logger: Logger) -> None:
    """Copy a model, and add a light network that learns from the labels and from the full one."""
    shutil.copytree(teacher.folder, folder, dirs_exist_ok=True)
    light, best = job.recipe.light, teacher.card.networks["best"]
    if not light or not isinstance(best.architecture, SwnetSettings):
        return
    architecture = SwnetSettings.model_validate(best.architecture.model_dump() | light.network)
    card = teacher.card.model_copy(update={"networks": {"best": best, "fast": Network(architecture=architecture)}})
    torch.manual_seed(job.seed)
    full = networks.load(teacher, "best").to(best_device())
    student = networks.build(card, "fast", job.recipe.training.pretrained)
    own = student.state_dict()
    student.load_state_dict(
        {k: v for k, v in full.state_dict().items() if k in own and own[k].shape == v.shape}, strict=False
    )
    card = _fit(job, card, "fast", student, full, folder, logger)
    fast = card.networks["fast"].validation
    as_well = all(fast[score] >= best.validation[score] - light.most_loss for score in ("weed_iou", "weeds_found"))
    card.model_copy(update={"fast_finds_as_well": as_well}).write(folder)


def _fit(
    job: Job, card: Card, quality: Quality, network: Segmenter, teacher: Segmenter | None, folder: Path, logger: Logger
) -> Card:
    """Train one network and save it. Returns the card with what validation chose for it."""
    recipe, device = job.recipe, best_device()
    train_set, val_set = (View(job.manifest.part(split), card) for split in ("train", "val"))
    task = Segmenting(train_set, val_set, recipe, job.seed + bool(teacher), teacher)
    light_share = recipe.light.share if recipe.light else 0
    share = light_share if teacher else 1 - light_share
    minutes = job.minutes or recipe.training.most_minutes
    steps, seconds = max(round(task.steps * share), 1), minutes and minutes * 60 * share
    trainer = Trainer(network, task, recipe.training, device)
    progress = trainer.fit(steps, seconds, job.workspace / f"{quality}.pt", logger, f"Training ({quality})")

    chosen = card.networks[quality]
    threshold = task.validate(network.eval(), chosen.flips)["threshold"]
    chosen = chosen.model_copy(update={"threshold": threshold})
    card = card.model_copy(update={"networks": card.networks | {quality: chosen}})
    predictor, model = Predictor(Eager(network, card, device), card, quality), SavedModel(folder, card, str(folder))
    scores = evaluate(val_set, predictor)["scores"]
    chosen = chosen.model_copy(
        update={"validation": {name: scores[name] or 0 for name in ("weed_iou", "weeds_found", "miou")}}
    )
    networks.save(network, model.weights(quality))
    holdout_table(val_set, predictor).to_parquet(model.holdout(quality))
    model.history(quality).write_text(json.dumps(asdict(progress)))
    return card.model_copy(update={"networks": card.networks | {quality: chosen}})
