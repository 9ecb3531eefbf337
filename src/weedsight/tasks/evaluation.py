"""This module scores a model of any task on labelled images."""

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.tasks.base import Evaluation
from weedsight.tasks.loading import for_scoring


def held_out(images: Manifest, card: Card) -> Manifest:
    """Return a source's test part, or all of it if it has none, without the images that the model learned from."""
    if (images.table["split"] == "test").any():
        images = images.part("test")
    if by_model := images.by_model.sum():
        images = images.noting(f"{by_model} of the scored images are model-labelled, so the scores may flatter.")
    learned = images.table["digest"].isin(card.learned_from)
    if learned.all():
        return images.noting("The model learned from every one of these images, so the scores flatter it.")
    if learned.any():
        warning = f"{learned.sum()} images are not scored: the model learned from them, or from their ground."
        return images.where(~learned).noting(warning)
    return images


def on_test_set(model: SavedModel, images: Manifest, quality: Quality = "best") -> Evaluation:
    test_set = held_out(images, model.card)
    return for_scoring(model, quality, test_set).score(ModelImages(test_set, model.card))


def on_held_out_sets(model: SavedModel, images: Manifest) -> dict[str, Evaluation]:
    """Evaluate a new model on `val` and on `test`, and show what it goes by."""
    task = for_scoring(model, "best", images.where(images.table["split"] != "train"))
    test_set = ModelImages(held_out(images, model.card), model.card)
    val, test = task.score(ModelImages(images.part("val"), model.card)), task.score(test_set)
    return {"val": val, "test": test._replace(galleries=[*test.galleries, *task.explain(test_set)])}
