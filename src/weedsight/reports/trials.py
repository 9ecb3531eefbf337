"""This module reports on a trial: its plots as a map, their curves over time, and each treatment's efficacy."""

import numpy as np
import pandas as pd
import shapely

from weedsight.data.imagery.display import as_rgb
from weedsight.data.imagery.frames import Frame
from weedsight.data.labels.projections import WGS84
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field
from weedsight.reports import pictures
from weedsight.reports.page import Decision, Page, Section, counted
from weedsight.trials.efficacy import CONFIDENCE
from weedsight.trials.green import green_index
from weedsight.trials.trial import Trial, Visit

TITLES = {"vegetation_cover": "Vegetation cover", "crop_cover": "Crop cover", "weed_cover": "Weed cover"}
MOST_NAMED, MOST_CURVES, CLOSE_UP_METRES = 120, 300, 4


def trial_page(trial: Trial, synthetic: bool) -> Page:
    sections = [*_efficacy(trial), *_curves(trial), _maps(trial), _flights(trial), _close_ups(trial)]
    return Page(f"Plots of {trial.plots.path.name}", [_decision(trial)], sections, synthetic, trial.warnings)


def _when(visit: Visit) -> str:
    return str(visit.date or visit.name)


def _share(value: float) -> str | None:
    return None if np.isnan(value) else f"{value:.1%}"


def _decision(trial: Trial) -> Decision:
    shown = [visit for visit in trial.visits if visit.figures["seen"].any()]
    last, measured = shown[-1], f"{counted(len(trial.plots.names), 'plot')} in {counted(len(trial.visits), 'flight')}"
    ends = [visit for visit in shown if last.measure in visit.figures]
    means = [f"{visit.figures[last.measure].mean():.1%} on {_when(visit)}" for visit in ends[:: len(ends) - 1 or 1]]
    verdict = f"{measured}. The mean {TITLES[last.measure].lower()} is {', and '.join(means)}."
    if (table := trial.efficacy(last)) is not None:
        own = table[(table["measure"] == last.measure) & (table["treatment"] != trial.control)]
        working = (own["efficacy_low"] > 0).sum()
        verdict += f" Of {counted(len(own), 'treatment')}, {working} clearly cut it below the control's."
    rests_on = ["Vegetation is told from soil by colour alone: it takes in crop and weeds, and no straw."]
    rests_on += ["Crop and weeds are those of each flight's newest map, which no label here has checked."] * bool(
        last.weed_map
    )
    step = "Look at the close-ups, to see that what is tinted is plants. `plots.csv` has every figure."
    step += " For crop and weeds apart, run `scout` or `map` on the flights, and then this again." * (not last.weed_map)
    return Decision(verdict, rests_on, step, "caution" if trial.warnings else "plain")


def _efficacy(trial: Trial) -> list[Section]:
    rows = []
    for visit in trial.visits:
        if (table := trial.efficacy(visit)) is None:
            return []
        for measure, name, count, mean, *found in table[table["measure"] == visit.measure].itertuples(index=False):
            share, low, high = map(_share, found)
            interval = f"{low} to {high}" if low else "no interval: it may be chance"
            against = "The control" if name == trial.control else share and f"{share} ({interval})"
            rows.append((_when(visit), name, count, TITLES[measure], _share(mean), against))
    text = (
        f"Efficacy is the share by which a treatment's mean cover is below that of {trial.control}. The range is a "
        f"{CONFIDENCE:.0%} interval from the replicates. There is none with one replicate, or where the control's "
        "cover is not clearly above 0. By vegetation cover, it holds only where the plots have no crop."
    )
    return [Section("Efficacy", [text], ["Flight", "Treatment", "Replicates", "Measure", "Mean", "Efficacy"], rows)]


def _curves(trial: Trial) -> list[Section]:
    charts, groups = [], pd.Series("Mean", trial.plots.names.index) if trial.treatments is None else trial.treatments
    for measure, title in TITLES.items():
        if (
            len(
                visits := [
                    one for one in trial.visits if one.date and one.figures.get(measure, pd.Series()).notna().any()
                ]
            )
            > 1
        ):
            dates, values = (
                [one.date for one in visits],
                pd.concat([one.figures[measure] for one in visits], axis=1) * 100,
            )
            means = {str(name): (dates, row) for name, row in values.groupby(groups, sort=False).mean().iterrows()}
            each = [(dates, row) for row in values.to_numpy()[:: len(values) // MOST_CURVES + 1]]
            charts.append((pictures.curves(means, each, f"{title} (%)"), f"{title}. Each grey line is a plot."))
    return [Section("Over time", pictures=charts)] * bool(charts)


def _maps(trial: Trial) -> Section:
    shapes, drawn = trial.plots.shapes.to_numpy(), []
    outer = np.where(shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON, shapes, shapely.convex_hull(shapes))
    rings = [shapely.get_coordinates(shape.exterior) - trial.plots.shapes.total_bounds[:2] for shape in outer]
    names = trial.plots.names.tolist() * (len(rings) <= MOST_NAMED)
    for visit in trial.visits:
        most = pd.concat(one.figures[visit.measure] for one in trial.visits if visit.measure in one.figures).max()
        title, values = f"{TITLES[visit.measure]} (%)", visit.figures[visit.measure].to_numpy(float) * 100
        drawn.append((pictures.areas(rings, values, names, title, np.fmax(most * 100, 1)), _when(visit)))
    return Section("The trial", ["A grey plot was not seen."], pictures=drawn)


def _flights(trial: Trial) -> Section:
    rows = [
        (
            visit.name,
            visit.date,
            _share(visit.figures["seen"].mean()),
            _share(visit.figures["vegetation_cover"].mean()),
            visit.vegetation.threshold and f"{visit.vegetation.formula} > {visit.vegetation.threshold:g}",
            visit.weed_map and visit.weed_map.record().model,
        )
        for visit in trial.visits
    ]
    text = "Cover is a share of the part of a plot that was seen."
    return Section("Flights", [text], ["Flight", "Date", "Seen", "Vegetation", "A plant has", "Mapped by"], rows)


def _close_ups(trial: Trial) -> Section:
    """Show the plot that was seen most in each flight, as flown and with its vegetation tinted."""
    plot, shown = np.sum([visit.figures["seen"] for visit in trial.visits], 0).argmax(), []
    middle = trial.plots.shapes[[plot]].centroid.to_crs(WGS84).iloc[0]
    for visit in trial.visits:
        with open_field(visit.path, describe(visit.path)) as field:
            if read := Frame.around(middle.x, middle.y, CLOSE_UP_METRES, 400).read(field):
                index = green_index(dict(zip(field.bands, np.moveaxis(read[0], 2, 0), strict=True)))
                bare, green = as_rgb(read[0], field.bands), (index > (visit.vegetation.threshold or 0)) & read[1]
                tinted = np.where(green[..., None], bare // 2 + np.array([110, 0, 110], np.uint8), bare)
                shown.append((pictures.encoded(np.hstack([bare, tinted])), _when(visit)))
    text = f"These are {CLOSE_UP_METRES} m of plot {trial.plots.names[plot]}. Vegetation is purple."
    return Section("Close-ups", [f"{text} `green_from` moves its threshold."], pictures=shown)
