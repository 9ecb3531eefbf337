"""Scoring a model of any task on labelled images."""

from typing import Any

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.classes import SOIL, class_indices
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.plants import cut_plants
from weedsight.engine.runtimes import eager_predictor
from weedsight.errors import DataError


def held_out(images: Manifest, card: Card) -> Manifest:
    """A source's test part, or all of it if it has none, without the images that the model learned from."""
    if (images.table["split"] == "test").any():
        images = images.part("test")
    if by_model := images.by_model.sum():
        images = images.noting(f"{by_model} of the scored images are model-labelled, so the scores may flatter.")
    learned = images.table["digest"].isin(card.learned_from)
    if learned.all():
        return images.noting("The model learned from every one of these images, so the scores flatter it.")
    if learned.any():
        return images.where(~learned).noting(
            f"{learned.sum()} images are not scored: the model learned from them, or from their ground."
        )
    return images


def as_scored(images: Manifest, card: Card) -> Manifest:
    """Labelled images in the form that a model is scored on: a classifier, on a picture of each plant."""
    if card.task == "classify":
        return cut_plants(images, soil=SOIL in class_indices(card.classes))
    if images.kind == "tag":
        raise DataError(f"{images.about.source} has a class for each whole image, which can score only a classifier.")
    return images.outlined() if card.task == "segment" else images


def evaluate(view: ModelImages, predictor: Any) -> dict[str, Any]:
    """The `task`, its `scores`, and pictures of the `worst` errors."""
    if view.card.task == "classify":
        from weedsight.tasks.classification.scoring import evaluate as score
    elif view.card.task == "detect":
        from weedsight.tasks.detection.scoring import evaluate as score  # type: ignore[assignment]
    else:
        from weedsight.tasks.segmentation.scoring import evaluate as score  # type: ignore[assignment]
    return {"task": view.card.task, **score(view, predictor)}


def on_test_set(model: SavedModel, images: Manifest, quality: Quality = "best") -> dict[str, Any]:
    return evaluate(ModelImages(held_out(images, model.card), model.card), eager_predictor(model, quality))


def on_held_out_sets(model: SavedModel, images: Manifest) -> dict[str, Any]:
    """A new model's evaluations on `val` and on `test`, a classifier's with Grad-CAM pictures."""
    predictor = eager_predictor(model, "best")
    views = {
        "val": ModelImages(images.part("val"), model.card),
        "test": ModelImages(held_out(images, model.card), model.card),
    }
    results = {name: evaluate(view, predictor) for name, view in views.items()}
    if model.card.task == "classify":
        from weedsight.tasks.classification.grad_cam import grad_cams

        results["test"]["grad_cams"] = grad_cams(views["test"], predictor.runtime.module.network)
    return results
