import logging
from typing import TYPE_CHECKING, Any

from weedsight.app import tracking
from weedsight.app.parameters import Parameters
from weedsight.errors import WeightsError
from weedsight.methods.recipes import changed
from weedsight.pipelines import jobs
from weedsight.pipelines.arms import Arms

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

log = logging.getLogger(__name__)


def train_arms(split: "Manifest", plants: "Manifest", parameters: Parameters) -> dict[str, Any]:
    """A network whose pretrained weights cannot be had starts from random ones, and its row says so."""
    from weedsight.models import networks
    from weedsight.models.cost import cost_of
    from weedsight.tasks.classification import training as classifying

    tracking.log_run(parameters, "ccnn")
    ablation, arms, results = parameters.ccnn_ablation, Arms(), {}
    recipes = {
        name: ablation.recipe(name, parameters.ccnn.classifier) for name in [*ablation.trained, *ablation.measured]
    }
    for name, recipe in recipes.items():  # First, so that a mistyped name stops the run at once.
        card = classifying.plan(plants, recipe, None)
        results[name] = cost_of(networks.build(card, "best"), len(card.bands), recipe.resize) | {"side": recipe.resize}
    for name in ablation.trained:
        job = jobs.job(plants, recipes[name], parameters, parameters.minutes, None)
        try:
            result = arms.result(name, job, classifying.train)
        except WeightsError:
            log.warning("%s has no pretrained weights here, and starts from random ones.", name)
            unlearned = changed(job.recipe, {"training": {"pretrained": False, "encoder_rate": None}})
            job = jobs.job(plants, unlearned, parameters, parameters.minutes, None)
            result = arms.result(name, job, classifying.train)
        results[name] |= result | {"pretrained": job.recipe.training.pretrained and job.recipe.network.kind == "timm"}
    jobs.forget(split, parameters, *arms.jobs)
    return results


def report(split: "Manifest", results: dict[str, Any], cleaning: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    from weedsight.reports.comparisons import networks_section
    from weedsight.reports.data import cleaning_section
    from weedsight.reports.page import render

    about, sections = split.about, [networks_section(results), cleaning_section(cleaning)]
    page = render(f"Networks beside the CCNN on {about.source}", sections, about.synthetic, about.warnings)
    tracking.log_report(page, "ccnn_ablation")
    by_set = {stage: tables["networks"] for stage, tables in Arms.metrics({"networks": results}).items()}
    return page, {"synthetic": about.synthetic, **by_set}
