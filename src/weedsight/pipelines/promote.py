"""`promote` makes a challenger the champion if it is no worse, and `rollback` undoes that."""

import datetime
import logging
from dataclasses import asdict
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.app.champions import ChampionChange
from weedsight.app.registry import ModelChoice
from weedsight.checks.verdict import verdict_on
from weedsight.data.sampling.fair_images import fair_images
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.errors import ModelError
from weedsight.pipelines import using
from weedsight.pipelines.wiring import LABELLED, REPORT, Graph, Models, params
from weedsight.reports import data, promotion
from weedsight.reports.page import Decision, render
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
    result = compare_models(rivals["champion"], rivals["challenger"], images)
    fit = verdict_on(rivals["challenger"])
    objections = result.objections(margin) + [f"it is {fit}"] * (fit.grade == "unfit")
    verdict: dict[str, Any] = {role: model.name for role, model in rivals.items()}
    verdict |= {"promoted": not objections, "objections": objections, "margin": margin}
    verdict |= {"source": images.about.source, "data_fingerprint": images.fingerprint(), "resampled": result.units}
    verdict |= {"synthetic": images.about.synthetic, "warnings": [*images.about.warnings, *result.warnings]}
    return verdict | {"test": asdict(result)["networks"]}


def move_champion(verdict: dict[str, Any], images: Manifest) -> tuple[ChampionChange, str, dict[str, Any]]:
    """Put the verdict on the challenger's version, and move the alias if it won."""
    champion, challenger = verdict["champion"], verdict["challenger"]
    tags = {key: verdict[key] for key in ("champion", "margin", "source", "data_fingerprint", "resampled", "promoted")}
    tags = tracking.flat(tags | {"verdict": promotion.headline(verdict), "run": tracking.run_id()} | verdict["test"])
    change = ChampionChange("promotion", champion, challenger if verdict["promoted"] else champion, challenger, tags)
    sections = [promotion.scores_section(verdict), data.left_out(images)]
    tracking.log_scores({"test": verdict["test"]})
    log.info("\n".join([*verdict["warnings"], promotion.headline(verdict)]))
    page = render(
        f"{challenger} against {champion}",
        [promotion.decision(verdict)],
        sections,
        verdict["synthetic"],
        verdict["warnings"],
    )
    return change, page, verdict


def create_pipeline() -> Pipeline:
    graph = Graph("promote").add(choose_models, "rivals", choice="chosen_model", **LABELLED)
    graph.add(using.read_images, "images", models="rivals", **LABELLED, **params("pixel_size"))
    graph.add(keep_fair_images, "clean_images", rivals="rivals", images="images")
    graph.add(compare, "verdict", rivals="rivals", images="clean_images", **params("margin"))
    return graph.add(move_champion, ["champion", *REPORT], verdict="verdict", images="clean_images").pipeline()


def move_champion_back(choice: ModelChoice) -> tuple[ChampionChange, str, dict[str, Any]]:
    model, champion = choice.with_champion(False, "champion")
    if champion.name != model.name:
        raise ModelError(f"{model.name} is not the champion, so it cannot be rolled back. {champion.name} is.")
    if not (earlier := choice.champions(model)[:-1]):
        raise ModelError(f"There was no champion before {model.name}.")
    tags = {"to": earlier[-1], "date": datetime.date.today(), "run": tracking.run_id()}
    log.info(text := f"{earlier[-1]} is the champion again, in place of {model.name}.")
    rests_on = [f"It was the champion before {model.name}. No scores were compared, and no version was deleted."]
    step = f"Map again each field that {model.name} mapped: its maps and prescriptions have not changed."
    page = render(f"Rollback of {model.name}", [Decision(text, rests_on, step)], [], model.card.synthetic)
    change = ChampionChange("rollback", model.name, earlier[-1], model.name, tags)
    return change, page, {"champion": earlier[-1], "former": model.name}


def create_rollback() -> Pipeline:
    return Graph("rollback").add(move_champion_back, ["champion", *REPORT], choice="chosen_model").pipeline()
