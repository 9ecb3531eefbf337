"""Every pipeline that uses a trained model begins with these nodes."""

import logging

import mlflow

from weedsight.app import tracking
from weedsight.app.registry import ModelChoice
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.pipelines.wiring import Models

log = logging.getLogger(__name__)


def choose_model(choice: ModelChoice, source: Source | None = None, test: Source | None = None) -> Models:
    """Resolve `model` once, so that an alias that is moved meanwhile changes nothing in this run."""
    return use_model({"model": choice.model(data.is_synthetic if (data := test or source) else False)})


def use_model(models: Models) -> Models:
    log.info("Using %s.", (model := models["model"]).name)
    tracking.log_parameters({"model": model.name})
    mlflow.set_tags({"model": model.name, "model_run": model.run, "data_fingerprint": model.card.data_fingerprint})
    return models


def read_images(models: Models, source: Source, test: Source | None, pixel_size: float | None) -> Manifest:
    """Decode the labelled images of `test`, or else of `source`, as the last of the models needs them."""
    images = (test or source).read_for([*models.values()][-1].card, pixel_size)
    tracking.log_input(images.about.source, images.fingerprint(), "evaluation")
    return images
