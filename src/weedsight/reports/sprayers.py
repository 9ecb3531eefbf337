"""These sections of the operator sheet are about the machine: its files, its boom and its tank."""

from pathlib import Path

from weedsight.reports.page import Section, area, counted, figure
from weedsight.spraying.boom import widened
from weedsight.spraying.choices import dose_of, savings_by_width
from weedsight.spraying.exports import GIS, Export
from weedsight.spraying.mix import Loads, loads
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.settings import DJI, ISOXML, UNITS


def tank(amount: float, unit: str) -> str:
    return f"{amount:,.1f} {UNITS[unit].amount}"


def to_copy(file: Export) -> tuple[str, str]:
    """Name the folder that goes to the top of the stick, and the one that it lies in."""
    parent, folder, *_ = file.path.split("/")
    return folder, parent


def sticks(exports: dict[str, Export]) -> list[Export]:
    return [file for key, file in exports.items() if key != GIS]


def files(prescription: Prescription, exports: dict[str, Export]) -> Section:
    text = (
        "Copy your terminal's folder to the top of the stick, and fill the tank for its row. "
        "These files were not tried on a real terminal: check on the screen that rate 0 closes the sections, "
        f"and that the map lies on the field. For a GIS, open `{exports[GIS].path}`."
    )
    unit, rows = prescription.settings.unit, []
    for file in sticks(exports):
        figures = f"{tank(file.amount, unit)} for {area(file.hectares, unit)}, saving {file.saving:.0%}"
        size = f"{file.bytes / 1e6:,.1f} MB" if file.bytes >= 1e6 else f"{-(-file.bytes // 1000)} kB"
        rows.append((file.title, "{}, in {}".format(*to_copy(file)), Path(file.path).name, size, figures))
    notes = [note(prescription, exports[key]) for key, note in ((ISOXML, _grid), (DJI, _drone)) if key in exports]
    header = ["Terminal", "Folder to copy", "File to choose", "Size", "Tank"]
    return Section("What to copy", [text, *filter(None, [" ".join(notes)])], header, rows)


def _grid(prescription: Prescription, file: Export) -> str:
    side = f"{prescription.ground.cells.side:g} m"
    if not prescription.ground.is_bounded:
        return f"The ISOBUS grid has whole cells, so at the flight's edge it may spray up to {side} further out."
    return (
        f"The ISOBUS grid has whole cells, and those that the boundary cuts are off. It leaves a strip of up to {side} "
        f"along the edge, and {file.weeds_left:,} weeds in all. Spray that strip in a pass of its own."
    )


def _drone(prescription: Prescription, file: Export) -> str:
    unit = UNITS[prescription.settings.unit]
    rate = f"{prescription.rates.max() * unit.metric:.4g} {'L' if unit.ddi == '0001' else 'kg'}/ha"
    left = f" Pixels that touch barred ground are off, which leaves {counted(file.weeds_left, 'weed')} in all."
    choose = f'On a DJI, choose "Map Source: Other" and "Source unit: ha": its file holds {rate}.'
    return choose + left * (file.weeds_left > prescription.weeds_left)


def boom_rows(prescription: Prescription) -> list[tuple[str, str]]:
    """Say how to drive and to set a boom, if there is one."""
    settings, ground = prescription.settings, prescription.ground
    if not (boom := ground.boom):
        return []
    facts = f"{settings.section_width:g} m sections, heading {boom.course.degrees:.1f}° from true north or its reverse"
    facts += f", on for at least {settings.least_length:g} m" * bool(settings.least_length)
    if boom.has_lanes:
        middle = "One section is centred on the line" if boom.is_odd else "Two sections meet on the line"
        odd = "" if settings.sections else " If your boom has an odd number, prescribe again with `sections`."
        driving = f"Follow the AB line of {Path(str(settings.heading)).name}. {middle}.{odd}"
        return [("Boom", facts), ("Driving", f"{driving} Set the sections' overlap to 50%.")]
    per_hectare, zones = UNITS[settings.unit].per_hectare, prescription.switched
    doses = [dose_of(prescription, zones[:, first :: boom.across]) * boom.across for first in range(boom.across)]
    low, high, most = (
        tank(dose * per_hectare, settings.unit)
        for dose in (min(doses), max(doses), dose_of(prescription, widened(zones, boom.across)))
    )
    driving = (
        f"With no AB line the passes may fall anywhere, and the tank is the mean of {low} to {high}. Set the "
        f"sections' overlap to 50%, so that each goes by its middle. At 100% they need up to {most}."
    )
    return [("Boom", facts), ("Driving", driving)]


def mix(prescription: Prescription, exports: dict[str, Export]) -> list[Section]:
    """Give each terminal's loads, if a dose or the tank's size is known."""
    settings, dose, terminals = prescription.settings, prescription.settings.product_dose, dict[str, list[str]]()
    if not (dose or settings.tank_size) or not prescription.switched.any():
        return []

    def worded(some: Loads) -> str:
        product = (
            f" with {figure(some.product)} {dose.measure}{' each' * (some.number > 1)}" if dose and some.product else ""
        )
        return f"{some.number:,} × {tank(some.spray, settings.unit)}{product}"

    for file in sticks(exports):
        terminals.setdefault(", then ".join(map(worded, loads(prescription, file.amount))), []).append(file.title)
    text = "Give a `dose` to have the product for each load."
    if dose:
        text = (
            f"{settings.product or 'The product'} at {dose}, in {prescription.rates.max():g} {settings.unit} of spray."
        )
        text += " Lower rates get less of it." * (len(prescription.rates) > 2) + " Check the dose against the label."
    return [
        Section("The mix", [text], ["Terminal", "Loads"], [("; ".join(names), one) for one, names in terminals.items()])
    ]


def other_sprayers(prescription: Prescription) -> Section:
    boom, own = prescription.ground.boom, prescription.settings.section_width
    way = f"at {boom.course.degrees:.0f}°" if boom else "north and south, since no `heading` is given"
    text = (
        f"This is the saving with the same weeds, buffer and {prescription.ground.cells.side:g} m cells, for sections "
        f"of each width that drive {way}. It is the mean over where the passes may fall, within the field. "
        "Lanes on an AB line save a little more."
    )
    rows = [
        (f"{width:g} m" + " (yours)" * (width == own), f"{saving:.0%}")
        for width, saving in savings_by_width(prescription).items()
    ]
    return Section("What another sprayer would save", [text], ["Nozzle or section", "Saving"], rows)
