"""What lies over the imagery is drawn here, as RGBA: the weeds, the rows, unseen ground, the zones and the notes."""

from functools import cached_property

import cv2
import geopandas as gpd
import numpy as np
import pyogrio
import rasterio.features
import shapely

from weedsight.core.classes import SOIL, class_key, palette
from weedsight.data.imagery.flaws import COLLAR
from weedsight.data.imagery.frames import Frame
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.labels.projections import WGS84, transformer
from weedsight.mapping.notes import FieldNotes
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.reports import overviews
from weedsight.spraying.prescription import Prescription

Colour = tuple[int, int, int, int]
DENSITIES = {least: (*colour, 170) for least, colour in zip((0, *overviews.STEPS), overviews.COLOURS, strict=True)}
"""Ground with more weeds per square metre than a key has that colour."""
ROW, NO_ROWS, UNSEEN, SPRAYED = (255, 255, 255, 170), (170, 60, 255, 70), (*overviews.UNSEEN, 150), (30, 110, 255, 90)
BOUNDARY, NO_SPRAY = (255, 255, 0, 255), (20, 20, 20, 150)
MARKS = {SOIL: (150, 100, 50, 255), "crop": (40, 190, 70, 255), "weed": (230, 40, 40, 255)}
OUTLINES_WITHIN = 2.9
"""Outlines take the place of density once a pixel of the picture spans fewer than this many of the map's."""


def blank(frame: Frame) -> np.ndarray:
    return np.zeros((frame.side, frame.side, 4), np.uint8)


def _in_frame(features: gpd.GeoDataFrame, frame: Frame) -> np.ndarray:
    """Return the parts of the features that reach into a frame, in its pixels."""
    if features.empty:
        return np.empty(0, object)
    transform, box = frame.transform(features.crs.to_wkt()), (-8, -8, frame.side + 8, frame.side + 8)
    near = features.geometry.iloc[
        features.sindex.query(shapely.affinity.affine_transform(shapely.box(*box), transform.to_shapely()))
    ]
    return shapely.get_parts(near.affine_transform((~transform).to_shapely()).clip_by_rect(*box).to_numpy())


def _fill(picture: np.ndarray, areas: np.ndarray, colour: Colour) -> None:
    if len(areas):
        picture[rasterio.features.geometry_mask(areas, picture.shape[:2], rasterio.Affine.identity(), invert=True)] = (
            colour
        )


def _draw(picture: np.ndarray, lines: np.ndarray, colour: Colour, width: int = 1) -> None:
    points = [((shapely.get_coordinates(line) - 0.5) * 16).round().astype(np.int32) for line in lines]
    cv2.polylines(picture, points, False, colour, width, shift=4)


