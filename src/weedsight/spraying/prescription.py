"""This module turns a weed map into a spray rate for every cell of the field."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xxhash

from weedsight.checks.verdict import FIT_FOUND, FIT_WEEDS, Verdict
from weedsight.core.card import PURE_PLOTS
from weedsight.core.classes import SOIL, Classes, class_indices, class_key
from weedsight.core.files import fingerprint
from weedsight.data.labels.projections import WGS84, reprojected
from weedsight.data.sources.description import describe
from weedsight.errors import PrescriptionError
from weedsight.mapping.notes import FieldNotes, if_there
from weedsight.mapping.staleness import check_not_stale
from weedsight.mapping.weed_map import Layer, MapRecord, WeedMap
from weedsight.spraying import tradeoff
from weedsight.spraying.cells import Cells
from weedsight.spraying.ground import Ground, build_ground
from weedsight.spraying.settings import PrescriptionSettings
from weedsight.spraying.spot_check import Cover, SpotCheck
from weedsight.spraying.zoning import RIM, Zoning, outline_kinds, without_small_holes

MARK_RADIUS = 0.03
"""A marked weed is taken to reach this many metres from its mark."""


@dataclass(frozen=True)
class Prescription:
    """This gives each cell a rate: `levels` indexes `rates`, whose first is 0. Only allowed cells are ever sprayed.

    The weeds ask for the `needed` levels, the zones have the `switched` ones, and the ground surely gets `levels`.
    Only with a boom do these differ. `weeds_left` counts the weeds that its polygons do not wholly spray.
    `marked_weeds` counts those in the field's `notes`, which are sprayed whatever the map says.
    """

    record: MapRecord
    verdict: Verdict
    settings: PrescriptionSettings
    ground: Ground
    zoning: Zoning
    needed: np.ndarray
    switched: np.ndarray
    levels: np.ndarray
    rates: np.ndarray
    targets: list[str]
    threshold: float
    buffer: float
    trade_off: pd.DataFrame
    held_out_weeds: int
    weeds: int
    weeds_left: int
    marked_weeds: int = 0
    notes: FieldNotes | None = None

    @cached_property
    def key(self) -> str:
        """Identify the ground that is sprayed, and the model that chose it. A spot check holds for no other."""
        ground = xxhash.xxh3_128_hexdigest(np.packbits([self.levels > 0, self.ground.allowed]).data)
        return fingerprint(self.record.source_fingerprint, self.record.model_fingerprint, self.ground.cells, ground)

    @property
    def spot_check(self) -> SpotCheck | None:
        kept = self.notes and self.notes.checks().get(self.key)
        return SpotCheck.model_validate(kept) if kept else None

    @property
    def check(self) -> Cover | None:
        """Return the share of this field's weeds that it covers, if a spot check of it is finished."""
        return spot_check.cover() if (spot_check := self.spot_check) else None

    @cached_property
    def zones(self) -> tuple[np.ndarray, ...]:
        return self.ground.zones(self.switched)

    def weeds_left_by(self, switched: np.ndarray) -> int:
        """Count the weeds that other zones would not wholly spray."""
        return len(self.zoning.uncovered(self.ground.surely_sprayed(switched)))

    @cached_property
    def field_hectares(self) -> float:
        """Return the area of the ground that may be sprayed."""
        return self.ground.hectares(self.ground.allowed)

    def saving(self, dose: float) -> float:
        """Return the share of a blanket spray that is saved by a `dose`, in hectares times the rate."""
        return max(float(1 - dose / (self.field_hectares * self.rates.max())), 0)

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.record.caveats, *self.ground.warnings]
        if crops := [name for name in self.record.crops if name in self.targets]:
            warnings.append(f"The crop {', '.join(crops)} is a target, and will be sprayed.")
        if roleless := ", ".join(one.name for one in self.record.classes if not (one.role or one.name in self.targets)):
            warnings.append(f"{roleless} has no role, and is not sprayed. If it is a weed, name it in targets=.")
        if self.record.pure_plots:
            warnings.append(PURE_PLOTS)
        if self.verdict.grade != "fit" and not (self.check and self.check.least >= FIT_FOUND):
            warnings.append(f"The model is {self.verdict}. Walk the unsprayed ground before you rely on this.")
        if not self.switched.any():
            warnings.append("Nothing is to be sprayed: every zone has rate 0.")
        return warnings


