from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import tracking
from weedsight.app.parameters import Parameters
from weedsight.errors import ParameterError
from weedsight.methods.recipes import changed
from weedsight.pipelines.arms import Arms
from weedsight.pipelines.prepare.nodes import augment
from weedsight.pipelines.xpressweed.nodes import job_of
from weedsight.pipelines.xpressweed.priors import prior_for

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest


def train_arms(patches: "Manifest", collages: "Manifest", restorer: Path, parameters: Parameters) -> dict[str, Any]:
    """Each arm's result, by the number of patches. `minutes` is the time of one arm, and of one prior."""
    from weedsight.data.sources.patches import fewer
    from weedsight.methods import few_shot

    tracking.log_run(parameters, "xpressweed")
    ablation, arms = parameters.xpressweed_ablation, Arms()
    recipes = {name: changed(parameters.xpressweed, ablation.arms[name]) for name in ablation.named}
    with_prior = [name for name, recipe in recipes.items() if recipe.needs_prior]
    if with_prior and not (len(collages) or parameters.prior):
        raise ParameterError(f"The arm '{with_prior[0]}' starts from a texture prior. Give leaves=DIR.")
    priors = {name: prior_for(collages, recipes[name], parameters, parameters.minutes) for name in with_prior}
    results: dict[str, Any] = {}
    for count in ablation.patches:
        chosen = fewer(patches, count, parameters.seed)
        images, results[str(count)] = augment(chosen, restorer, parameters, "xpressweed_ablation"), {}
        for name, recipe in recipes.items():
            job = job_of(images, recipe, priors.get(name, {}), parameters, parameters.minutes)
            prior = priors.get(name, {}).get("evaluation")
            more = {"patches": len(chosen.part("train")), "prior_miou": prior and prior["scores"]["miou"]}
            results[str(count)][name] = arms.result(f"{name}.{count}", job, few_shot.train) | more
    for job in arms.jobs:
        job.forget()
    return results


def report(patches: "Manifest", results: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    from weedsight.reports.comparisons import few_shot_section
    from weedsight.reports.page import render

    about, sections = patches.about, [few_shot_section(arms) for arms in results.values()]
    page = render(f"XpressWeed's comparison on {about.source}", sections, about.synthetic, about.warnings)
    tracking.log_report(page, "xpressweed_ablation")
    return page, {"synthetic": about.synthetic, **Arms.metrics(results)}
