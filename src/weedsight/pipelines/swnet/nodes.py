import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import PURE_PLOTS, SavedModel
from weedsight.pipelines import jobs
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest
    from weedsight.engine.job import Job

log = logging.getLogger(__name__)


def _job(images: "Manifest", parameters: Parameters) -> "Job[SegmenterRecipe]":
    return jobs.job(images, parameters.swnet, parameters, parameters.minutes_for("swnet"), jobs.base_of(parameters))


def train(images: "Manifest", parameters: Parameters) -> Path:
    from weedsight.tasks.segmentation import training as segmenter

    tracking.log_run(parameters, "swnet")
    job = _job(images, parameters)
    with places.staging(parameters) as folder, tracking.watching_the_machine("best"):
        job.require_weeds(segmenter.train(job, folder, tracking.log_scores).card)
    return folder


def distil(images: "Manifest", full_model: Path, parameters: Parameters) -> Path:
    from weedsight.tasks.segmentation import training as segmenter

    with places.staging(parameters) as folder, tracking.watching_the_machine("fast"):
        segmenter.distil(_job(images, parameters), SavedModel.open(full_model), folder, tracking.logger_of("fast"))
    return folder


def evaluate(split: "Manifest", folder: Path) -> dict[str, Any]:
    from weedsight.tasks.evaluation import on_test_set

    model = SavedModel.open(folder)
    return {quality: on_test_set(model, split, quality) for quality in model.card.networks}


def register(images: "Manifest", folder: Path, evaluations: dict[str, Any], parameters: Parameters) -> dict[str, str]:
    tags = {f"{quality}.test.weed_iou": result["scores"]["weed_iou"] for quality, result in evaluations.items()}
    name = registry.register(SavedModel.open(folder), "swnet", tags | {"source": images.about.source})
    jobs.forget(images.originals(), parameters, _job(images, parameters))
    return {"model": name}


def report(
    split: "Manifest", folder: Path, evaluations: dict[str, Any], restoration: dict[str, Any], version: dict[str, str]
) -> tuple[str, dict[str, Any]]:
    from weedsight.reports import segmentation, training
    from weedsight.reports.page import render
    from weedsight.tasks.evaluation import held_out

    model = SavedModel.open(folder, version["model"])
    warnings = held_out(split, model.card).about.warnings + [PURE_PLOTS] * model.card.pure_plots
    sections = [training.verdict_section(model), *segmentation.score_sections(evaluations)]
    sections.insert(-1, training.training_section(model))
    sections += training.restoration_sections(restoration)
    page = render(f"{model.name} on {split.about.source}", sections, split.about.synthetic, warnings)
    scores = {quality: result["scores"] for quality, result in evaluations.items()}
    metrics = {"test": scores.pop("best"), "val": model.card.networks["best"].validation}
    metrics["verdict"] = verdict_on(model).model_dump()
    metrics |= {
        quality: {"test": scores[quality], "val": model.card.networks[quality].validation}
        for quality in model.card.networks
        if quality in scores
    }
    tracking.log_scores({"test": metrics["test"], "fast.test": scores.get("fast", {})})
    tracking.log_report(
        page, "swnet", {f"worst_{n}": shown["picture"] for n, shown in enumerate(evaluations["best"]["worst"][:4], 1)}
    )
    log.info("On the test set: %s.", segmentation.headline(metrics["test"]))
    return page, {"model": model.name, "synthetic": split.about.synthetic, "warnings": warnings, **metrics}
