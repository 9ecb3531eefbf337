from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.parameters import Parameters
from weedsight.pipelines import places, registry

if TYPE_CHECKING:
    from weedsight.sources.manifest import Manifest


def ingest(parameters: Parameters) -> "Manifest":
    from weedsight.sources import ingest as sources

    return sources.ingest(places.photos(parameters), parameters.cache, labelled=False, pixel_size=parameters.pixel_size)


def predict(images: "Manifest", parameters: Parameters) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.inference.batch import predict_photos
    from weedsight.inference.views import applied
    from weedsight.reports.page import overruled, render
    from weedsight.reports.results import PREDICTED, prediction_sections

    model = registry.chosen_model(parameters, images.about.synthetic)
    quality = model.quality(parameters.quality)
    view, predictor, doubts = applied(model, quality, images, parameters.cache, parameters.overrule)
    with places.staging(parameters) as folder:
        results = predict_photos(view, predictor, folder)
    title, sections = f"{model.name} on {images.about.source}", prediction_sections(model.card, results)
    page = render(title, sections, images.about.synthetic, [*images.about.warnings, *overruled(doubts)])
    rows = {result["name"]: result["row"] for result in results}
    return (
        folder,
        page,
        {"model": model.name, "quality": quality, "overruled": doubts, PREDICTED[model.card.task]: rows},
    )
