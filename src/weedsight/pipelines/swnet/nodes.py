import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.models.card import PURE_PLOTS, SavedModel
from weedsight.parameters import Parameters
from weedsight.pipelines import places, registry, tracking
from weedsight.training.settings import Recipe

if TYPE_CHECKING:
    from weedsight.sources.manifest import Manifest
    from weedsight.training.segmenter import Job

log = logging.getLogger(__name__)


def training_job(split: "Manifest", recipe: Recipe, parameters: Parameters) -> "Job":
    from weedsight.training.segmenter import Job

    base = registry.fetch(parameters.base, parameters) if parameters.base else None
    return Job(split, recipe, parameters.seed, parameters.minutes, base, parameters.work / "checkpoints")


def train(split: "Manifest", _data_report: str, parameters: Parameters) -> Path:
    """The data report is an input so that it is there to read before training starts."""
    from weedsight.training import segmenter

    tracking.log_parameters(
        parameters.model_dump(include={"source", "test", "base", "minutes", "seed", "split", "swnet"})
    )
    with places.staging(parameters) as folder, tracking.watching_the_machine("best"):
        segmenter.train(training_job(split, parameters.swnet, parameters), folder, tracking.log_scores)
    return folder


def distil(split: "Manifest", full_model: Path, parameters: Parameters) -> Path:
    from weedsight.training import segmenter

    job, teacher = training_job(split, parameters.swnet, parameters), SavedModel.open(full_model)
    with places.staging(parameters) as folder, tracking.watching_the_machine("fast"):
        segmenter.distil(job, teacher, folder, lambda scores, step: tracking.log_scores({"fast": scores}, step))
    return folder


def evaluate(split: "Manifest", folder: Path) -> dict[str, Any]:
    from weedsight.inference import evaluation
    from weedsight.inference.runtimes import eager_predictor
    from weedsight.inference.views import View

    model = SavedModel.open(folder)
    test = View(evaluation.held_out(split, model.card), model.card)
    return {quality: evaluation.evaluate(test, eager_predictor(model, quality)) for quality in model.card.networks}


def register(split: "Manifest", folder: Path, evaluations: dict[str, Any], parameters: Parameters) -> dict[str, str]:
    tags = {f"{quality}.test.weed_iou": result["scores"]["weed_iou"] for quality, result in evaluations.items()}
    name = registry.register(SavedModel.open(folder), "swnet", tags | {"source": split.about.source})
    training_job(split, parameters.swnet, parameters).forget()
    log.info("Registered %s.", name)
    return {"model": name}


def report(
    split: "Manifest", folder: Path, evaluations: dict[str, Any], version: dict[str, str]
) -> tuple[str, dict[str, Any]]:
    from weedsight.inference.evaluation import held_out
    from weedsight.reports import segmentation
    from weedsight.reports.page import render

    model = SavedModel.open(folder, version["model"])
    warnings = held_out(split, model.card).about.warnings + [PURE_PLOTS] * model.card.pure_plots
    sections = segmentation.score_sections(evaluations)
    sections.insert(-1, segmentation.training_section(model))
    page = render(f"{model.name} on {split.about.source}", sections, split.about.synthetic, warnings)
    scores = {quality: result["scores"] for quality, result in evaluations.items()}
    metrics = {"test": scores.pop("best"), "val": model.card.networks["best"].validation}
    metrics |= {
        quality: {"test": scores[quality], "val": model.card.networks[quality].validation}
        for quality in model.card.networks
        if quality in scores
    }
    tracking.log_scores({"test": metrics["test"], "fast.test": scores.get("fast", {})})
    tracking.log_report(
        page, "swnet", {f"worst_{n}": shown["picture"] for n, shown in enumerate(evaluations["best"]["worst"][:4], 1)}
    )
    log.info("Weed IoU on the test set: %s.", segmentation.headline(metrics["test"]))
    return page, {"model": model.name, "synthetic": split.about.synthetic, "warnings": warnings, **metrics}
