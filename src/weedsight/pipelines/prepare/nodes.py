import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, tracking
from weedsight.app.parameters import Parameters
from weedsight.core.classes import require_roles, with_new_classes
from weedsight.pipelines import jobs

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

log = logging.getLogger(__name__)


def ingest(parameters: Parameters, pipeline: str) -> "Manifest":
    from weedsight.data.sources import ingest as sources

    classifies = pipeline.startswith(("uav", "ccnn"))
    options: dict[str, Any] = {"whole_images": classifies}
    if pipeline.startswith("uav"):
        options["tile"] = parameters.uav.tile
    images = sources.ingest(places.photos(parameters), parameters.cache, pixel_size=parameters.pixel_size, **options)
    images = images if classifies else images.outlined()
    if images.kind != "tag":
        known = base.card.classes if (base := jobs.base_of(parameters)) else []
        require_roles(with_new_classes(known, images.about.classes), images.about.source)
    if parameters.test:
        test = sources.ingest(parameters.test, parameters.cache, known=images.about.classes, **options)
        return sources.with_test_set(images, test if classifies else test.outlined())
    return images


def split(images: "Manifest", parameters: Parameters) -> "Manifest":
    from weedsight.data.sampling import splits

    learned = base.card.learned_from if (base := jobs.base_of(parameters)) else ()
    return splits.split(images, parameters.split, parameters.seed, learned)


def report_data(split: "Manifest") -> str:
    from weedsight.reports.data import data_report

    sizes = ", ".join(f"{count} {name}" for name, count in split.table["split"].value_counts().items())
    log.info(
        "\n".join(
            [f"Images: {sizes}; {len(split.about.left_out)} left out.", *split.about.notes, *split.about.warnings]
        )
    )
    page = data_report(split)
    tracking.log_report(page, "data")
    return page


def train_gan(
    split: "Manifest", _data_report: str, parameters: Parameters, pipeline: str
) -> tuple[Path, dict[str, Any]]:
    """Both are empty where the GAN is off. The data report is an input so that it is there before training starts."""
    recipe, scales = parameters.restorer, parameters.scales(pipeline)
    with places.staging(parameters) as folder:
        if not scales:
            return folder, {}
        from weedsight.methods.gan import training, upscaling
        from weedsight.methods.gan.scoring import restoration_scores

        if recipe.trains:
            training.train(jobs.of_restorer(split, parameters), folder, tracking.logger_of)
        upscaler = upscaling.upscaler(recipe, folder, split.about.bands)
        return folder, restoration_scores(split.part("val"), upscaler, scales)


def augment(images: "Manifest", restorer: Path, parameters: Parameters, pipeline: str) -> "Manifest":
    if not (scales := parameters.scales(pipeline)):
        return images
    from weedsight.methods.gan import upscaling

    return upscaling.with_copies(images, upscaling.upscaler(parameters.restorer, restorer, images.about.bands), scales)


def cut_plants(split: "Manifest") -> "Manifest":
    from weedsight.data.sources import plants

    return plants.cut_plants(split)
