"""`promote` makes a challenger the champion if it is no worse, and `rollback` undoes that."""

import datetime
import logging
from dataclasses import asdict
from typing import Any

from kedro.pipeline import Node, Pipeline

from weedsight.app import tracking
from weedsight.app.champions import ChampionChange
from weedsight.app.registry import ModelChoice
from weedsight.checks.verdict import verdict_on
from weedsight.data.sampling.fair_images import fair_images
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.errors import ModelError
from weedsight.pipelines import using
from weedsight.pipelines.using import LABELLED, Models
from weedsight.pipelines.wiring import REPORT, namespaced
from weedsight.reports import data, promotion
from weedsight.reports.page import Section, render
from weedsight.tasks.comparison import compare_models

log = logging.getLogger(__name__)


def choose_models(choice: ModelChoice, source: Source, test: Source | None) -> Models:
    challenger, champion = choice.with_champion((test or source).is_synthetic, "challenger")
    if champion.name == challenger.name:
        raise ModelError(f"{champion.name} is the champion already. Train a new version, or name another as model=.")
    return {"champion": champion, "challenger": challenger}


def keep_fair_images(rivals: Models, images: Manifest) -> Manifest:
    return fair_images(list(rivals.values()), images)


def compare(rivals: Models, images: Manifest, margin: float) -> dict[str, Any]:
    result, own = compare_models(rivals["champion"], rivals["challenger"], images), verdict_on(rivals["challenger"])
    objections = result.objections(margin) + [f"it is {own}"] * (own.grade == "unfit")
    verdict = {"promoted": not objections, "objections": objections, "margin": margin}
    data = {"source": images.about.source, "data_fingerprint": images.fingerprint(), "resampled": result.units}
    more = {"synthetic": images.about.synthetic, "warnings": [*images.about.warnings, *result.warnings]}
    return (
        {role: one.name for role, one in rivals.items()} | verdict | data | more | {"test": asdict(result)["networks"]}
    )


def move_champion(verdict: dict[str, Any], images: Manifest) -> tuple[ChampionChange, str, dict[str, Any]]:
    """Put the verdict on the challenger's version, and move the alias if it won."""
    champion, challenger = verdict["champion"], verdict["challenger"]
    tags = {key: verdict[key] for key in ("champion", "margin", "source", "data_fingerprint", "resampled", "promoted")}
    tags = tracking.flat(tags | {"verdict": promotion.headline(verdict), "run": tracking.run_id()} | verdict["test"])
    change = ChampionChange("promotion", champion, challenger if verdict["promoted"] else champion, challenger, tags)
    sections = [promotion.verdict_section(verdict), data.left_out(images)]
    tracking.log_scores({"test": verdict["test"]})
    log.info("\n".join([*verdict["warnings"], promotion.headline(verdict)]))
    return (
        change,
        render(f"{challenger} against {champion}", sections, verdict["synthetic"], verdict["warnings"]),
        verdict,
    )


def create_pipeline() -> Pipeline:
    nodes = [
        Node(choose_models, ["chosen_model", "source_images", "test_images"], "rivals", name="choose_models"),
        Node(using.read_images, ["rivals", *LABELLED], "images", name="read_images"),
        Node(keep_fair_images, ["rivals", "images"], "clean_images", name="keep_fair_images"),
        Node(compare, ["rivals", "clean_images", "params:margin"], "verdict", name="compare"),
        Node(move_champion, ["verdict", "clean_images"], ["champion", *REPORT], name="move_champion"),
    ]
    return namespaced("promote", nodes)


def move_champion_back(choice: ModelChoice) -> tuple[ChampionChange, str, dict[str, Any]]:
    model, champion = choice.with_champion(False, "champion")
    if champion.name != model.name:
        raise ModelError(f"{model.name} is not the champion, so it cannot be rolled back. {champion.name} is.")
    if not (earlier := choice.champions(model)[:-1]):
        raise ModelError(f"There was no champion before {model.name}.")
    tags = {"to": earlier[-1], "date": datetime.date.today(), "run": tracking.run_id()}
    log.info(text := f"{earlier[-1]} is the champion again, in place of {model.name}.")
    page = render(f"Rollback of {model.name}", [Section("Champion", [text])], model.card.synthetic)
    change = ChampionChange("rollback", model.name, earlier[-1], model.name, tags)
    return change, page, {"champion": earlier[-1], "former": model.name}


def create_rollback() -> Pipeline:
    node = Node(move_champion_back, "chosen_model", ["champion", *REPORT], name="move_champion_back")
    return namespaced("rollback", [node])
