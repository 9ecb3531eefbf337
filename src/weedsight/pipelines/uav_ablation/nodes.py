from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import tracking
from weedsight.app.parameters import Parameters
from weedsight.methods.recipes import changed
from weedsight.pipelines import jobs
from weedsight.pipelines.arms import Arms

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest


def train_arms(split: "Manifest", plants: "Manifest", restorer: Path, parameters: Parameters) -> dict[str, Any]:
    from weedsight.methods.gan import upscaling
    from weedsight.tasks.classification import training as classifying
    from weedsight.tasks.detection import training as detecting

    tracking.log_run(parameters, "uav")
    parts: dict[str, Any] = {"classifier": (plants, classifying.train), "detector": (split, detecting.train)}
    arms, results = Arms(), {}
    for part, names in parameters.uav_ablation.tables.items():
        if part == "detector" and split.kind == "tag":
            continue
        (images, train), scored = parts[part], dict[str, Any]()
        for name in names:
            arm, recipe = parameters.uav_ablation.arms[name], getattr(parameters.uav, part)
            plain = arm.bicubic or not arm.gan
            upscaler = (
                upscaling.BICUBIC if plain else upscaling.upscaler(parameters.restorer, restorer, split.about.bands)
            )
            if arm.steps_of:
                recipe = changed(recipe, {"training": {"steps": scored[arm.steps_of]["steps"]}})
            job = jobs.job(
                upscaling.with_copies(images, upscaler, arm.gan), recipe, parameters, parameters.minutes, None
            )
            scored[name] = arms.result(f"{part}.{name}", job, train)
        results[part] = scored
    jobs.forget(split, parameters, *arms.jobs)
    return results


def report(split: "Manifest", results: dict[str, Any], restoration: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    from weedsight.reports.comparisons import gan_section
    from weedsight.reports.page import render
    from weedsight.reports.training import restoration_sections

    sections = [*(gan_section(*table) for table in results.items()), *restoration_sections(restoration)]
    page = render(
        f"What the GAN is worth on {split.about.source}", sections, split.about.synthetic, split.about.warnings
    )
    tracking.log_report(page, "uav_ablation")
    return page, {"synthetic": split.about.synthetic, **Arms.metrics(results), "gan": restoration.get("scores", {})}
