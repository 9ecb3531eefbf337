"""These panels decide on a map: the spot check, and the prescription."""

from nicegui import ui
from pydantic import ValidationError

from weedsight.app.review.checking import place_picture
from weedsight.app.review.field import Field
from weedsight.errors import WeedsightError
from weedsight.reports import pictures
from weedsight.reports.page import area
from weedsight.spraying.names import terminal_file_name
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.settings import DJI, ISOXML, TITLES, UNITS, PrescriptionSettings
from weedsight.spraying.spot_check import ANSWERS

ABOUT = (
    f"Answer for {ANSWERS} places drawn at random, and the operator sheet says what share of this field's weeds is "
    "covered. Correct the map first: a check holds only for the zones that it was drawn for."
)


class Checking:
    def __init__(self, field: Field) -> None:
        self.field = field
        self._asked: tuple[Prescription, int] | None = None
        self._state: object = None
        self.text = ui.label(ABOUT)
        self.start = ui.button("Start the spot check", on_click=field.start_check)
        with ui.column().classes("w-full") as self.question:
            self.picture = ui.interactive_image().classes("w-full").props("data-role=place")
            with ui.row().classes("gap-1"):
                ui.button("Yes (y)", on_click=lambda: self.on_key("y"))
                ui.button("No (n)", on_click=lambda: self.on_key("n"))
                ui.button("Undo (z)", on_click=lambda: self.on_key("z")).props("outline")

    def on_key(self, key: str) -> None:
        if self._asked and key in ("y", "n", "z"):
            prescription, number = self._asked
            if key != "z":
                self.field.answer(prescription, number, key == "y")
            elif number:
                self.field.answer(prescription, number - 1, None)
            self.update()

    def update(self) -> None:
        prescription = self.field.zones.prescription
        check = prescription.spot_check if prescription else None
        if (state := (self.field.versions["zones"], check)) == self._state:
            return
        number, self._state, self._asked = check.next_open if check else None, state, None
        self.start.visible, self.question.visible = bool(prescription and not check), number is not None
        if prescription and check and number is not None:
            self._asked = prescription, number
            self.text.text = f"Place {number + 1} of {ANSWERS}: does a weed have its middle inside the line?"
            self.picture.source = pictures.encoded(
                place_picture(check.places[number], prescription, self.field.imagery)
            )
        else:
            self.text.text = str(check.cover()) if check else self.field.zones.fault or ABOUT


class Prescribing:
    def __init__(self, field: Field) -> None:
        self.field, settings, self._state = field, field.settings, object()
        terminals = {key: title for key, title in TITLES.items() if key != DJI or not settings.section_width}
        with ui.row().classes("no-wrap"):
            self.rate = ui.number("Rate", value=settings.rate[-1] if settings.rate else None, min=0)
            self.unit = ui.select(list(UNITS), value=settings.unit, label="Unit").classes("w-24")
        self.terminal = ui.select(terminals, value=settings.terminal or ISOXML, label="Terminal").classes("w-full")
        self.figures = ui.label().classes("text-lg whitespace-pre-line")
        self.button = ui.button("Download for the stick", on_click=self._download)
        ui.label("Unpack the file onto the top of the stick. It also holds the operator's sheet.").classes("text-xs")
        self.warnings = ui.label().classes("text-amber-900 whitespace-pre-line")

    def _asked(self) -> tuple[float, str, str] | None:
        try:
            PrescriptionSettings(rate=[self.rate.value or 0])
        except ValidationError:
            return None
        return float(self.rate.value or 0), str(self.unit.value), str(self.terminal.value)

    async def update(self) -> None:
        asked, prescription = self._asked(), self.field.zones.prescription
        check = prescription.check if prescription else None
        if (state := (asked, self.field.versions["zones"], check)) == self._state:
            return
        self._state, figures = state, await self.field.figures(*asked) if asked else None
        self.button.enabled = bool(figures)
        self.figures.text = self.field.zones.fault or "Give the rate. There is no default dose."
        if asked and figures:
            treated, tank = area(figures.hectares, asked[1]), f"{figures.amount:,.1f} {UNITS[asked[1]].amount}"
            self.figures.text = f"Treated: {treated}\nTank: {tank}\nSaving: {figures.saving:.0%}"
        if prescription:
            self.warnings.text = "\n\n".join([str(check or "It is not checked on this field."), *prescription.warnings])

    async def _download(self) -> None:
        if (asked := self._asked()) and self.field.map:
            self.button.props("loading")
            try:
                name = terminal_file_name(self.field.name, self.field.map.record.synthetic)
                ui.download.content(await self.field.stick(*asked), f"{name}_{asked[2]}.zip")
            except WeedsightError as error:
                ui.notify(str(error), type="negative", multi_line=True)
            self.button.props(remove="loading")
