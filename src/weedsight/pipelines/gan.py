"""These nodes train the GAN, and add its copies to the training images. They run only where `gan` gives scales."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from weedsight.app import tracking
from weedsight.data.sources.manifest import Manifest
from weedsight.methods.recipes import RestorerRecipe
from weedsight.pipelines.jobs import RunSettings, new_job
from weedsight.reports.page import Section


def train_gan(
    split: Manifest, recipe: RestorerRecipe, scales: Sequence[int], **run: Unpack[RunSettings]
) -> tuple[Path, dict[str, Any], list[Section], float]:
    """Train and score the GAN. Also return the minutes that it leaves, which are 0 where there is no limit."""
    from weedsight.methods.gan import scoring, training, upscaling
    from weedsight.reports.gan import gan_section

    with run["output"].staging() as folder:
        if not scales:
            return folder, {}, [], 0
        if recipe.trains:
            training.train(new_job(split.part("train"), recipe, None, run, recipe.share), folder, tracking.logger_of)
        originals, bands = scoring.plant_crops(split.part("val")), split.about.bands
        versions = scoring.scored_versions(originals, upscaling.upscaler(recipe, folder, bands), scales)
    scores = {"scores": {name: version.scores for name, version in versions.items()}}
    minutes_left = (run["minutes"] or 0) * (1 - recipe.share * recipe.trains)
    return folder, scores, [gan_section(originals, versions, bands)], minutes_left


def add_copies(images: Manifest, gan: Path, recipe: RestorerRecipe, scales: Sequence[int]) -> Manifest:
    from weedsight.methods.gan import upscaling

    return upscaling.with_copies(images, upscaling.upscaler(recipe, gan, images.about.bands), scales)
