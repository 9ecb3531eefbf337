"""These panels correct a map: by clicks on it, and by a gallery of the plants that it is least sure of."""

import asyncio
from pathlib import Path

import cv2
import shapely
from nicegui import events, ui

from weedsight.app.review.field import Field
from weedsight.app.review.gallery import least_sure
from weedsight.app.review.map_view import MapView
from weedsight.core.classes import SOIL
from weedsight.data.imagery.frames import Frame
from weedsight.reports import pictures

TOOLS = {"look": "Look", "weed": "Weed", "crop": "Crop", SOIL: "Soil", "species": "Species", "erase": "Erase"}
AREAS = {"boundary": "Boundary", "no_spray": "No spray"}
CROPS = {"rows": "A crop in rows", "marks": "A crop without rows", "none": "No crop: fallow or stubble"}
KEYS = {"w": "weed", "c": "crop", "s": SOIL}


class Pen:
    """This changes a field's notes for one tab, and can undo that."""

    def __init__(self, field: Field) -> None:
        self.field, self._done = field, list[tuple[Path, shapely.Geometry, str | None]]()

    def add(self, path: Path, shape: shapely.Geometry, label: str) -> None:
        self.field.notes.add(path, shape, label)
        self._done.append((path, shape, None))
        self.field.look_again()
        self.field.worker.start()

    def erase(self, point: shapely.Point, degrees: float) -> None:
        """Remove the mark that is nearest a point, within so many `degrees`, or else the drawn area around it."""
        notes = self.field.notes
        for path in (notes.marks, notes.no_spray, notes.boundary):
            features = notes.shapes(path)
            if len(features) and (distances := shapely.distance(features.geometry.to_numpy(), point)).min() <= degrees:
                nearest = features.iloc[distances.argmin()]
                notes.remove(path, nearest.geometry)
                self._done.append((path, nearest.geometry, nearest["label"]))
                break
        self.field.look_again()

    def undo(self) -> None:
        if self._done:
            path, shape, erased = self._done.pop()
            self.field.notes.add(path, shape, erased) if erased else self.field.notes.remove(path, shape)
            self.field.look_again()


class Clicks:
    def __init__(self, view: MapView, pen: Pen) -> None:
        self.view, self.pen, self.corners = view, pen, list[tuple[float, float]]()
        ui.label("Choose what a click on the map says. Each mark is saved at once.")
        self.tool = ui.radio(TOOLS | AREAS, value="look", on_change=self._drop_corners).props("inline dense")
        self.species = ui.input("The weed's name").bind_visibility_from(self.tool, "value", value="species")
        with ui.column().bind_visibility_from(self.tool, "value", AREAS.__contains__):
            ui.label("Click each corner of the area.")
            ui.button("Finish the area", on_click=self._finish)
        ui.button("Undo", on_click=self.undo).props("outline")
        self._sketch = view.leaflet.generic_layer(name="polygon", args=[[], {"color": "yellow", "interactive": False}])

    def undo(self) -> None:
        self.corners.pop() if self.corners else self.pen.undo()
        self._show_corners()

    def on_click(self, event: events.GenericEventArguments) -> None:
        longitude, latitude = (float(event.args["latlng"][key]) for key in ("lng", "lat"))
        point, tool, notes = shapely.Point(longitude, latitude), str(self.tool.value), self.pen.field.notes
        if tool in AREAS:
            self.corners.append((longitude, latitude))
            self._show_corners()
        elif tool == "erase":
            self.pen.erase(point, 12 * 360 / 256 / 2 ** event.args["zoom"])
        elif tool == "species" and not (self.species.value or "").strip():
            ui.notify("Type the weed's name first.")
        elif tool != "look":
            self.pen.add(notes.marks, point, str(self.species.value).strip() if tool == "species" else tool)

    def _finish(self) -> None:
        if len(self.corners) < 3 or not (area := shapely.Polygon(self.corners)).is_valid:
            ui.notify("An area needs at least three corners, and its sides must not cross.")
            return
        self.pen.add(getattr(self.pen.field.notes, str(self.tool.value)), area, str(self.tool.value))
        self._drop_corners()

    def _drop_corners(self) -> None:
        self.corners.clear()
        self._show_corners()

    def _show_corners(self) -> None:
        self._sketch.run_method("setLatLngs", [corner[::-1] for corner in self.corners])


class Gallery:
    def __init__(self, pen: Pen) -> None:
        self.pen, self.field, self._version = pen, pen.field, ""
        self._points, self._shown, self._skipped = list[shapely.Point](), 0, set[int]()
        self.prompt = ui.label()
        self.picture = ui.interactive_image().classes("w-full").props("data-role=plant")
        with ui.row().classes("gap-1"):
            for key, name in KEYS.items():
                ui.button(f"{name} ({key})", on_click=lambda key=key: self.on_key(key))
            ui.button("Skip (k)", on_click=lambda: self.on_key("k")).props("outline")
            ui.button("Undo (z)", on_click=lambda: self.on_key("z")).props("outline")

    async def update(self) -> None:
        if self.field.map and self._version != self.field.versions["map"]:
            self._version, marked = self.field.versions["map"], self.field.noted.marks.geometry.to_numpy()
            self._points = await asyncio.to_thread(least_sure, self.field.map.weed_map, marked)
            self._shown, self._skipped = 0, set()
            self._show()

    def on_key(self, key: str) -> None:
        if key == "z" and self._shown:
            self._shown -= 1
            if self._shown not in self._skipped:
                self.field.notes.remove(self.field.notes.marks, self._points[self._shown])
            self._skipped.discard(self._shown)
        elif self._shown < len(self._points) and key in (*KEYS, "k"):
            if key == "k":
                self._skipped.add(self._shown)
            else:
                self.pen.add(self.field.notes.marks, self._points[self._shown], KEYS[key])
            self._shown += 1
        self._show()

    def _show(self) -> None:
        self.picture.visible = self._shown < len(self._points)
        self.prompt.text = (
            f"Plant {self._shown + 1}: what is in the ring?" if self.picture.visible else "No more plants."
        )
        if self.picture.visible:
            point, ground = self._points[self._shown], max(0.5, 70 * self.field.imagery.pixel_size)
            picture = self.field.imagery.picture(Frame.around(point.x, point.y, ground, 512))[..., :3].copy()
            self.picture.source = pictures.encoded(
                cv2.circle(picture, (256, 256), round(0.05 / ground * 512), (255, 255, 255), 1)
            )


class Learning:
    def __init__(self, field: Field) -> None:
        self.field = field
        with ui.row().classes("w-full items-center no-wrap"):
            self.crop = ui.select(CROPS, value=field.crop).props("dense").classes("grow")
            self.button = ui.button(on_click=self._learn)
        self.stage, self.bar = ui.label(), ui.linear_progress(show_value=False)
        self.fault = ui.label().classes("text-red-800 whitespace-pre-wrap").bind_text_from(field, "fault")

    async def _learn(self) -> None:
        if not self.field.is_learning:
            await self.field.learn(self.crop.value)

    def update(self) -> None:
        self.button.text, self.button.enabled = (
            "Learn" if self.field.map else "Scout this field",
            not self.field.is_learning,
        )
        self.stage.visible = self.bar.visible = self.field.is_learning
        self.stage.text, self.bar.value = self.field.worker.progress
