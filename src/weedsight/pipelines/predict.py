"""`predict` runs a saved model on photos, and can write its results as labels to correct."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.checks.misfit import stop_unless_overruled
from weedsight.checks.photos import FolderCheck
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import Quality
from weedsight.core.workspace import Workspace
from weedsight.data.sources.description import describe
from weedsight.data.sources.ingest import is_mosaic, manifest_of
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.errors import ModelError
from weedsight.labelling.drafts import Drafts
from weedsight.pipelines.using import choose_model
from weedsight.pipelines.wiring import REPORT, Graph, Models, params
from weedsight.reports.misfits import showing_misfits
from weedsight.reports.page import Section, overruled, render
from weedsight.reports.predictions import PredictionReport
from weedsight.tasks.loading import for_fields, ready_for, ready_for_checks, task_of
from weedsight.tasks.prediction_files import PredictionFiles

log = logging.getLogger(__name__)


def read_images(source: Source, models: Models, pixel_size: float | None, tile_size: int, pick: int) -> Manifest:
    """Decode the photos, or the tiles of an orthomosaic that are most worth labelling."""
    if not is_mosaic(source.path, tile_size):
        return source.read(labelled=False, pixel_size=pixel_size)
    from weedsight.labelling.picking import pick_tiles

    description = describe(source.path)
    found = pick_tiles(source.path, description, for_fields(models["model"]), pick, tile_size, source.cache)
    return manifest_of(found, source.path, description, source.cache, tile_size)


def predict_photos(
    images: Manifest,
    models: Models,
    quality: Quality | None,
    label_format: str | None,
    overrule: bool,
    output: Workspace,
) -> tuple[Path, Path, str, dict[str, Any]]:
    """Predict each image. The second folder has the label files to correct, and is empty where none are wanted."""
    about, are_picked = images.about, "uncertainty" in images.table
    model = ready_for_checks(for_fields(models["model"]) if are_picked else models["model"], images.cache)
    quality, label_format = model.quality(quality), label_format or "labelme" * are_picked
    if label_format == "labelimg" and not task_of(model.card.task).finds_plants:
        raise ModelError(f"{model.name} names whole images, but LabelImg has only boxes. Give label_format=labelme.")
    overrule = overrule or bool(label_format)  # Unfamiliar images are the very ones to label.
    task, own, doubts = ready_for(model, quality, images, overrule, in_parallel=True)
    tracking.log_parameters({"quality": quality})
    check, report = FolderCheck(len(images)), PredictionReport(model.card, are_picked)
    with output.staging() as folder, output.staging() as to_label, showing_misfits(output.misfits):
        files = PredictionFiles(folder)
        drafts = Drafts(images, model.card, to_label, label_format == "labelme") if label_format else None
        for index, (prediction, evidence) in enumerate(task.predict_all(own)):
            check.add(name := images.table["name"].iat[index], prediction.doubts, evidence)
            if overrule or not prediction.doubts:
                files.add(name, prediction)
                report.add(name, partial(own.pixels, index), prediction)
            if drafts:
                drafts.add(index, prediction)
        doubts += check.doubts()
        stop_unless_overruled(doubts, overrule, about.source, check.evidence)
        files.finish()
    sections, warnings = report.sections(), [*about.warnings, *overruled(doubts)]
    if check.misfits:
        result = "so their results may be wrong" if overrule else "and get no result unless overrule=true"
        warnings.append(f"{len(check.misfits)} of the {len(images)} images are unlike the model's, {result}.")
        log.warning("%s The report names them.", warnings[-1])
        sections.append(Section("Unlike the model's images", header=["Image", "How"], rows=[*check.misfits.items()]))
    metrics: dict[str, Any] = {"model": model.name, "quality": quality, "overruled": doubts, "misfits": check.misfits}
    metrics[task.summary_name] = report.summaries
    if are_picked:
        metrics["picked"] = dict(images.table[["name", "uncertainty"]].to_numpy().tolist())
    decision = report.decision(verdict_on(model, quality), bool(doubts or check.misfits), bool(label_format))
    page = render(f"{model.name} on {about.source}", [decision], sections, about.synthetic, warnings)
    return folder, to_label, page, metrics


def create_pipeline() -> Pipeline:
    graph = Graph("predict").add(choose_model, "model_in_use", choice="chosen_model", source="source_images")
    reading = params("pixel_size", "tile_size", "pick")
    graph.add(read_images, "images", source="source_images", models="model_in_use", **reading)
    inputs = {"images": "images", "models": "model_in_use", **params("quality", "label_format", "overrule", "output")}
    return graph.add(predict_photos, ["predictions", "labels_to_correct", *REPORT], **inputs).pipeline()
