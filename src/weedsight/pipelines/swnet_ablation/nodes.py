from typing import TYPE_CHECKING, Any

from weedsight.app import tracking
from weedsight.app.parameters import Parameters
from weedsight.errors import DataError
from weedsight.pipelines import jobs
from weedsight.pipelines.arms import Arms

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest


def train_arms(images: "Manifest", parameters: Parameters) -> dict[str, Any]:
    from weedsight.engine.planning import chosen_bands
    from weedsight.tasks.segmentation import training as segmenter

    tracking.log_run(parameters, "swnet")
    arms, results, base = Arms(), {}, jobs.base_of(parameters)
    for name in parameters.swnet_ablation.named:
        recipe = parameters.arm(name)
        try:
            recipe = recipe.model_copy(update={"bands": chosen_bands(images.about.bands, recipe.bands)})
        except DataError as error:
            results[name] = {"skipped": str(error)}
            continue
        results[name] = arms.result(
            name, jobs.job(images, recipe, parameters, parameters.minutes, base), segmenter.train
        )
    jobs.forget(images.originals(), parameters, *arms.jobs)
    return results


def report(split: "Manifest", arms: dict[str, Any], parameters: Parameters) -> tuple[str, dict[str, Any]]:
    from weedsight.reports.comparisons import swnet_sections
    from weedsight.reports.page import render

    sections = swnet_sections(parameters.swnet_ablation.tables, arms)
    page = render(f"SWNet's tables on {split.about.source}", sections, split.about.synthetic, split.about.warnings)
    scores = {name: arm["test"] | {"steps": arm["steps"]} for name, arm in arms.items() if "test" in arm}
    tracking.log_report(page, "swnet_ablation")
    return page, {"synthetic": split.about.synthetic, "test": scores}
