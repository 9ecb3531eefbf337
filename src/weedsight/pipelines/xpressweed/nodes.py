import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import PURE_PLOTS, SavedModel
from weedsight.errors import ModelError, ParameterError
from weedsight.methods.recipes import XpressweedRecipe
from weedsight.pipelines import jobs
from weedsight.pipelines.xpressweed.priors import prior_for

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest
    from weedsight.engine.job import Job

log = logging.getLogger(__name__)


def make_collages(parameters: Parameters, pipeline: str) -> "Manifest":
    """Empty where no prior is to be trained. Generated leaves stand in on the sample alone."""
    from weedsight.data.sampling import collages, splits
    from weedsight.data.sources.ingest import ingest
    from weedsight.data.sources.manifest import Manifest

    is_comparison, has_start = pipeline == "xpressweed_ablation", parameters.base or parameters.prior
    needed = is_comparison or parameters.xpressweed.needs_prior
    has_leaves = parameters.leaves or (needed and not parameters.source)
    if needed and not (has_start or has_leaves or is_comparison):  # The comparison names the arm that needs one.
        raise ParameterError("This recipe starts from a texture prior. Give leaves=DIR, or a saved one as prior=.")
    if has_start or not has_leaves:
        return Manifest.empty(parameters.cache)
    leaves = ingest(places.leaves(parameters), parameters.cache, whole_images=True)
    leaves = splits.split(leaves, parameters.split, parameters.seed)
    return collages.make_collages(leaves, parameters.xpressweed.collages, parameters.seed)


def cut_patches(split: "Manifest", parameters: Parameters) -> "Manifest":
    from weedsight.data.sources import patches

    if base := jobs.base_of(parameters):
        from weedsight.methods.few_shot import with_known_classes

        split = with_known_classes(split, base)
    return patches.cut_patches(split, parameters.xpressweed.patch)


def train_prior(collages: "Manifest", _data_report: str, parameters: Parameters) -> dict[str, Any]:
    """Empty where the recipe has none."""
    tracking.log_run(parameters, "xpressweed")
    if not (len(collages) or parameters.prior):
        return {}
    recipe = parameters.xpressweed
    return prior_for(collages, recipe, parameters, parameters.minutes_for("xpressweed", recipe.prior_share))


def job_of(
    patches: "Manifest", recipe: XpressweedRecipe, prior: dict[str, Any], parameters: Parameters, minutes: float | None
) -> "Job[XpressweedRecipe]":
    saved = registry.fetch(prior["model"], parameters.output) if prior else None
    if saved and saved.card.synthetic and not patches.about.synthetic:
        raise ModelError(f"{saved.name} learned from generated leaves, and is refused on any other data.")
    return jobs.job(patches, recipe, parameters, minutes, jobs.base_of(parameters), saved)


def _job(patches: "Manifest", prior: dict[str, Any], parameters: Parameters) -> "Job[XpressweedRecipe]":
    share = 1 - parameters.xpressweed.prior_share * bool(prior and not parameters.prior)
    return job_of(patches, parameters.xpressweed, prior, parameters, parameters.minutes_for("xpressweed", share))


def adapt(patches: "Manifest", prior: dict[str, Any], parameters: Parameters) -> Path:
    from weedsight.methods import few_shot

    job = _job(patches, prior, parameters)
    with places.staging(parameters) as folder, tracking.watching_the_machine("adapt"):
        job.require_weeds(few_shot.train(job, folder, tracking.log_scores).card)
    return folder


def evaluate(patches: "Manifest", folder: Path) -> dict[str, Any]:
    from weedsight.tasks.evaluation import on_test_set

    return on_test_set(SavedModel.open(folder), patches)


def register(
    split: "Manifest",
    patches: "Manifest",
    prior: dict[str, Any],
    folder: Path,
    evaluation: dict[str, Any],
    parameters: Parameters,
) -> dict[str, str]:
    tags = {"test.miou": evaluation["scores"]["miou"], "source": split.about.source, "prior": prior.get("model")}
    name = registry.register(SavedModel.open(folder), "xpressweed", tags)
    jobs.forget(split, parameters, _job(patches, prior, parameters))
    return {"model": name}


def report(
    patches: "Manifest",
    prior: dict[str, Any],
    folder: Path,
    evaluation: dict[str, Any],
    restoration: dict[str, Any],
    version: dict[str, str],
) -> tuple[str, dict[str, Any]]:
    from weedsight.reports import segmentation, training
    from weedsight.reports.page import render
    from weedsight.tasks.evaluation import held_out

    model, about = SavedModel.open(folder, version["model"]), patches.about
    warnings = held_out(patches, model.card).about.warnings + [PURE_PLOTS] * model.card.pure_plots
    sections = [
        training.verdict_section(model),
        *segmentation.species_sections(evaluation),
        training.training_section(model),
    ]
    metrics = {"test": evaluation["scores"], "val": model.card.networks["best"].validation}
    metrics["verdict"] = verdict_on(model).model_dump()
    if prior.get("evaluation"):
        sections += segmentation.species_sections(prior["evaluation"], f"{prior['model']}, on held-out leaves: ")[:2]
        metrics["prior"] = {"model": prior["model"], "test": prior["evaluation"]["scores"]}
    sections += training.restoration_sections(restoration)
    page = render(f"{model.name} on {about.source}", sections, about.synthetic, warnings)
    tracking.log_scores({"test": metrics["test"]})
    tracking.log_report(page, "xpressweed")
    log.info("On the test set: %s.", segmentation.headline(metrics["test"]))
    return page, {"model": model.name, "synthetic": about.synthetic, "warnings": warnings, **metrics}
