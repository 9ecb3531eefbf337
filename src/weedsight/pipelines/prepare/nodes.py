import logging
from typing import TYPE_CHECKING

from weedsight.parameters import Parameters
from weedsight.pipelines import places, registry, tracking

if TYPE_CHECKING:
    from weedsight.sources.manifest import Manifest

log = logging.getLogger(__name__)


def ingest(parameters: Parameters) -> "Manifest":
    from weedsight.sources import ingest as sources

    images = sources.ingest(places.photos(parameters), parameters.cache, pixel_size=parameters.pixel_size)
    if parameters.test:
        return sources.with_test_set(
            images, sources.ingest(parameters.test, parameters.cache, known=images.about.classes)
        )
    return images


def split(images: "Manifest", parameters: Parameters) -> "Manifest":
    from weedsight.sampling import splits

    learned = registry.fetch(parameters.base, parameters).card.learned_from if parameters.base else ()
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