def prescribe(
    weed_map: WeedMap,
    settings: PrescriptionSettings,
    source: Path | None = None,
    overrule: bool = False,
    notes: FieldNotes | None = None,
) -> Prescription:
    """Make a prescription. `source` is the flight's path if the map has a URL; `overrule` accepts an unfit model.

    A field's `notes` add its drawn no-spray areas and its marked weeds, and its boundary unless another is given.
    """
    if notes:
        no_spray = [*(settings.no_spray or ()), *filter(Path.exists, [notes.no_spray])]
        drawn = {"boundary": settings.boundary or if_there(notes.boundary), "no_spray": no_spray or None}
        settings = settings.model_copy(update=drawn)
    if buffers := settings.buffers:  # Only the lesser one counts towards `cover`.
        across, along = buffers
        settings = settings.model_copy(update={"buffer": min(buffers), "buffer_across": across, "buffer_along": along})
    record, verdict = weed_map.record(), weed_map.verdict()
    rates = np.array([0, *settings.rates(record.synthetic)])
    if not (record.crs and record.pixel_size and record.model_pixel_size):
        cause = f"{record.source} has no coordinate system (CRS)"
        raise PrescriptionError(f"{cause}, so a sprayer could not place its weeds.")
    check_not_stale(record, source or Path(record.source))
    targets = target_indices(record.classes, settings.targets)
    if verdict.grade == "unfit" and not overrule:
        advice = "Label more plants, train again and map again. To spray by it at your own risk, add overrule=true."
        raise PrescriptionError(f"{record.model} is {verdict}. {advice}")
    names = [record.classes[index - 1].name for index in targets]
    holdout = pd.read_parquet(weed_map.holdout)
    table = tradeoff.trade_off(holdout, record.model_pixel_size, targets, record.threshold, settings)
    held_out = int(((holdout["kind"] == "labelled") & holdout["class_index"].isin(targets)).sum())
    if record.taught_by:
        threshold, buffer = tradeoff.without_labels(settings)
    else:
        is_weak = record.pure_plots or held_out < FIT_WEEDS
        threshold, buffer = tradeoff.choose(table, record.threshold, settings, is_weak)

    ground = build_ground(weed_map, settings, buffer)
    reach = buffer / ground.cells.side
    further = tuple(np.subtract(buffers or (buffer, buffer), buffer) / ground.cells.side)
    zoning = Zoning(np.empty(0, object), np.empty(0), ground.cells.shape, reach, settings, None, further)
    shapely.prepare(ground.field)
    is_inside = [np.empty(0, bool)]
    for outlines, confidence, kinds in _weeds(weed_map, names, threshold, ground.cells, settings):
        zoning.add(outlines, confidence, kinds)
        is_inside.append(shapely.contains(ground.field, outlines) if settings.boundary else np.ones(len(kinds), bool))
    needed = np.where(ground.unseen, rates.argmax(), zoning.levels(threshold, reach)).astype(np.uint8) * ground.allowed
    marked = _marked_weeds(notes, record, settings, ground.cells) if notes else np.empty(0, object)
    around_marks = Zoning(
        marked, np.ones(len(marked)), ground.cells.shape, reach, PrescriptionSettings(), None, further
    )
    needed = np.maximum(needed, around_marks.levels(0, reach) * ground.allowed)
    levels = ground.surely_sprayed(switched := ground.switched(needed))
    outside = np.flatnonzero((zoning.kinds != RIM) & ~np.concatenate(is_inside))
    return Prescription(
        record=record,
        verdict=verdict,
        settings=settings,
        ground=ground,
        zoning=zoning,
        needed=needed,
        switched=switched,
        levels=levels,
        rates=rates,
        targets=names,
        threshold=threshold,
        buffer=buffer,
        trade_off=table,
        held_out_weeds=held_out,
        weeds=int((zoning.kinds != RIM).sum()),
        weeds_left=len(np.union1d(zoning.uncovered(levels), outside)),
        marked_weeds=len(marked),
        notes=notes,
    )


def _weeds(
    weed_map: WeedMap, names: list[str], threshold: float, cells: Cells, settings: PrescriptionSettings
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of the weeds to spray: their outlines in cells, their confidence and their kinds."""
    record = weed_map.record()
    cell = gpd.GeoSeries([cells.to_degrees(shapely.box(0, 0, 1, 1))], crs=WGS84).to_crs(record.crs).iloc[0]
    # A hole in which no cell fits changes no cell's distance to its weed, and a carpet has thousands.
    least_hole = 0 if settings.weighs_cover else cell.area / 2
    for layer in (Layer.PLANTS, Layer.FAINT):
        for weeds in weed_map.batches(layer, ("class", "confidence", "rim")):
            weeds = weeds[weeds["class"].isin(names) & (weeds["confidence"] >= threshold)]
            shapes = gpd.GeoSeries(without_small_holes(weeds.geometry.to_numpy(), least_hole), crs=weeds.crs)
            confidence = weeds["confidence"].to_numpy()
            kinds = outline_kinds(confidence, (weeds["rim"] == 1).to_numpy(), record.threshold)
            yield cells.from_degrees(reprojected(shapes, WGS84).to_numpy()), confidence, kinds


def _marked_weeds(notes: FieldNotes, record: MapRecord, settings: PrescriptionSettings, cells: Cells) -> np.ndarray:
    """Return the outlines, in cells, of the marks on plants to spray: whatever is not soil or a crop."""
    marks, source = notes.shapes(notes.marks), Path(record.source)
    stated = describe(source).plant_classes if source.exists() else []
    spared = {SOIL, "crop", *class_indices([plant for plant in (*record.classes, *stated) if plant.role == "crop"])}
    names = marks["label"].astype(str).map(class_key)
    wanted = names.isin(list(map(class_key, settings.targets))) if settings.targets else ~names.isin(spared)
    return shapely.buffer(cells.from_degrees(marks.geometry[wanted].to_numpy()), MARK_RADIUS / cells.side, 2)


def target_indices(classes: Classes, names: list[str] | None) -> list[int]:
    """Return the indices of the classes to spray: those named, else those with the role weed. It never guesses."""
    indices = {class_key(plant.name): index for index, plant in enumerate(classes, 1)}
    known = ", ".join(plant.name for plant in classes)
    if unknown := [name for name in names or () if class_key(name) not in indices]:
        raise PrescriptionError(f"targets: the map has no class '{unknown[0]}', only {known}.")
    by_role = [index for index, plant in enumerate(classes, 1) if plant.role == "weed"]
    if not (names or by_role):
        raise PrescriptionError(f"No class of the map ({known}) has the role weed. Name those to spray with targets=.")
    return sorted({indices[class_key(name)] for name in names}) if names else by_role
