"""The page has the map, and beside it a tab for each step: correct, check and spray."""

from pathlib import PurePath

from nicegui import events, ui

from weedsight.app.review.correcting import Clicks, Gallery, Learning, Pen
from weedsight.app.review.deciding import Checking, Prescribing
from weedsight.app.review.field import Field
from weedsight.app.review.map_view import MapView
from weedsight.reports.page import SYNTHETIC

MARK, GALLERY, CHECK, SPRAY = "Mark", "Unsure", "Check", "Spray"


class Page:
    """There is one for each open tab of the browser."""

    def __init__(self, field: Field) -> None:
        self.field, pen = field, Pen(field)
        ui.colors(primary="#2f7540")
        ui.query(".nicegui-content").classes("p-0")
        with ui.row().classes("w-full h-screen no-wrap gap-0"):
            self.view = MapView(field)
            with ui.column().classes("h-full p-3 gap-2 no-wrap overflow-y-auto").style("flex: 0 0 440px"):
                ui.label(PurePath(field.name).name).classes("text-lg font-bold break-all")
                self.summary = ui.label().classes("whitespace-pre-line")
                self.view.key()
                with ui.tabs(on_change=self._on_tab).props("dense").classes("w-full") as self.tabs:
                    for title in (MARK, GALLERY, CHECK, SPRAY):
                        ui.tab(title)
                with ui.tab_panels(self.tabs, value=MARK, animated=False).classes("w-full shrink-0"):
                    with ui.tab_panel(MARK).classes("p-0"):
                        self.clicks = Clicks(self.view, pen)
                    with ui.tab_panel(GALLERY).classes("p-0"):
                        self.gallery = Gallery(pen)
                    with ui.tab_panel(CHECK).classes("p-0"):
                        self.checking = Checking(field)
                    with ui.tab_panel(SPRAY).classes("p-0"):
                        self.prescribing = Prescribing(field)
                with (
                    ui.column().classes("w-full").bind_visibility_from(self.tabs, "value", (MARK, GALLERY).__contains__)
                ):
                    self.learning = Learning(field)
        self.view.leaflet.on("map-click", self._on_click)
        ui.keyboard(self._on_key, repeating=False, ignore=["input", "select", "textarea"])
        self._update()
        ui.timer(0.25, self._update)
        ui.timer(0.25, self._update_tab)

    def _on_tab(self) -> None:
        self.view.shown["zones"] = self.tabs.value == SPRAY

    def _on_click(self, event: events.GenericEventArguments) -> None:
        if self.tabs.value == MARK:
            self.clicks.on_click(event)

    def _on_key(self, event: events.KeyEventArguments) -> None:
        key, has_modifier = event.key.name.lower(), event.modifiers.ctrl or event.modifiers.meta or event.modifiers.alt
        if not event.action.keydown or (has_modifier and key != "z"):
            return
        if self.tabs.value == GALLERY:
            self.gallery.on_key(key)
        elif self.tabs.value == CHECK:
            self.checking.on_key(key)
        elif self.tabs.value == MARK and key == "z":
            self.clicks.undo()

    def _update(self) -> None:
        self.field.look_again()
        self.view.update()
        self.learning.update()
        found = "This field has no map yet."
        if record := self.field.map and self.field.map.record:
            stands = ", ".join(f"{stand.plants:,} × {name}" for name, stand in record.stands.items())
            found = f"{SYNTHETIC}\n" * record.synthetic + f"Mapped by {record.model}: {stands}."
        self.summary.text = f"{found} Marks: {len(self.field.noted.marks):,}."

    async def _update_tab(self) -> None:
        """Do the slower work, and only that which is in view."""
        if self.view.shown["zones"] or self.tabs.value in (CHECK, SPRAY):
            await self.field.current_zones()
        if self.tabs.value == GALLERY:
            await self.gallery.update()
        elif self.tabs.value == CHECK:
            self.checking.update()
        elif self.tabs.value == SPRAY:
            await self.prescribing.update()
