"""A sprayer's course comes from a heading in degrees, from an AB line, or from the rows that `scout` found."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from weedsight.data.labels.projections import local_crs, reprojected
from weedsight.data.labels.vectors import read_features
from weedsight.errors import PrescriptionError
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.spraying.settings import ROWS, Heading

SHORTEST_LINE, FARTHEST_LINE, MOST_BEND = 1, 10_000, 0.05
"""These are the limits of an AB line, in metres."""
SAME_WAY, LEAST_SAME_WAY = 5, 0.9
"""Rows within these degrees run the same way. Where less than this share of them does, the sheet says so."""


class Course(NamedTuple):
    """Passes run `degrees` clockwise from the north of `crs`. An AB line gives a point that they go `through`."""

    crs: str
    degrees: float
    through: tuple[float, float] | None = None
    warnings: tuple[str, ...] = ()


def course_of(heading: Heading, weed_map: WeedMap, middle: shapely.Point) -> Course:
    """Work out the course over a field whose `middle` is in degrees."""
    crs = local_crs(middle.x, middle.y)
    if isinstance(heading, Path):
        return _along_line(heading, crs)
    return _along_rows(weed_map, crs) if heading == ROWS else Course(crs, float(heading))


def _along_line(path: Path, crs: str) -> Course:
    if not path.exists():
        raise PrescriptionError(
            f"heading: {path} does not exist. Give degrees from north, `rows`, or an AB line's file."
        )
    parts = read_features(path, crs).geometry.explode()
    if (kinds := parts.geom_type.tolist()) not in (["LineString"], ["Point", "Point"]):
        held = ", ".join(f"{kinds.count(kind)} × {kind}" for kind in sorted(set(kinds))) or "nothing"
        raise PrescriptionError(f"heading: an AB line is one line or two points, but {path} holds {held}.")
    points = parts.get_coordinates().to_numpy()
    (a, b), line = points[[0, -1]], shapely.LineString(points[[0, -1]])
    if line.length < SHORTEST_LINE:
        raise PrescriptionError(f"heading: A and B in {path} are under {SHORTEST_LINE} m apart, and give no direction.")
    if (bend := shapely.distance(line, shapely.points(points)).max()) > MOST_BEND:
        raise PrescriptionError(f"heading: the line in {path} bends by {bend:.2f} m. Lanes follow only a straight one.")
    if (away := line.distance(shapely.Point(0, 0))) > FARTHEST_LINE:
        raise PrescriptionError(
            f"heading: the line in {path} is {away / 1000:,.0f} km from the field. Is it another's?"
        )
    return Course(crs, math.degrees(math.atan2(*(b - a))) % 360, (float(a[0]), float(a[1])))


def _along_rows(weed_map: WeedMap, crs: str) -> Course:
    """Take the way that most of the rows' length runs. A mean would be pulled aside by the headlands."""
    if (rows := weed_map.layer(Layer.ROWS)).empty:
        raise PrescriptionError("heading=rows needs a map with rows, which `scout` makes. Give degrees, or an AB line.")
    points, line = shapely.get_coordinates(reprojected(rows.geometry, crs).to_numpy(), return_index=True)
    east, north = np.diff(points, axis=0)[line[1:] == line[:-1]].T
    lengths, degrees = np.hypot(east, north), np.degrees(np.arctan2(east, north))

    def turn_from(way: float) -> np.ndarray:
        return (degrees - way + 90) % 180 - 90

    usual = float(max(range(180), key=lambda way: lengths @ (SAME_WAY - np.abs(turn_from(way))).clip(min=0)))
    alike = lengths * (np.abs(turn_from(usual)) < SAME_WAY)
    usual = float(usual + np.average(turn_from(usual), weights=alike)) % 180
    others = 1 - alike.sum() / lengths.sum()
    warning = (
        f"{others:.0%} of the rows run another way than {usual:.0f}°. Driven along those, the boom's figures differ."
    )
    return Course(crs, usual, warnings=(warning,) * bool(others > 1 - LEAST_SAME_WAY))
