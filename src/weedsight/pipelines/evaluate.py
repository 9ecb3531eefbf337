"""`evaluate` scores a saved model on labelled data."""

import logging
from dataclasses import asdict, replace
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.card import Quality
from weedsight.core.classes import require_roles, with_new_classes
from weedsight.data.sources.manifest import Manifest
from weedsight.pipelines.using import choose_model, read_images
from weedsight.pipelines.wiring import LABELLED, REPORT, SCORES, Graph, Models, Reported, Scored, params
from weedsight.reports.data import left_out
from weedsight.reports.fitness import evaluation_decision
from weedsight.reports.page import Decision, Section, render
from weedsight.reports.scores import headline, network_sections
from weedsight.tasks.evaluation import held_out
from weedsight.tasks.loading import ready_for, task_of

FLATTERED = "Some of the images are model-labelled, or were learned from, so they cannot show that it is fit."
PARTIAL = "Only some of their plants are labelled, so they cannot show that it is fit."
log = logging.getLogger(__name__)


def score(images: Manifest, models: Models, quality: Quality | None) -> Scored:
    model, kind = models["model"], task_of(models["model"].card.task)
    if kind.finds_plants:  # A model of 0.3.0 may lack roles, which the source can give.
        classes = with_new_classes(model.card.classes, images.about.classes)[: len(model.card.classes)]
        require_roles(classes, images.about.source)
        model = replace(model, card=model.card.model_copy(update={"classes": classes}))
    # With no quality given, the report leads with the network that maps, and `test` in the metrics is the best one's.
    lead, quality, fair = model.quality(quality, prefer_fast=True), model.quality(quality), held_out(images, model.card)
    results = {}
    for network in dict.fromkeys([lead, quality]):
        task, own, doubts = ready_for(model, network, kind.scorable(fair, model.card), overrule=True)
        results[network] = task.score(own)
    warnings = [*fair.about.warnings, *(f"The source is unlike the training images: {doubt}." for doubt in doubts)]
    tracking.log_parameters({"quality": quality})
    tracking.log_scores({"test": results[quality].scores})
    log.info("\n".join([*warnings, f"{headline(results[lead].scores, model)}."]))
    flattered = fair.by_model.any() or fair.table["digest"].isin(model.card.learned_from).any()
    judged, caveat = results[lead].scores, FLATTERED if flattered else None
    if fair.about.partly_labelled:  # Its false weeds come from all the ground, so only the weeds found are fair.
        judged, caveat = {key: judged.get(key) for key in ("weeds_found", "weed_plants")}, PARTIAL
    decision = evaluation_decision(model, lead, judged, caveat)
    scores = {"model": model.name, "quality": quality, "warnings": warnings, "decision": asdict(decision)}
    scores |= {"test": results[quality].scores} | {
        key: {"test": one.scores} for key, one in results.items() if key != quality
    }
    return scores, network_sections("Scores", results, model)


def write_report(images: Manifest, scores: dict[str, Any], sections: list[Section]) -> Reported:
    title, synthetic = f"{scores['model']} on {images.about.source}", images.about.synthetic
    page = render(title, [Decision(**scores["decision"])], [*sections, left_out(images)], synthetic, scores["warnings"])
    return page, scores | {"synthetic": synthetic}


def create_pipeline() -> Pipeline:
    graph = Graph("evaluate").add(choose_model, "model_in_use", choice="chosen_model", **LABELLED)
    graph.add(read_images, "images", models="model_in_use", **LABELLED, **params("pixel_size"))
    graph.add(score, SCORES, images="images", models="model_in_use", **params("quality"))
    return graph.add(write_report, REPORT, images="images", scores="scores", sections="score_sections").pipeline()
