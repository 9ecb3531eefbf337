import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from weedsight.app import champions, places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.errors import ModelError

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

log = logging.getLogger(__name__)


def choose_models(parameters: Parameters) -> dict[str, str]:
    """`model`, where a bare name means its challenger, and the champion of that name."""
    reference = parameters.model or registry.default_name(places.is_synthetic(parameters))
    challenger = registry.registered(reference + "@challenger" * (not set(reference) & set("/@")), parameters.output)
    champion = registry.fetch(challenger.name.partition("/")[0], parameters.output)
    if champion.name == challenger.name:
        raise ModelError(f"{champion.name} is the champion already. Train a new version, or name another as model=.")
    return {"champion": champion.name, "challenger": challenger.name}


def ingest(rivals: dict[str, str], parameters: Parameters) -> "Manifest":
    from weedsight.data.sampling.fair_images import fair_images
    from weedsight.data.sources import ingest as sources

    models = [registry.fetch(name, parameters.output) for name in rivals.values()]
    card, source = models[-1].card, parameters.test or places.photos(parameters)
    options: dict[str, Any] = {"known": card.classes, "whole_images": card.task == "classify", "tile": card.tile}
    images = sources.ingest(source, parameters.cache, pixel_size=parameters.pixel_size, **options)
    return fair_images(models, images.outlined() if card.task == "segment" else images)


def compare(rivals: dict[str, str], images: "Manifest", parameters: Parameters) -> dict[str, Any]:
    from weedsight.checks.verdict import verdict_on
    from weedsight.tasks.comparison import compare_models

    champion, challenger = (registry.fetch(name, parameters.output) for name in rivals.values())
    result = compare_models(champion, challenger, images, parameters.cache)
    objections = result.objections(parameters.margin)
    fitness = verdict_on(challenger)
    objections += [f"it is {fitness}"] * (fitness.grade == "unfit")
    verdict = {"promoted": not objections, "objections": objections, "margin": parameters.margin}
    data = {"source": images.about.source, "data_fingerprint": images.fingerprint(), "resampled": result.units}
    more = {"synthetic": images.about.synthetic, "warnings": [*images.about.warnings, *result.warnings]}
    return rivals | verdict | data | more | {"test": asdict(result)["networks"]}


def decide(verdict: dict[str, Any], images: "Manifest") -> tuple[str, dict[str, Any]]:
    """Put the verdict on the challenger's version, and move the alias if it won."""
    from weedsight.reports import data, promotion
    from weedsight.reports.page import render

    name, _, version = verdict["challenger"].partition("/")
    if verdict["promoted"]:
        champions.set_champion(name, version, over=verdict["champion"].partition("/")[2])
    tags = {key: verdict[key] for key in ("champion", "margin", "source", "data_fingerprint", "resampled")}
    tags |= {"verdict": promotion.headline(verdict), "promoted": verdict["promoted"], "run": tracking.run_id()}
    registry.retag(verdict["challenger"], "promotion", tracking.flat(tags | verdict["test"]))
    sections = [promotion.verdict_section(verdict), data.left_out(images)]
    page = render(
        f"{verdict['challenger']} against {verdict['champion']}", sections, verdict["synthetic"], verdict["warnings"]
    )
    tracking.log_scores({"test": verdict["test"]})
    tracking.log_report(page, "promote")
    log.info("\n".join([*verdict["warnings"], promotion.headline(verdict)]))
    return page, verdict
