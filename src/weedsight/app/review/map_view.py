"""The page's map shows the field's layers as tiles, and keeps them current."""

import math

from nicegui import ui

from weedsight.app.review import overlays
from weedsight.app.review.field import Field
from weedsight.app.review.frames import METRES_PER_DEGREE, TILE

LAYERS = {"imagery": "imagery", "zones": "zones", "unseen": "map", "rows": "map", "weeds": "map", "notes": "notes"}
"""These are the layers from the bottom up, each with the version that it follows."""
SWITCHES = {"weeds": "Weeds", "rows": "Rows", "unseen": "Not seen", "zones": "Spray zones"}


class MapView:
    def __init__(self, field: Field) -> None:
        self.field, (west, south, east, north) = field, field.imagery.bounds
        metres_at_zoom_0 = 360 * METRES_PER_DEGREE * math.cos(math.radians(south)) / TILE
        extent = max(north - south, (east - west) * math.cos(math.radians(south))) * METRES_PER_DEGREE
        whole, nearest = (
            int(math.log2(metres_at_zoom_0 / size)) for size in (extent / 900, field.imagery.pixel_size / 8)
        )
        limits = {"minZoom": whole - 1, "maxZoom": max(nearest, whole), "bounds": [[south, west], [north, east]]}
        options = limits | {"attributionControl": False, "doubleClickZoom": False, "fadeAnimation": False}
        self.leaflet = ui.leaflet(((south + north) / 2, (west + east) / 2), whole, options=options)
        self.leaflet.classes("w-full h-full").style("cursor: crosshair").clear_layers()
        self.leaflet.generic_layer(name="control.scale")
        self.shown, self._urls = dict.fromkeys(LAYERS, True) | {"zones": False}, dict[str, str]()
        self._urls = {name: self._url(name) for name in LAYERS}
        self._tiles = {
            name: self.leaflet.tile_layer(url_template=url, options=limits) for name, url in self._urls.items()
        }

    def _url(self, name: str) -> str:
        return f"tiles/{name if self.shown[name] else 'none'}/{{z}}/{{x}}/{{y}}?{self.field.versions[LAYERS[name]]}"

    def update(self) -> None:
        for name in LAYERS if self.leaflet.is_initialized else ():
            if (url := self._url(name)) != self._urls[name]:
                self._urls[name] = url
                self._tiles[name].run_method("setUrl", url)

    def key(self) -> None:
        """Add the switches of the layers, and what their colours mean."""
        with ui.row().classes("gap-x-3 gap-y-0"):
            for name, title in SWITCHES.items():
                ui.checkbox(title, on_change=self.update).bind_value(self.shown, name).props("dense")
        with ui.row().classes("gap-x-3 gap-y-0 text-xs items-center"):
            ui.label("Weeds per m², over:")
            densities = {f"{least:g}": colour for least, colour in overlays.DENSITIES.items()}
            others = {"Sprayed": overlays.SPRAYED, "Not seen": overlays.UNSEEN, "No rows": overlays.NO_ROWS}
            for title, colour in (densities | others).items():
                ui.label(title).classes("pl-1").style(f"border-left: 14px solid rgb{colour[:3]}")
        ui.label("Zoom in for outlines: weeds are red, and the crop is green.").classes("text-xs")
