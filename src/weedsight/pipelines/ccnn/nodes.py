import logging
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import SavedModel
from weedsight.pipelines import jobs

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest
    from weedsight.engine.job import Job

log = logging.getLogger(__name__)


def clean(split: "Manifest", parameters: Parameters) -> tuple["Manifest", dict[str, Any]]:
    from weedsight.data.sampling import cleaning
    from weedsight.reports.data import unclean

    found = cleaning.faults(split, parameters.ccnn.cleaning) if parameters.ccnn.cleaning else {}
    log.info("Cleaning leaves out %d training images.", len(found))
    return cleaning.cleaned(split, found), unclean(split, found)


def cut_plants(images: "Manifest") -> "Manifest":
    from weedsight.data.sources import plants

    return plants.cut_plants(images, soil=True)


def _jobs(images: "Manifest", plants: "Manifest", parameters: Parameters) -> tuple["Job[Any]", "Job[Any] | None"]:
    """The classifier's, and the dense form's where the labels outline plants."""
    recipe, base = parameters.ccnn, jobs.base_of(parameters)
    share = recipe.dense_share if images.kind == "areas" else 0
    classifier = jobs.job(plants, recipe.for_plants, parameters, parameters.minutes_for("ccnn", 1 - share), base)
    dense = jobs.job(images, recipe.dense, parameters, parameters.minutes_for("ccnn", share), base and base.dense_form)
    return classifier, dense if share else None


def train(images: "Manifest", plants: "Manifest", parameters: Parameters) -> Path:
    from weedsight.tasks.classification import training as classifying
    from weedsight.tasks.segmentation import training as segmenter

    tracking.log_run(parameters, "ccnn")
    job, dense = _jobs(images, plants, parameters)
    if dense:  # What would stop the dense form stops the run now.
        segmenter.plan(images, dense.recipe, dense.base)
    with places.staging(parameters) as folder, tracking.watching_the_machine("classifier"):
        job.require_weeds(classifying.train(job, folder, tracking.log_scores).card)
    return folder


def train_dense(images: "Manifest", classifier: Path, parameters: Parameters) -> Path:
    from weedsight.tasks.segmentation import training as segmenter

    _, job = _jobs(images, images, parameters)
    with places.staging(parameters) as folder:
        shutil.copytree(classifier, folder, dirs_exist_ok=True)
        if job:
            (dense := SavedModel.open(folder).dense_folder).mkdir()
            job.require_weeds(segmenter.train(job, dense, tracking.logger_of("dense")).card)
    return folder


def evaluate(images: "Manifest", plants: "Manifest", folder: Path) -> dict[str, Any]:
    from weedsight.models import networks
    from weedsight.models.cost import cost_of
    from weedsight.tasks.evaluation import on_held_out_sets, on_test_set

    model = SavedModel.open(folder)
    cost = cost_of(networks.load(model, "best"), len(model.card.bands), model.card.resize or 0)
    return on_held_out_sets(model, plants) | {
        "cost": cost,
        "dense": model.dense_form and on_test_set(model.dense_form, images),
    }


def register(
    split: "Manifest",
    images: "Manifest",
    plants: "Manifest",
    folder: Path,
    evaluation: dict[str, Any],
    parameters: Parameters,
) -> dict[str, str]:
    tags = {"test.accuracy": evaluation["test"]["scores"]["accuracy"], "source": split.about.source}
    name = registry.register(SavedModel.open(folder), "ccnn", tags)
    jobs.forget(split, parameters, *filter(None, _jobs(images, plants, parameters)))
    return {"model": name}


def report(
    split: "Manifest",
    folder: Path,
    evaluation: dict[str, Any],
    cleaning: dict[str, Any],
    restoration: dict[str, Any],
    version: dict[str, str],
) -> tuple[str, dict[str, Any]]:
    from weedsight.reports import classification, comparisons, data, segmentation, training
    from weedsight.reports.page import render

    model, about = SavedModel.open(folder, version["model"]), split.about
    sections = [training.verdict_section(model)]
    sections += classification.score_sections({"Validation": evaluation["val"], "Test": evaluation["test"]})
    sections += [
        comparisons.cost_section(evaluation["cost"]),
        training.training_section(model),
        data.cleaning_section(cleaning),
    ]
    metrics = {stage: evaluation[stage]["scores"] for stage in ("test", "val")} | {"cost": evaluation["cost"]}
    if dense := evaluation["dense"]:
        sections += segmentation.species_sections(dense, "The dense form: ")
        metrics["dense"] = {"test": dense["scores"]}
        log.info("The dense form on the test set: %s.", segmentation.headline(dense["scores"]))
    sections += training.restoration_sections(restoration)
    page = render(f"{model.name} on {about.source}", sections, about.synthetic, about.warnings)
    tracking.log_scores({key: metrics.get(key, {}) for key in ("test", "dense", "cost")})
    tracking.log_report(page, "ccnn")
    log.info("On the test set: %s.", classification.headline(metrics["test"]))
    return page, {
        "model": model.name,
        "synthetic": about.synthetic,
        "warnings": about.warnings,
        "verdict": verdict_on(model).model_dump(),
        "cleaned": cleaning["causes"],
        **metrics,
    }
