"""This module reports on a trained model: how its training went."""

from weedsight.core.card import SavedModel
from weedsight.reports import pictures
from weedsight.reports.page import Section
from weedsight.reports.scores import explained, score_title

CURVES = ("weed_iou", "miou", "accuracy", "cross_entropy", "map")


def training_section(model: SavedModel) -> Section:
    card = model.card
    runs = {quality: model.progress(quality) for quality in card.networks}
    names = list(card.networks["best"].validation)
    rows = [
        [quality, run["step"], f"{run['seconds'] / 60:.1f}", *map(card.networks[quality].validation.get, names)]
        for quality, run in runs.items()
    ]
    steps = {quality: [at["step"] for at in run["history"]] for quality, run in runs.items()}
    charts = []
    for key in (key for key in ("loss", *CURVES) if key in runs["best"]["history"][0]):
        label = "Training loss" if key == "loss" else f"Validation: {score_title(key)}"
        lines = {str(quality): (steps[quality], [at[key] for at in run["history"]]) for quality, run in runs.items()}
        charts.append((pictures.chart(lines, "Step", label), label))
    text = ["Validation alone chose the checkpoint and the threshold.", explained(names)]
    if "fast" in card.networks:
        text.append(f"Mapping takes the {model.quality(None, prefer_fast=True)} network by default.")
    if card.second_stage:
        text.append("The classifier is its second stage.")
    header = ["Network", "Steps", "Minutes", *(f"{score_title(name)} (validation)" for name in names)]
    return Section(f"Training of {model.name}", text, header, rows, charts, folded=True)
