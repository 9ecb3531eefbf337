"""A trial is its plots, measured in each of its flights, and written as tables."""

import datetime
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd

from weedsight.core.tables import write_csv
from weedsight.data import s3
from weedsight.data.labels.projections import reprojected
from weedsight.data.sources.flights import survey_folder
from weedsight.errors import DataError
from weedsight.mapping.staleness import ready_to_measure
from weedsight.mapping.weed_map import WeedMap
from weedsight.trials.cover import Vegetation, mapped_cover, vegetation_cover
from weedsight.trials.dates import flight_date
from weedsight.trials.efficacy import LEAST_SEEN, efficacy_table
from weedsight.trials.plots import Plots, listed

MapOf = Callable[[Path], WeedMap | None]


@dataclass(frozen=True)
class Visit:
    """This is one flight of a trial. Its `figures` have a row for each plot."""

    path: Path
    name: str
    date: datetime.date | None
    vegetation: Vegetation
    weed_map: WeedMap | None
    figures: pd.DataFrame

    @property
    def measure(self) -> str:
        """Name the figure that tells most of the weeds."""
        return "weed_cover" if self.weed_map else "vegetation_cover"

    @property
    def measures(self) -> list[str]:
        if not self.weed_map:
            return [self.measure]
        species = [column for name in self.weed_map.record().weeds if (column := f"cover_{name}") in self.figures]
        return [self.measure, "weeds_per_m2", *species]

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put the flight and its date before a table's columns."""
        return table.assign(flight=self.name, date=self.date and self.date.isoformat())[["flight", "date", *table]]


@dataclass(frozen=True)
class Trial:
    """Its `visits` are in the order of their dates. `treatments` has each plot's, if a column was named."""

    plots: Plots
    visits: list[Visit]
    treatments: pd.Series | None
    control: str | None
    warnings: list[str]

    def table(self) -> pd.DataFrame:
        """Return a row for each plot and flight. An own column that has the name of another gets `plot_` before it."""
        figures = pd.concat([visit.labelled(visit.figures.round(6)) for visit in self.visits])
        taken, names = {"geometry", "geom", *figures.columns.str.casefold()}, []
        for name in self.plots.columns:
            while name.casefold() in taken:
                name = f"plot_{name}"
            names.append(name)
            taken.add(name.casefold())
        own = self.plots.columns.set_axis(names, axis=1) if names else self.plots.names.to_frame("plot")
        return pd.concat([own.loc[figures.index], figures], axis=1)

    def efficacy(self, visit: Visit) -> pd.DataFrame | None:
        if self.treatments is None or not self.control:
            return None
        return efficacy_table(visit.figures, self.treatments, self.control, visit.measures)

    def write(self, folder: Path) -> None:
        write_csv(table := self.table(), folder / "plots.csv")
        shapes = reprojected(self.plots.shapes, self.plots.file_crs)[table.index].to_numpy()
        features = gpd.GeoDataFrame(table.reset_index(drop=True), geometry=shapes, crs=self.plots.file_crs)
        features.to_file(
            folder / "plots.gpkg", layer="plots", FID="plot_and_flight", VERSION="1.2"
        )  # Not a plot's `fid`.
        if tables := [visit.labelled(own) for visit in self.visits if (own := self.efficacy(visit)) is not None]:
            write_csv(pd.concat(tables).round(6), folder / "efficacy.csv")


def measure_trial(
    source: Path,
    plots: Plots,
    map_of: MapOf,
    green_from: float | None,
    treatment: str | None,
    control: str | None,
    overrule: bool,
) -> Trial:
    """Measure the plots in each flight of a source, and in its newest map if it has one."""
    treatments = plots.treatments(treatment) if treatment else None
    control = _control_among(treatments, control) if treatments is not None and control else None
    (flights, warnings), visits = survey_folder(source), []
    maps = {flight: map_of(flight) for flight in flights}
    warnings += [doubt for flight, one in maps.items() if one for doubt in ready_to_measure(one, flight, overrule)]
    for flight, weed_map in maps.items():
        figures = (vegetation := vegetation_cover(flight, plots.shapes, green_from)).table
        if weed_map:
            mapped = mapped_cover(weed_map, plots.shapes)
            figures = figures.assign(**mapped.assign(seen=mapped["seen"].clip(upper=figures["seen"])))
            figures.loc[figures["seen"] == 0, figures.columns[1:]] = None
        is_one_of_many = flight != source and flight.is_relative_to(source)
        name = flight.relative_to(source).as_posix() if is_one_of_many else flight.name
        date = flight_date(flight, source if len(flights) > 1 else None)
        visits.append(Visit(flight, name, date, vegetation, weed_map, figures))
    if not any(visit.figures["seen"].any() for visit in visits):
        raise DataError(f"No plot of {plots.path} lies on {s3.display_name(source)}. Check the file and its CRS.")
    visits.sort(key=lambda visit: visit.date or datetime.date.max)
    if treatments is not None and treatments.isna().any():
        warnings.append(f"There is no treatment for {listed(plots.names[treatments.isna()])}.")
    return Trial(plots, visits, treatments, control, [*warnings, *_gaps(plots, visits)])


def _control_among(treatments: pd.Series, control: str) -> str:
    names = {name.casefold(): name for name in treatments.dropna()}
    if (key := control.strip().casefold()) not in names:
        raise DataError(f"control: no plot has the treatment '{control}', only {', '.join([*names.values()][:20])}.")
    return names[key]


def _gaps(plots: Plots, visits: list[Visit]) -> list[str]:
    """Say which figures are missing, or rest on little."""
    gaps = []
    for visit in visits:
        if (unseen := (seen := visit.figures["seen"]) == 0).any():
            gaps.append(f"{visit.name} does not show {listed(plots.names[unseen])}. Their figures are empty.")
        if (scraps := ~unseen & (seen < LEAST_SEEN)).any():
            gaps.append(f"{visit.name} shows under half of {listed(plots.names[scraps])}, too little for a replicate.")
        if not visit.date:
            mend = f"Write it in {visit.path.with_suffix('.yml').name}, as in `date: 2026-05-31`."
            gaps.append(f"{visit.name} does not say when it was flown. {mend}")
    unmapped = [visit.name for visit in visits if not visit.weed_map]
    if 0 < len(unmapped) < len(visits):
        gaps.append(f"There is no weed map of {', '.join(unmapped)}, and so only vegetation cover.")
    shared = [str(date) for date, count in Counter(visit.date for visit in visits).items() if date and count > 1]
    return gaps + [f"Several flights have the date {', '.join(shared)}. Is it that of their export?"] * bool(shared)
