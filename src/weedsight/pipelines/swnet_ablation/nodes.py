import json
import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from weedsight.errors import DataError
from weedsight.models.card import SavedModel
from weedsight.parameters import Parameters
from weedsight.pipelines import tracking
from weedsight.pipelines.swnet import nodes as swnet

if TYPE_CHECKING:
    from weedsight.sources.manifest import Manifest
    from weedsight.training.segmenter import Job

log = logging.getLogger(__name__)


def train_arms(split: "Manifest", _data_report: str, parameters: Parameters) -> dict[str, Any]:
    """Train and score every arm that a table names. Arms that come to the same recipe are trained once."""
    from weedsight.training.planning import chosen_bands

    tracking.log_parameters(parameters.model_dump(include={"source", "test", "minutes", "seed", "swnet"}))
    arms, jobs, results = {}, [], {}
    for name in dict.fromkeys(arm for table in parameters.swnet_ablation.tables.values() for arm in table):
        recipe = parameters.arm(name)
        try:
            recipe = recipe.model_copy(update={"bands": chosen_bands(split.about.bands, recipe.bands)})
        except DataError as error:
            arms[name] = {"skipped": str(error)}
            continue
        job = swnet.training_job(split, recipe, parameters)
        if job.workspace not in results:
            log.info("Arm %s", name)
            results[job.workspace] = _train_and_score(name, job)
            jobs.append(job)
        arms[name] = results[job.workspace]
    for job in jobs:
        job.forget()
    return arms


def _train_and_score(name: str, job: "Job") -> dict[str, Any]:
    from weedsight.training import segmenter

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # That an arm finds no weeds is a result of the comparison, not a fault.
        segmenter.train(
            job, folder, lambda scores, step: tracking.log_scores({name: scores}, step), must_find_weeds=False
        )
        steps = json.loads(SavedModel.open(folder).history("best").read_bytes())["step"]
        result = swnet.evaluate(job.manifest, folder)["best"]
    return {"steps": steps, "scores": result["scores"], "worst": result["worst"][:1]}


def report(split: "Manifest", arms: dict[str, Any], parameters: Parameters) -> tuple[str, dict[str, Any]]:
    from weedsight.reports.page import render
    from weedsight.reports.segmentation import ablation_sections

    sections = ablation_sections(parameters.swnet_ablation.tables, arms)
    page = render(f"SWNet's tables on {split.about.source}", sections, split.about.synthetic, split.about.warnings)
    scores = {name: arm["scores"] | {"steps": arm["steps"]} for name, arm in arms.items() if "scores" in arm}
    tracking.log_scores({"test": scores})
    tracking.log_report(page, "swnet_ablation")
    return page, {"synthetic": split.about.synthetic, "test": scores}
