"""This module reports on how a challenger fared against the champion."""

from weedsight.metrics.paired import CONFIDENCE, RESAMPLES
from weedsight.reports.page import Scores, Section
from weedsight.reports.scores import score_title


def headline(verdict: Scores) -> str:
    champion, challenger = verdict["champion"], verdict["challenger"]
    if verdict["promoted"]:
        return f"{challenger} is the new champion: it is no worse than {champion}."
    return f"{champion} stays the champion. As for {challenger}, {'; '.join(verdict['objections'])}."


def verdict_section(verdict: Scores) -> Section:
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
    return Section("Verdict", [headline(verdict), method], header, rows)
