"""From a weed map to a rate for every cell of the field."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from weedsight.errors import PrescriptionError
from weedsight.field import tradeoff
from weedsight.field.cells import WGS84, Cells
from weedsight.field.ground import lay_out
from weedsight.field.inventory import FAINT, GROUND, PLANTS
from weedsight.field.settings import PrescriptionSettings
from weedsight.field.weed_map import MapRecord, WeedMap, stamps
from weedsight.field.zoning import Zoning
from weedsight.labels.classes import Classes, class_key
from weedsight.models.card import PURE_PLOTS
from weedsight.sources.description import describe
from weedsight.sources.flights import field_fingerprint, open_field


@dataclass(frozen=True)
class Prescription:
    """`levels` holds each cell's place in `rates`, whose first is 0. No spray ever leaves the `allowed` cells."""

    record: MapRecord
    settings: PrescriptionSettings
    cells: Cells
    levels: np.ndarray
    rates: np.ndarray
    allowed: np.ndarray
    unseen: np.ndarray
    targets: list[str]
    threshold: float
    buffer: float
    trade_off: pd.DataFrame
    held_out_weeds: int
    weeds: int
    weeds_left: int
    warnings: list[str]


def prescribe(weed_map: WeedMap, settings: PrescriptionSettings, source: Path | None = None) -> Prescription:
    """`source` is where the flight lies, if the map names it by an address."""
    record = weed_map.record()
    rates = np.array([0, *settings.rates(record.synthetic)])
    if not (record.crs and record.pixel_size and record.model_pixel_size):
        raise PrescriptionError(
            f"{record.source} has no coordinate system (CRS), so a sprayer could not place its weeds."
        )
    _check_current(record, source or Path(record.source))
    targets = target_indices(record.classes, settings.targets)
    names = [record.classes[index - 1].name for index in targets]
    holdout = pd.read_parquet(weed_map.holdout)
    table = tradeoff.trade_off(holdout, record.model_pixel_size, targets, record.threshold, settings)
    threshold, buffer = tradeoff.choose(table, record.threshold, settings, record.pure_plots)

    seen = gpd.read_file(weed_map.plants, layer=GROUND).to_crs(WGS84).make_valid().union_all()
    cells, allowed, unseen, warnings = lay_out(seen, record.pixel_size, settings)
    weeds = pd.concat(
        gpd.read_file(weed_map.plants, layer=layer, columns=["class", "confidence"]) for layer in (PLANTS, FAINT)
    )
    weeds = weeds[weeds["class"].isin(names) & (weeds["confidence"] >= threshold)].to_crs(WGS84)
    outlines, reach = cells.from_degrees(weeds.geometry.to_numpy()), buffer / cells.side
    zoning = Zoning(outlines, weeds["confidence"].to_numpy(), cells.shape, reach, settings)
    levels = np.where(unseen, rates.argmax(), zoning.levels(threshold, reach)).astype(np.uint8) * allowed
    if crops := [plant.name for plant in record.classes if plant.name in names and plant.role == "crop"]:
        warnings.append(f"The crop {', '.join(crops)} is a target, and will be sprayed.")
    if record.pure_plots:
        warnings.append(PURE_PLOTS)
    if not levels.any():
        warnings.append("Nothing is to be sprayed: every zone has rate 0.")
    return Prescription(
        record=record,
        settings=settings,
        cells=cells,
        levels=levels,
        rates=rates,
        allowed=allowed,
        unseen=unseen,
        targets=names,
        threshold=threshold,
        buffer=buffer,
        trade_off=table,
        held_out_weeds=int(((holdout["kind"] == "labelled") & holdout["class_index"].isin(targets)).sum()),
        weeds=len(weeds),
        weeds_left=zoning.uncovered(levels),
        warnings=warnings,
    )


def target_indices(classes: Classes, names: list[str] | None) -> list[int]:
    """Nothing is sprayed on a guess: a class is a target by name, or else by its role."""
    indices, known = (
        {class_key(plant.name): index for index, plant in enumerate(classes, 1)},
        ", ".join(p.name for p in classes),
    )
    if unknown := [name for name in names or () if class_key(name) not in indices]:
        raise PrescriptionError(f"targets: the map has no class '{unknown[0]}', only {known}.")
    by_role = [index for index, plant in enumerate(classes, 1) if plant.role == "weed"]
    if not (names or by_role):
        raise PrescriptionError(f"No class of the map ({known}) has the role weed. Name those to spray with targets=.")
    return sorted({indices[class_key(name)] for name in names}) if names else by_role


def _check_current(record: MapRecord, source: Path) -> None:
    """Refuse the map of an earlier flight that was saved under the same name."""
    if source.exists() and stamps([Path(name) for name in record.source_stamps]) != record.source_stamps:
        with open_field(source, describe(source)) as field:
            if field_fingerprint(field) != record.source_fingerprint:
                raise PrescriptionError(f"{record.source} has changed since it was mapped. Run `map` again.")
