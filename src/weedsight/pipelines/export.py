"""`export` writes a model as ONNX files, and checks them against the original."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.core.card import Quality, SavedModel
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.data.model_input import band_positions
from weedsight.data.sources.ingest import with_test_set
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source, training_sources
from weedsight.errors import ModelError, ParameterError
from weedsight.methods.recipes import ExportSettings
from weedsight.pipelines.using import choose_model
from weedsight.pipelines.wiring import LABELLED, REPORT, Graph, Models, params
from weedsight.reports.page import render
from weedsight.tasks.evaluation import held_out

log = logging.getLogger(__name__)


def read_images(models: Models, source: Source, test: Source | None) -> Manifest:
    """Decode the user's labelled images, or else those that the model was trained with.

    A model that a flight taught has none, so its own predictions on that flight stand in.
    """
    name, card = models["model"].name, models["model"].card
    if card.taught_by and not test:
        from weedsight.data.sources.field_tiles import are_unlabelled_flights
        from weedsight.scouting.sample import labelled_by

        flight = source.path if source.is_given else s3.local_path(str(card.sources[0]), source.cache)
        if are_unlabelled_flights(flight, []):
            return labelled_by(models["model"], flight, source.cache)
    given = [one.read_for(card) for one in (source, test) if one and one.is_given]
    if not (sets := given or training_sources(card, source.cache)):
        raise ParameterError(f"The data of {name} is not at hand. Give labelled images to check it on as source=.")
    images = with_test_set(*sets) if len(sets) > 1 else sets[0]
    if held_out(images, card).table["digest"].isin(card.learned_from).any():
        raise ParameterError(f"{name} learned from all of {images.about.source}. Give held-out images as source=.")
    return images


def export(
    models: Models, images: Manifest, quality: Quality | None, settings: ExportSettings, output: Workspace
) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.export import checking
    from weedsight.reports.comparisons import export_decision, export_section

    model, most, files = models["model"], settings.most_loss, []
    parts = {"model": (model, model.quality(quality))}
    if model.card.second_stage:
        parts["classifier"] = SavedModel.open(model.second_stage_folder), "best"
    if model.dense_form and images.kind == "areas":
        parts["dense"] = model.dense_form, "best"
    with output.staging() as folder:
        for stem, (part, network) in parts.items():
            band_positions(part, images.about.bands, images.about.synthetic)
            files += checking.export(part, network, images, folder / stem, most)
        limit = f"`export.most_loss` is {most:g}"
        refusals = [f"{one.file} is refused: it loses {one.lost:.3f}, and {limit}." for one in files if not one.kept]
        if not files[0].kept:
            raise ModelError(refusals[0])
    log.info("\n".join([*refusals, f"Exported {', '.join(one.file for one in files if one.kept)}."]))
    page = render(
        f"{model.name} as ONNX",
        [export_decision(files, most, bool(images.about.taught_by))],
        [export_section(files, images.about.source, bool(images.about.taught_by))],
        model.card.synthetic,
        refusals,
    )
    return folder, page, {"model": model.name, "warnings": refusals, "files": {one.file: asdict(one) for one in files}}


def create_pipeline() -> Pipeline:
    graph = Graph("export").add(choose_model, "model_in_use", choice="chosen_model")
    graph.add(read_images, "images", models="model_in_use", **LABELLED)
    inputs = {"models": "model_in_use", "images": "images", "settings": "params:export", **params("quality", "output")}
    return graph.add(export, ["onnx_files", *REPORT], **inputs).pipeline()
