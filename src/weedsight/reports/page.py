"""A report is sections of text, tables and pictures, on one page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jinja2

Scores = Mapping[str, Any]
SYNTHETIC = (
    "This is the synthetic sample field. Its figures are no evidence of accuracy, and nothing here is for a real field."
)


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


class Page(NamedTuple):
    """This holds the arguments of `render`."""

    title: str
    sections: Sequence[Section]
    synthetic: bool
    warnings: Sequence[str] = ()


def joined(title: str, pages: Mapping[str, Page]) -> Page:
    """Join several pages into one, with each page's name before its sections and warnings."""
    named = pages.items()
    sections = [replace(one, title=f"{name}: {one.title}") for name, page in named for one in page.sections]
    warnings = [f"{name}: {warning}" for name, page in named for warning in page.warnings]
    return Page(title, sections, any(page.synthetic for page in pages.values()), warnings)


def render(title: str, sections: Sequence[Section], synthetic: bool, warnings: Sequence[str] = ()) -> str:
    loader = jinja2.PackageLoader("weedsight.reports", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.filters["cell"] = cell
    warnings = [SYNTHETIC, *warnings] if synthetic else warnings
    return templates.get_template("page.html.j2").render(title=title, sections=sections, warnings=warnings)


def cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def overruled(doubts: Sequence[str]) -> list[str]:
    return [f"The check on the input was overruled, so this result may be wrong: {doubt}." for doubt in doubts]
