"""This module reports on how a challenger fared against the champion."""

from weedsight.metrics.paired import CONFIDENCE, RESAMPLES
from weedsight.reports.page import Decision, Scores, Section
from weedsight.reports.scores import explained, score_title


def headline(verdict: Scores) -> str:
    champion, challenger = verdict["champion"], verdict["challenger"]
    if verdict["promoted"]:
        return f"{challenger} is the new champion: it is no worse than {champion}."
    return f"{champion} stays the champion. As for {challenger}, {'; '.join(verdict['objections'])}."


def decision(verdict: Scores) -> Decision:
    rests_on = [
        f"Both were scored on the same {verdict['resampled']} of {verdict['source']}, which neither learned from.",
        f"A challenger wins if it is not unfit, and at most {verdict['margin']:g} behind in each score.",
        f"That must be {CONFIDENCE:.0%} sure.",
    ]
    if verdict["promoted"]:
        step = "Map your fields again to use it. `--pipeline=rollback` brings the former champion back."
        return Decision(headline(verdict), rests_on, step, "good")
    step = "Keep using the champion. Label more images, to train a better challenger or to tell the two apart."
    step += f" To use {verdict['challenger']} all the same, give it as `model`."
    return Decision(headline(verdict), rests_on, step, "caution")


def scores_section(verdict: Scores) -> Section:
    method = (
        f"Both were scored on {verdict['source']}. Its {verdict['resampled']} were resampled {RESAMPLES:,} times, for "
        f"both at once. In {CONFIDENCE:.0%} of those draws the challenger's lead is at least the bound, which must "
        f"not be below -{verdict['margin']:g}. More labelled images give a tighter bound."
    )
    rows = []
    for network, scores in verdict["test"].items():
        for name, one in scores.items():
            bound, no_worse = f"{one['least']:+.3f}", "yes" if one["least"] >= -verdict["margin"] else "no"
            rows.append([network, score_title(name), one["champion"], one["challenger"], bound, no_worse])
    header = ["Network", "Score", verdict["champion"], verdict["challenger"], "Bound on the lead", "No worse"]
    names = dict.fromkeys(name for scores in verdict["test"].values() for name in scores)
    return Section("Scores", [method, explained(names)], header, rows)
