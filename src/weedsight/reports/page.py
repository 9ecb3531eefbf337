"""A report is a decision, and then sections of text, tables and pictures, on one page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import jinja2

from weedsight.spraying.settings import UNITS

Scores = Mapping[str, Any]
Key = Sequence[tuple[tuple[int, int, int], str]]
"""A picture's key gives each colour its meaning."""
Tone = Literal["good", "caution", "bad", "plain"]
TONES: dict[str, Tone] = {"fit": "good", "doubtful": "caution", "unfit": "bad"}
SYNTHETIC = (
    "This is the synthetic sample field. Its figures are no evidence of accuracy, and nothing here is for a real field."
)


@dataclass(frozen=True)
class Decision:
    """Every report opens with this: a `verdict` in plain words, what it `rests_on`, and the `next_step`."""

    verdict: str
    rests_on: Sequence[str]
    next_step: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    pictures: Sequence[tuple[str, str]] = ()
    """Each is a data URI and its caption."""
    gallery: bool = False
    """A gallery shows its pictures small."""
    keys: Sequence[Key] = ()
    """These belong to the first pictures, one each."""
    folded: bool = False
    """A folded section shows only its title until it is clicked."""


class Page(NamedTuple):
    """This holds the arguments of `render`."""

    title: str
    decisions: Sequence[Decision]
    sections: Sequence[Section]
    synthetic: bool
    warnings: Sequence[str] = ()


def joined(title: str, pages: Mapping[str, Page]) -> Page:
    """Join several pages into one, with each page's name before its verdicts, sections and warnings."""
    named = pages.items()
    decisions = [replace(one, verdict=f"{name}: {one.verdict}") for name, page in named for one in page.decisions]
    sections = [replace(one, title=f"{name}: {one.title}") for name, page in named for one in page.sections]
    warnings = [f"{name}: {warning}" for name, page in named for warning in page.warnings]
    return Page(title, decisions, sections, any(page.synthetic for page in pages.values()), warnings)


def render(
    title: str,
    decisions: Sequence[Decision],
    sections: Sequence[Section],
    synthetic: bool,
    warnings: Sequence[str] = (),
) -> str:
    loader = jinja2.PackageLoader("weedsight.reports", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.filters["cell"] = cell
    parts = {"decisions": decisions, "sections": sections, "warnings": warnings, "notice": SYNTHETIC * synthetic}
    return templates.get_template("page.html.j2").render(title=title, **parts)


def cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def figure(size: float) -> str:
    """Write a size with two decimals, or with three digits if it is under 1."""
    return f"{size:,.2f}" if size >= 1 else f"{float(f'{size:.3g}'):.7f}".rstrip("0").rstrip(".")


def in_acres(unit: str) -> bool:
    return UNITS[unit].per_hectare != 1


def area(hectares: float, unit: str = "L/ha") -> str:
    """Write an area in the measure that goes with a unit of rate: acres with gallons or pounds, and else hectares."""
    return f"{figure(hectares * UNITS[unit].per_hectare)} {'acres' if in_acres(unit) else 'ha'}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def sentence(clause: object) -> str:
    return f"{str(clause)[0].upper()}{str(clause)[1:]}."


def overruled(doubts: Sequence[str]) -> list[str]:
    return [f"The check on the input was overruled, so this result may be wrong: {doubt}." for doubt in doubts]