class MapOverlays:
    """This draws one weed map."""

    def __init__(self, weed_map: WeedMap) -> None:
        self.weed_map, self.record = weed_map, weed_map.record()
        self.classes = Orthomosaic({weed_map.classes: ["class"]})

    def centres(self, layer: Layer) -> np.ndarray:
        """Return the longitudes and the latitudes of the weeds in a layer."""
        if layer not in pyogrio.list_layers(self.weed_map.plants)[:, 0]:
            return np.zeros((2, 0))
        bounds = pyogrio.read_bounds(self.weed_map.plants, layer=layer)[1].reshape(4, -1)
        names = pyogrio.read_dataframe(self.weed_map.plants, layer=layer, columns=["class"], read_geometry=False)[
            "class"
        ]
        centres = ((bounds[:2] + bounds[2:]) / 2)[:, names.isin(self.record.weeds).to_numpy()]
        return np.array(transformer(str(self.record.crs), WGS84).transform(*centres))

    @cached_property
    def _weeds(self) -> np.ndarray:
        return self.centres(Layer.PLANTS)

    @cached_property
    def _layers(self) -> dict[Layer, gpd.GeoDataFrame]:
        flaws = self.weed_map.layer(Layer.NOT_SEEN, ("cause",))
        others = {layer: self.weed_map.layer(layer) for layer in (Layer.ROWS, Layer.NO_ROWS)}
        seen = shapely.union_all(self.weed_map.layer(Layer.SEEN).make_valid())
        holes = shapely.difference(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(seen))), seen)
        unseen = [*flaws.geometry[flaws["cause"] != COLLAR], *holes[~shapely.is_empty(holes)]]
        return others | {Layer.NOT_SEEN: gpd.GeoDataFrame(geometry=unseen, crs=flaws.crs)}

    def weeds(self, frame: Frame) -> np.ndarray:
        return self._outlines(frame) if frame.shrink_of(self.classes.grid) < OUTLINES_WITHIN else self._density(frame)

    def _outlines(self, frame: Frame) -> np.ndarray:
        if not (read := frame.read(self.classes, average=False)):
            return blank(frame)
        classes, colours = read[0][..., 0], np.zeros((256, 4), np.uint8)
        colours[1 : len(self.record.classes) + 1] = [(*colour, 255) for colour in palette(self.record.classes)[1:]]
        # The line lies just outside a plant, so that it hides none of it.
        around = cv2.dilate(classes, np.ones((3, 3), np.uint8))
        return colours[np.where(around != classes, np.where(classes == 0, around, classes), 0)]

    def _density(self, frame: Frame) -> np.ndarray:
        """Count the weeds in squares of at least about a metre, and of at least 4 pixels."""
        square = int(np.clip(2 ** np.round(np.log2(1 / frame.pixel_size)), 4, frame.side))
        x, y = ~frame.transform() * tuple(self._weeds)
        counts = np.histogram2d(y, x, frame.side // square, [(0, frame.side)] * 2)[0]
        level = np.searchsorted(list(DENSITIES), counts / (square * frame.pixel_size) ** 2)
        return np.array([(0, 0, 0, 0), *DENSITIES.values()], np.uint8)[level].repeat(square, 0).repeat(square, 1)

    def rows(self, frame: Frame) -> np.ndarray:
        _fill(picture := blank(frame), _in_frame(self._layers[Layer.NO_ROWS], frame), NO_ROWS)
        if frame.pixel_size < 0.12:  # From further away, they would hide the field.
            _draw(picture, _in_frame(self._layers[Layer.ROWS], frame), ROW)
        return picture

    def unseen(self, frame: Frame) -> np.ndarray:
        _fill(picture := blank(frame), _in_frame(self._layers[Layer.NOT_SEEN], frame), UNSEEN)
        return picture


def cells_in(
    frame: Frame, prescription: Prescription, mask: np.ndarray, corner: tuple[int, int] = (0, 0)
) -> np.ndarray:
    """Draw a mask of a prescription's cells, whose first lies at a `corner` of column and row, into a frame."""
    cells = prescription.ground.cells
    to_cells = ~(cells.transform * rasterio.Affine.translation(*corner)) * frame.transform(cells.crs)
    return frame.drawn(mask.view(np.uint8), to_cells) > 0


def zones(frame: Frame, prescription: Prescription) -> np.ndarray:
    return cells_in(frame, prescription, prescription.levels)[..., None] * np.array(SPRAYED, np.uint8)


class NoteOverlays:
    """This draws a field's marks and areas, as they were when it was made."""

    def __init__(self, notes: FieldNotes) -> None:
        self.marks, self.boundary, self.no_spray = map(notes.shapes, (notes.marks, notes.boundary, notes.no_spray))

    def picture(self, frame: Frame) -> np.ndarray:
        _fill(picture := blank(frame), _in_frame(self.no_spray, frame), NO_SPRAY)
        _draw(picture, _in_frame(self.boundary.set_geometry(self.boundary.boundary), frame), BOUNDARY, 2)
        for name, marks in self.marks.groupby("label"):
            for spot in shapely.get_coordinates(shapely.centroid(_in_frame(marks, frame))).astype(int).tolist():
                cv2.circle(picture, spot, 7, (255, 255, 255, 255), 2)
                cv2.circle(picture, spot, 5, MARKS.get(class_key(str(name)), MARKS["weed"]), 2)
        return picture
