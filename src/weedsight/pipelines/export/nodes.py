import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.core.card import SavedModel
from weedsight.errors import ModelError, ParameterError

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

log = logging.getLogger(__name__)


def _labelled_images(model: SavedModel, parameters: Parameters) -> "Manifest":
    """The user's, else those of the run that trained the model."""
    from weedsight.data.sources.ingest import with_test_set
    from weedsight.data.sources.training_data import read_for, training_sources
    from weedsight.tasks.evaluation import held_out

    card, given = model.card, filter(None, (parameters.source, parameters.test))
    if not (
        sets := [read_for(card, place, parameters.cache) for place in given] or training_sources(card, parameters.cache)
    ):
        raise ParameterError(
            f"The data of {model.name} is not at hand. Give labelled images to check it on as source=."
        )
    images = with_test_set(*sets) if len(sets) > 1 else sets[0]
    if held_out(images, card).table["digest"].isin(card.learned_from).any():
        raise ParameterError(
            f"{model.name} learned from all of {images.about.source}. Give held-out images as source=."
        )
    return images


def export(parameters: Parameters) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.data.model_input import band_positions
    from weedsight.export import checking
    from weedsight.reports.exports import export_section
    from weedsight.reports.page import render

    model, most = registry.chosen_model(parameters, False), parameters.export.most_loss
    images, files = _labelled_images(model, parameters), []
    parts = {"model": (model, model.quality(parameters.quality))}
    if model.card.second_stage:
        parts["classifier"] = SavedModel.open(model.second_stage_folder), "best"
    if model.dense_form and images.kind == "areas":
        parts["dense"] = model.dense_form, "best"
    with places.staging(parameters) as folder:
        for stem, (part, quality) in parts.items():
            band_positions(part, images.about.bands, images.about.synthetic)
            files += checking.export(part, quality, images, folder / stem, most)
        refusals = [
            f"{one.file} is refused: it loses {one.lost:.3f}, and `export.most_loss` is {most:g}."
            for one in files
            if not one.kept
        ]
        if not files[0].kept:
            raise ModelError(refusals[0])
    log.info("\n".join([*refusals, f"Exported {', '.join(one.file for one in files if one.kept)}."]))
    page = render(f"{model.name} as ONNX", [export_section(files, images.about.source)], model.card.synthetic, refusals)
    tracking.log_report(page, "export")
    return folder, page, {"model": model.name, "warnings": refusals, "files": {one.file: asdict(one) for one in files}}
