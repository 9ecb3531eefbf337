"""The page's spot check: its places are drawn for the present prescription, and shown without the model's opinion."""

import cv2
import numpy as np
import shapely

from weedsight.app.review.imagery import Imagery
from weedsight.app.review.overlays import MapOverlays, cells_in
from weedsight.data.imagery.frames import Frame
from weedsight.mapping.weed_map import Layer
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.spot_check import Place, SpotCheck

SIDE = 512


def draw_places(prescription: Prescription, imagery: Imagery, overlays: MapOverlays) -> SpotCheck:
    """Draw the places of a prescription. The same zones always get the same places, so no draw can be picked."""
    masks = *ground_to_check(prescription), *to_draw_from(prescription, imagery, overlays)
    return SpotCheck.drawn(*masks, prescription.ground.cells.side, int(prescription.key[:8], 16))


def to_draw_from(prescription: Prescription, imagery: Imagery, overlays: MapOverlays) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells that are green, and those in which the map has a weed, however faint."""
    cells, weedy = prescription.ground.cells, np.zeros(prescription.ground.cells.shape, bool)
    centres = np.hstack([overlays.centres(layer) for layer in (Layer.PLANTS, Layer.FAINT)])
    columns, rows = cells.locate(*centres).astype(int).clip(0, np.c_[cells.shape[::-1]].T - 1)
    weedy[rows, columns] = True
    return imagery.green_cells(cells), weedy


def ground_to_check(prescription: Prescription) -> tuple[np.ndarray, np.ndarray]:
    """Return the sprayed and the unsprayed cells that may be sprayed and can be looked at."""
    ground, sprayed = prescription.ground.allowed & ~prescription.ground.unseen, prescription.levels > 0
    return ground & sprayed, ground & ~sprayed


def place_picture(place: Place, prescription: Prescription, imagery: Imagery) -> np.ndarray:
    """Show a place with some ground around it, which is dimmed."""
    cells = prescription.ground.cells
    middle = cells.to_degrees(shapely.Point(place.column + place.side / 2, place.row + place.side / 2))
    across = place.side * cells.side * (2**0.5 if prescription.ground.boom else 1)  # Its cells may be turned.
    frame = Frame.around(middle.x, middle.y, across + 0.4, SIDE)
    own = ground_to_check(prescription)[not place.sprayed][place.row :, place.column :][: place.side, : place.side]
    counts, picture = (
        cells_in(frame, prescription, own.copy(), (place.column, place.row)),
        imagery.picture(frame)[..., :3],
    )
    picture = np.where(counts[..., None], picture, picture * 0.55).astype(np.uint8)
    borders = cv2.findContours(counts.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(picture, borders, -1, (255, 255, 255), 1)
