"""A flight's first model goes by colour alone. It measures the bands and the greenness, and needs no training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rasterio.windows import Window
from safetensors.numpy import save_file

from weedsight.checks.colour import SPOT
from weedsight.checks.light import light_ranges
from weedsight.core.bands import KNOWN, Band
from weedsight.core.card import BY_COLOUR, Architecture, Card, Network, SavedModel
from weedsight.core.classes import PlantClass
from weedsight.core.files import fingerprint
from weedsight.data import s3
from weedsight.data.imagery.greenness import Greenness, Piece
from weedsight.data.imagery.light import full_scale, measure
from weedsight.data.imagery.vegetation import has_vegetation_index, is_leaf_green
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import field_fingerprint, open_field, pixel_size, reading_fingerprint
from weedsight.engine.holdout import empty_holdout
from weedsight.errors import ScoutingError
from weedsight.mapping.flight import Flight, flight_for
from weedsight.mapping.survey import MOST_SPOTS, sampled

FINEST, COARSEST = 0.002, 0.03
"""In metres: finer pixels are merged, and coarser ones show no young weed."""
MOST_COVER = 0.7
WEED, CROP = PlantClass(name="weed", role="weed"), PlantClass(name="crop", role="crop")


@contextmanager
def opened(
    source: Path, card: Card, boundary: Path | None, size: float | None = None
) -> Iterator[tuple[Flight, list[Piece]]]:
    """Open a flight as a card has it, or with pixels of another `size`. Add spots from all over it."""
    card = card.model_copy(update={"pixel_size": size or card.pixel_size})
    with open_field(source, description := describe(source)) as field:
        flight = flight_for(SavedModel(source, card, "The model"), field, description, None, boundary)
        flight, spots = sampled(flight, MOST_SPOTS)
        yield flight, [(spot.pixels, spot.seen) for spot in spots]


def colour_model(source: Path, boundary: Path | None, least_weed: float, folder: Path) -> SavedModel:
    """Write the model that takes every plant of a flight for a weed. Stop where colour can tell nothing."""
    card, name = _first_card(source), s3.display_name(source)
    with opened(source, card, boundary) as (flight, spots):
        greenness = Greenness.of(spots, card.band_names, flight.pixel_size or 0)
        corner = flight.field.read(Window(0, 0, 1, 1))[0]
        depths = [corner[band].dtype.name for band in card.band_names]
    plants = [greenness.plants(*spot) > 0.5 for spot in spots]
    bare = np.concatenate([pixels[seen & ~green][::31] for (pixels, seen), green in zip(spots, plants, strict=True)])
    cover = sum(map(np.sum, plants)) / sum(seen.sum() for _, seen in spots)
    if cover > MOST_COVER or is_leaf_green(np.median(bare, 0), card.band_names):
        raise ScoutingError(
            f"The canopy of {name} has closed: there is too little soil to tell plants from. Fly earlier in the "
            "season; or outline some weeds and train on them with --pipeline=swnet. If grass or woods around the "
            "field are the cause, give its `boundary`. Fallow that is green all over needs a blanket spray."
        )
    mean, std, median, peak = np.stack([measure(*spot) for spot in spots], 1)
    stated, spread = describe(source).scale, np.sqrt((std**2).mean(0) + mean.var(0))
    scale = np.array([stated or full_scale(depth, peak[:, np.equal(depths, depth)].max()) for depth in depths])
    rows = zip(card.band_names, scale, mean.mean(0) / scale, (spread / scale).clip(min=1e-3), strict=True)
    update = {
        "bands": [Band(name=band, scale=full, mean=level, std=deviation) for band, full, level, deviation in rows],
        "familiar": light_ranges(depths, median / scale, std / scale),
    }
    architecture = Architecture(kind=BY_COLOUR, greenness=greenness.model_dump(), least_weed=least_weed)
    card.model_copy(update=update).with_network("best", architecture=architecture).write(folder)
    model = SavedModel.open(folder, "the vegetation index")
    save_file({"weights": np.array(greenness.weights)}, model.weights("best"))
    empty_holdout().to_parquet(model.holdout("best"))
    return model


def _first_card(source: Path) -> Card:
    """Make a card that is enough to read the flight by."""
    description, name = describe(source), s3.display_name(source)
    with open_field(source, description) as field:
        bands, size = [band for band in field.bands if band in KNOWN], pixel_size(field) or description.pixel_size
        content = fingerprint(field_fingerprint(field), reading_fingerprint(field, description))
        if not has_vegetation_index(bands):
            raise ScoutingError(
                f"{name} has the bands {', '.join(field.bands)}, which do not tell plants from soil. That takes red "
                "and green, or NIR and one of them. Name the bands under `bands` in its .yml file, if they are there."
            )
    if not size:
        raise ScoutingError(f"{name} has no coordinate system. Give its `pixel_size`, in metres, in its .yml file.")
    if size > COARSEST:
        raise ScoutingError(
            f"The pixels of {name} are {size * 100:.3g} cm wide, too coarse to show a weed. Fly lower, or export the "
            f"orthomosaic at its full resolution: 1 cm or finer is good, and {COARSEST * 100:g} cm is the limit."
        )
    return Card(
        classes=[WEED],
        bands=[Band(name=band, scale=description.scale or 255) for band in bands],
        pixel_size=max(size, FINEST),
        image_side=SPOT,
        networks={"best": Network(architecture=Architecture(kind=BY_COLOUR))},
        taught_by=["colour"],
        familiar=light_ranges([], *np.ones((2, 1, len(bands)))),
        synthetic=description.synthetic,
        data_fingerprint=content,
        learned_from=[],
    )
