import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.core.classes import require_roles, with_new_classes

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

log = logging.getLogger(__name__)


def ingest(parameters: Parameters) -> "Manifest":
    from weedsight.data.sources import ingest as sources

    source, options = parameters.test or places.photos(parameters), dict[str, Any](whole_images=bool(parameters.model))
    if parameters.model and source.exists() and sources.is_field(source):  # Cut as in training, to know its tiles.
        options["tile"] = registry.fetch(parameters.model, parameters.output).card.tile
    return sources.ingest(source, parameters.cache, pixel_size=parameters.pixel_size, **options)


def evaluate(images: "Manifest", parameters: Parameters) -> dict[str, Any]:
    from weedsight.data.model_images import applied
    from weedsight.tasks import evaluation

    model = registry.chosen_model(parameters, images.about.synthetic)
    if model.card.task != "classify":  # A model of 0.3.0 may lack roles, which the source can give.
        classes = with_new_classes(model.card.classes, images.about.classes)[: len(model.card.classes)]
        require_roles(classes, images.about.source)
        model = replace(model, card=model.card.model_copy(update={"classes": classes}))
    quality, held_out = model.quality(parameters.quality), evaluation.held_out(images, model.card)
    view, predictor, doubts = applied(
        model, quality, evaluation.as_scored(held_out, model.card), parameters.cache, overrule=True
    )
    warnings = [*held_out.about.warnings, *(f"The source is unlike the training images: {doubt}." for doubt in doubts)]
    return {"model": model.name, "quality": quality, "warnings": warnings, **evaluation.evaluate(view, predictor)}


def report(images: "Manifest", result: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    from weedsight.reports import data, results
    from weedsight.reports.page import render

    sections = [*results.score_sections({result["quality"]: result}), data.left_out(images)]
    page = render(f"{result['model']} on {images.about.source}", sections, images.about.synthetic, result["warnings"])
    tracking.log_scores({"test": result["scores"]})
    tracking.log_report(page, "evaluate")
    log.info("\n".join([*result["warnings"], f"{results.headline(result)}."]))
    about = {key: result[key] for key in ("model", "quality", "warnings")}
    return page, about | {"synthetic": images.about.synthetic, "test": result["scores"]}
