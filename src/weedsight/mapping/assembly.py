"""From a field's finished parts to its weed map."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from weedsight.data.imagery.flaws import CAUSES, code_of
from weedsight.mapping import rasters
from weedsight.mapping.flight import Flight
from weedsight.mapping.inventory import write_plants
from weedsight.mapping.parts import SEEN, Part, overview_shrink
from weedsight.mapping.weed_map import Stand, WeedMap
from weedsight.tasks.detection.predictor import DetectionPredictor


def assemble(
    parts: list[Part], flight: Flight, weed_map: WeedMap, tags: dict[str, str], predictor: DetectionPredictor | None
) -> tuple[dict[str, Stand], float | None, dict[str, float]]:
    """Write the map's files. Returns each class's stand, the area seen, and the pixels with each flaw."""
    with ThreadPoolExecutor() as pool:
        writing = [
            pool.submit(rasters.write_classes, weed_map.classes, parts, flight.grid, flight.card.classes, tags),
            pool.submit(rasters.write_probability, weed_map.probability, parts, flight.grid, tags),
            pool.submit(_write_overview, weed_map.overview, parts, flight),
        ]
        totals = write_plants(weed_map.plants, parts, flight, tags, predictor)
        for job in writing:
            job.result()
    seen = totals["pixels"][SEEN]
    seen_m2 = flight.pixel_size and seen * flight.pixel_size**2
    stands = {
        plant.name: Stand(plants=count, cover=pixels / seen, plants_per_m2=seen_m2 and count / seen_m2)
        for plant, (pixels, count) in zip(flight.card.classes, totals.loc[1:].to_numpy(), strict=True)
    }
    flawed = {cause: float(totals["pixels"][-code_of(cause)]) for cause in CAUSES}
    return stands, seen_m2, {cause: pixels for cause, pixels in flawed.items() if pixels}


def _write_overview(path: Path, parts: list[Part], flight: Flight) -> None:
    shrink = overview_shrink(flight)
    picture = np.full((-(-flight.grid.height // shrink), -(-flight.grid.width // shrink), 3), 255, np.uint8)
    for part in parts:
        thumbnail, top, left = (
            np.load(part.thumbnail),
            -(-part.window.row_off // shrink),
            -(-part.window.col_off // shrink),
        )
        picture[top : top + thumbnail.shape[0], left : left + thumbnail.shape[1]] = thumbnail
    Image.fromarray(picture).save(path, quality=88)
