import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry
from weedsight.app.parameters import Parameters
from weedsight.errors import ModelError

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

log = logging.getLogger(__name__)


def ingest(parameters: Parameters) -> "Manifest":
    """The photos, or the tiles of an orthomosaic that are most worth labelling."""
    from weedsight.data.sources import ingest as sources
    from weedsight.data.sources.description import describe

    source, side = places.photos(parameters), parameters.tile_size
    if not sources.is_mosaic(source, side):
        return sources.ingest(source, parameters.cache, labelled=False, pixel_size=parameters.pixel_size)
    from weedsight.labelling.picking import pick_tiles

    description = describe(source)
    model = registry.chosen_model(parameters, description.synthetic).for_fields
    found = pick_tiles(source, description, model, parameters.pick, side, parameters.cache)
    return sources.manifest_of(found, source, description, parameters.cache, side)


def predict(images: "Manifest", parameters: Parameters) -> tuple[Path, Path, str, dict[str, Any]]:
    """The second folder has the label files to correct, and is empty where none are wanted."""
    from weedsight.checks.familiarity import with_known_plants
    from weedsight.checks.misfit import stop_unless_overruled
    from weedsight.data.model_images import applied
    from weedsight.reports.page import Section, overruled, render
    from weedsight.reports.results import PREDICTED, prediction_sections
    from weedsight.tasks.prediction_files import FolderCheck, Results

    model, are_picked = registry.chosen_model(parameters, images.about.synthetic), "unsureness" in images.table
    model = with_known_plants(model.for_fields if are_picked else model, parameters.cache)
    quality, label_format = model.quality(parameters.quality), parameters.label_format or "labelme" * are_picked
    if label_format == "labelimg" and model.card.task == "classify":
        raise ModelError(f"{model.name} names whole images, but LabelImg has only boxes. Give label_format=labelme.")
    # Unfamiliar images are the very ones to label.
    overrule = parameters.overrule or bool(label_format)
    view, predictor, doubts = applied(model, quality, images, parameters.cache, overrule, at_once=True)
    with places.staging(parameters) as folder, places.staging(parameters) as to_label:
        results, drafts = Results(images, folder), None
        if label_format:
            from weedsight.labelling.drafts import Drafts

            drafts = Drafts(images, places.photos(parameters), to_label, label_format == "labelme")
            drafts.describe(model.card)
        check = FolderCheck(len(images))
        for index, (prediction, evidence) in enumerate(view.predictions(predictor)):
            check.add(images.table["name"].iat[index], prediction.doubts, evidence)
            if overrule or not prediction.doubts:
                results.add(index, prediction)
            if drafts:
                drafts.add(index, prediction)
        doubts += check.doubts()
        stop_unless_overruled(doubts, overrule, images.about.source, check.evidence, parameters.misfits)
        rows = results.finish()

    title, sections = f"{model.name} on {images.about.source}", prediction_sections(model.card, rows, are_picked)
    warnings = [*images.about.warnings, *overruled(doubts)]
    if check.misfits:
        result = "so their results may be wrong" if overrule else "and get no result unless overrule=true"
        warnings.append(f"{len(check.misfits)} of the {len(images)} images are unlike the model's, {result}.")
        log.warning("%s The report names them.", warnings[-1])
        sections.append(Section("Unlike the model's images", header=["Image", "How"], rows=[*check.misfits.items()]))
    page = render(title, sections, images.about.synthetic, warnings)
    metrics: dict[str, Any] = {"model": model.name, "quality": quality, "overruled": doubts, "misfits": check.misfits}
    metrics[PREDICTED[model.card.task]] = {row["name"]: row["row"] for row in rows}
    if are_picked:
        metrics["picked"] = dict(images.table[["name", "unsureness"]].to_numpy().tolist())
    return folder, to_label, page, metrics
