"""`scout` maps each flight of a source without labels, by a network that the flight itself teaches."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.app.places import source_key
from weedsight.app.registry import NewVersion
from weedsight.core.card import SavedModel
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.errors import ParameterError
from weedsight.mapping.notes import if_there
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipelines.jobs import RunSettings, new_job
from weedsight.pipelines.map import empty_maps, write_report
from weedsight.pipelines.wiring import REPORT, Graph, Models, Notes, Reported, params
from weedsight.reports.misfits import showing_misfits
from weedsight.reports.page import Section
from weedsight.scouting.recipe import Crop, ScoutRecipe

if TYPE_CHECKING:
    from weedsight.scouting.field import Field

SAMPLE, BASE = "tiles.parquet", "base"
log = logging.getLogger(__name__)


def _key(flight: Path) -> str:
    return source_key(s3.display_name(flight))


def _fields(
    source: Source, survey: Path, notes: Notes, boundary: Path | None, marks: Path | None = None
) -> Iterator[Field]:
    """Yield each field of a source, with the boundary and marks that are given, or else with those of its notes.

    Every stage has a folder for it, named as its survey's is.
    """
    from weedsight.data.sources.flights import fields_in
    from weedsight.scouting.field import Field

    for flight in fields_in(source.path):
        drawn, marked = if_there(notes(flight).boundary), if_there(notes(flight).marks)
        yield Field(flight, survey / _key(flight), boundary or drawn, marks or marked)


def survey_field(
    source: Source,
    notes: Notes,
    crop: Crop,
    boundary: Path | None,
    output: Workspace,
    row_spacing: float | None = None,
    least_weed: float = 0,
) -> Path:
    """Tell plants from soil in each field, and find its rows. All are surveyed before any is learned."""
    from weedsight.scouting.colour_model import colour_model
    from weedsight.scouting.row_search import find_rows

    with output.staging() as folder:
        for field in _fields(source, folder, notes, boundary):
            field.folder.mkdir()
            card = colour_model(field.source, field.boundary, least_weed, field.folder).card
            if crop == "rows":
                (rows := find_rows(field.source, card, field.boundary, row_spacing, output.cache)).write(
                    field.rows_file
                )
                log.info("%s has %d rows, %.2f m apart.", field.name, len(rows.lines), rows.spacing)
    return folder


def label_sample(
    source: Source,
    survey: Path,
    notes: Notes,
    base: SavedModel | None,
    recipe: ScoutRecipe,
    marks: Path | None,
    boundary: Path | None,
    seed: int,
    output: Workspace,
) -> Path:
    """Label a sample of each field by its rows, its marks and the base."""
    from weedsight.scouting.sample import labelled_sample, require_marks_on

    fields = list(_fields(source, survey, notes, boundary, marks))
    if marks:
        require_marks_on(fields, marks)
    with output.staging() as folder:
        for field in fields:
            (own := folder / field.folder.name).mkdir()
            sample = labelled_sample(field, base, recipe.tiles, seed, output.cache, own / BASE)
            sample.write(own / SAMPLE)
            tracking.log_input(field.name, sample.fingerprint(), "training without labels")
    return folder


def train(samples: Path, recipe: ScoutRecipe, **run: Unpack[RunSettings]) -> Path:
    from weedsight.scouting.teaching import teach

    with run["output"].staging() as folder, tracking.watching_the_machine("best"):
        for own in sorted(samples.iterdir()):
            base = SavedModel.open(own / BASE) if (own / BASE).exists() else None
            job = new_job(Manifest.read(own / SAMPLE, run["output"].cache), recipe, base, run)
            (folder / own.name).mkdir()
            teach(job, folder / own.name, tracking.logger_of(own.name))
    return folder


def register(networks: Path) -> dict[str, NewVersion]:
    """Name and tag each field's model. The catalog adds it to the registry."""
    versions = {}
    for folder in sorted(networks.iterdir()):
        card = (model := SavedModel.open(folder)).card
        versions[folder.name] = NewVersion(
            model, "scout", {"source": card.sources[0], "labels": ", ".join(card.taught_by)}
        )
    return versions


def map_field(
    source: Source,
    survey: Path,
    notes: Notes,
    marks: Path | None,
    output: Workspace,
    models: Models | None = None,
    samples: Path | None = None,
    **options: Any,
) -> Path:
    """Map each field with its own model, or else by colour alone. The `options` are those of `Mapper`."""
    from weedsight.mapping.mapper import Mapper
    from weedsight.scouting.finishing import finish

    fields = list(_fields(source, survey, notes, options["boundary"], marks))
    options |= {"run": tracking.run_id(), "cleanups": output.cleanups}
    with output.staging() as folder, showing_misfits(output.misfits):
        maps = empty_maps(source, folder)
        for field in fields:
            model = models[field.folder.name] if models else field.colour_model
            if "rows" in model.card.taught_by and not field.rows:
                raise ParameterError(f"The newest survey of {field.name} has no rows. Run `scout` from its start.")
            options |= {"prior": field.prior, "boundary": field.boundary}
            mapper = Mapper(model, "best", output.work / "maps", output.cache, **options)
            record = mapper.map(field.source, maps[field.source])
            tracking.log_input(record.source, record.source_fingerprint, "mapping")
            caveats = (
                Manifest.read(samples / field.folder.name / SAMPLE, output.cache).about.warnings if samples else []
            )
            finish(maps[field.source], field.rows, caveats)
    return folder


def report_scouting(maps: list[WeedMap], source: Source, samples: Path | None = None) -> Reported:
    from weedsight.reports.scouting import scouting_sections

    def sections(weed_map: WeedMap) -> list[Section]:
        flight, facts = s3.local_path(weed_map.record().source, source.cache), []
        if samples:
            sample = Manifest.read(samples / _key(flight) / SAMPLE, source.cache)
            facts = [("Sample", " ".join([f"{len(sample)} model-labelled tiles.", *sample.about.notes]))]
        return scouting_sections(weed_map, flight, facts)

    return write_report(maps, source, sections)


def create_pipeline(fallow: bool = False) -> Pipeline:
    """On `fallow`, colour alone makes the map, and nothing is trained."""
    scouting, mapping = Graph("scout"), Graph("map")
    settings = params("crop", "boundary", "output", "least_weed" if fallow else "row_spacing")
    scouting.add(survey_field, "survey", source="source_flight", notes="field_notes", **settings)
    learned = {} if fallow else {"models": "scout.model_version", "samples": "scout.own_labels"}
    if not fallow:
        inputs = {"source": "source_flight", "survey": "survey", "base": "base_model", "recipe": "params:scout"}
        scouting.add(
            label_sample, "own_labels", notes="field_notes", **inputs, **params("marks", "boundary", "seed", "output")
        )
        scouting.add(
            train, "networks", samples="own_labels", recipe="params:scout", **params("minutes", "seed", "output")
        )
        scouting.add(register, "model_version", networks="networks")
    options = params("marks", "output", "overrule", "cluster", "boundary")
    mapping.add(
        map_field, "weed_map", source="source_flight", survey="scout.survey", notes="field_notes", **learned, **options
    )
    learned.pop("models", None)
    mapping.add(report_scouting, REPORT, "write_report", maps="weed_map", source="source_flight", **learned)
    return scouting.pipeline() + mapping.pipeline()
