"""The page's map shows the field's layers as tiles, and keeps them current."""

import math

from nicegui import ui

from weedsight.app.review import overlays
from weedsight.app.review.field import Field
from weedsight.data.imagery.frames import METRES_PER_DEGREE, TILE

SWITCHES = {"zones": "Spray zones", "unseen": "Not seen", "rows": "Rows", "weeds": "Weeds"}
"""These layers lie over the imagery, from the bottom up."""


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
        # A quick drag would fling the field out of sight, with nothing to show the way back.
        above, beside = (north - south) / 8, (east - west) / 8
        options["maxBounds"] = [[south - above, west - beside], [north + above, east + beside]]
        self.leaflet = ui.leaflet(((south + north) / 2, (west + east) / 2), whole, options=options)
        self.leaflet.classes("w-full h-full").style("cursor: crosshair").clear_layers()
        self.leaflet.generic_layer(name="control.scale")
        self.shown = dict.fromkeys(SWITCHES, True) | {"zones": False}
        self._drawn = self._urls()
        self._tiles = [self.leaflet.tile_layer(url_template=url, options=limits) for url in self._drawn]

    def _urls(self) -> list[str]:
        """Return the tiles' addresses. The notes have their own, so that a mark does not draw all the rest again."""
        names, versions = ",".join(["imagery", *filter(self.shown.get, SWITCHES)]), self.field.versions
        version = versions["map"] + versions["zones"] * self.shown["zones"]
        return [f"tiles/{names}/{{z}}/{{x}}/{{y}}?{version}", f"tiles/notes/{{z}}/{{x}}/{{y}}?{versions['notes']}"]

    def update(self) -> None:
        if self.leaflet.is_initialized:
            before, self._drawn = self._drawn, self._urls()
            for tiles, old, url in zip(self._tiles, before, self._drawn, strict=True):
                if url != old:
                    tiles.run_method("setUrl", url)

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
