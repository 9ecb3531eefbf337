import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import SavedModel
from weedsight.errors import ModelError
from weedsight.pipelines import jobs

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest
    from weedsight.engine.job import Job

STAGES = {"val": "Training stage (validation)", "test": "Test"}
log = logging.getLogger(__name__)


def _job(part: str, images: "Manifest", has_boxes: bool, parameters: Parameters) -> "Job[Any]":
    """`base` is that of the part with its task."""
    base, share = jobs.base_of(parameters), parameters.uav.classifier_share if has_boxes else 1
    if base and base.card.task not in ("classify", "detect")[: 1 + has_boxes]:
        raise ModelError(f"{base.name} is a model to {base.card.task}, which `uav` does not train on these labels.")
    if base and (base.card.task == "classify") != (part == "classifier"):
        base = None
    minutes = parameters.minutes_for("uav", share if part == "classifier" else 1 - share)
    return jobs.job(images, getattr(parameters.uav, part), parameters, minutes, base)


def train_classifier(split: "Manifest", plants: "Manifest", parameters: Parameters) -> Path:
    """The folder stays empty where all boxes are of one class."""
    from weedsight.tasks.classification import training as classifying

    tracking.log_run(parameters, "uav")
    job = _job("classifier", plants, split.kind != "tag", parameters)
    with places.staging(parameters) as folder, tracking.watching_the_machine("classifier"):
        if split.kind == "tag" or plants.part("train").stack("counts").any(0).sum() > 1:
            classifying.train(job, folder, tracking.logger_of("classifier"))
    return folder


def train_detector(images: "Manifest", classifier: Path, parameters: Parameters) -> Path:
    """The folder stays empty where the labels give no boxes."""
    from weedsight.tasks.detection import training as detecting

    with places.staging(parameters) as folder, tracking.watching_the_machine("detector"):
        if images.kind != "tag":
            job = _job("detector", images, True, parameters)
            detecting.train(job, folder, tracking.logger_of("detector"), _trained(classifier, folder).get("classifier"))
    return folder


def _trained(classifier: Path, detector: Path) -> dict[str, SavedModel]:
    folders = {"classifier": classifier, "detector": detector}
    return {part: SavedModel.open(folder) for part, folder in folders.items() if any(folder.iterdir())}


def evaluate(split: "Manifest", plants: "Manifest", classifier: Path, detector: Path) -> dict[str, Any]:
    from weedsight.tasks.evaluation import on_held_out_sets

    images = {"classifier": plants, "detector": split}
    return {part: on_held_out_sets(model, images[part]) for part, model in _trained(classifier, detector).items()}


def register(
    images: "Manifest",
    plants: "Manifest",
    classifier: Path,
    detector: Path,
    evaluations: dict[str, Any],
    parameters: Parameters,
) -> dict[str, str]:
    models, names = _trained(classifier, detector), {}
    finished = [
        _job(part, {"classifier": plants, "detector": images}[part], "detector" in models, parameters)
        for part in models
    ]
    for model, job in zip(models.values(), finished, strict=True):
        job.require_weeds(model.card)
    for part, model in models.items():
        scores = evaluations[part]["test"]["scores"]
        tags = {f"test.{key}": scores[key] for key in ("accuracy", "macro_f1", "map", "map50") if key in scores}
        names[part] = registry.register(model, f"uav-{part}", tags | {"source": images.about.source})
    jobs.forget(images.originals(), parameters, *finished)
    return names


def report(
    split: "Manifest",
    classifier: Path,
    detector: Path,
    evaluations: dict[str, Any],
    restoration: dict[str, Any],
    versions: dict[str, str],
) -> tuple[str, dict[str, Any]]:
    from weedsight.reports import results, training
    from weedsight.reports.page import render

    titles = STAGES | ({"test": "Later stage (test)"} if split.table["separate"].any() else {})
    sections, warnings = [], split.about.warnings
    models = {part: replace(model, name=versions[part]) for part, model in _trained(classifier, detector).items()}
    for part, model in models.items():
        sections.append(training.verdict_section(model))
        sections += results.score_sections({titles[stage]: one for stage, one in evaluations[part].items()})
        sections.append(training.training_section(model, f"Training of the {part}"))
        log.info("%s on the test set: %s.", versions[part], results.headline(evaluations[part]["test"]))
    sections += training.restoration_sections(restoration)
    page = render(
        f"{' and '.join(versions.values())} on {split.about.source}", sections, split.about.synthetic, warnings
    )
    scores = {stage: {part: one[stage]["scores"] for part, one in evaluations.items()} for stage in ("test", "val")}
    tracking.log_scores({"test": scores["test"]})
    tracking.log_report(page, "uav")
    about = {"models": versions, "synthetic": split.about.synthetic, "warnings": warnings}
    about["verdict"] = {part: verdict_on(model).model_dump() for part, model in models.items()}
    return page, about | scores | ({"gan": restoration["scores"]} if restoration else {})
