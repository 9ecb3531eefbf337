"""`plots` measures a trial's plots in each flight of a source."""

import json
import logging
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.workspace import Workspace
from weedsight.data.sources.source import Source
from weedsight.errors import ParameterError
from weedsight.pipelines.wiring import REPORT, Graph, NewestMap, params
from weedsight.reports.page import render

log = logging.getLogger(__name__)


def measure_plots(
    source: Source, map_of: NewestMap, plots: Path | None, plot_margin: float, output: Workspace, **options: Any
) -> tuple[Path, str, dict[str, Any]]:
    """Write the trial's tables. The `options` are those of `measure_trial`."""
    from weedsight.reports.trials import trial_page
    from weedsight.trials.plots import Plots
    from weedsight.trials.trial import measure_trial

    if not plots:
        raise ParameterError("Give the plots as a file of polygons, as in plots=plots.geojson.")
    trial, flights = measure_trial(source.path, Plots.read(plots, plot_margin), map_of, **options), {}
    with output.staging() as folder:
        trial.write(folder)
    for visit in trial.visits:
        means = json.loads(visit.figures.mean().to_json())
        facts = {"date": visit.date and str(visit.date), "green_from": visit.vegetation.threshold}
        flights[visit.name] = means | facts | {"model": visit.weed_map and visit.weed_map.record().model}
    tracking.log_scores({"plots": flights})
    page = trial_page(trial, source.is_synthetic)
    log.info("\n".join([*trial.warnings, page.decisions[0].verdict]))
    return folder, render(*page), {"plots": len(trial.plots.names), "flights": flights, "warnings": trial.warnings}


def create_pipeline() -> Pipeline:
    settings = params("plots", "plot_margin", "green_from", "treatment", "control", "overrule", "output")
    inputs = {"source": "source_flight", "map_of": "newest_maps", **settings}
    return Graph("plots").add(measure_plots, ["tables", *REPORT], **inputs).pipeline()
