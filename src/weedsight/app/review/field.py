"""This is the field under review, which all open tabs share. Whatever a user decides is in its notes, on the disk."""

import asyncio
import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from weedsight.app import places
from weedsight.app.configuration import LayeredLoader
from weedsight.app.parameters import Parameters
from weedsight.app.review import overlays
from weedsight.app.review.checking import draw_places
from weedsight.app.review.imagery import Imagery
from weedsight.app.review.worker import Worker
from weedsight.core.files import fingerprint
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.data.imagery.frames import Frame
from weedsight.errors import WeedsightError
from weedsight.mapping.weed_map import WeedMap, stamps
from weedsight.scouting.recipe import Crop
from weedsight.spraying.exports import Export, export
from weedsight.spraying.prescription import Prescription, prescribe
from weedsight.spraying.settings import UNITS, PrescriptionSettings
from weedsight.spraying.spot_check import SpotCheck


@dataclass
class Zones:
    """This is the prescription for one state of the map and the notes, at a rate of 1, or else why there is none."""

    prescription: Prescription | None = None
    fault: str = ""
    exports: dict[str, Export] = field(default_factory=dict)


class Field:
    """`versions` names the state of each layer. It changes whenever the layer must be drawn again."""

    def __init__(self, source: Path, output: Workspace, settings: PrescriptionSettings) -> None:
        self.source, self.name, self.output, self.settings = source, s3.display_name(source), output, settings
        self.imagery, self.notes, self.worker = (
            Imagery(source, output.cache),
            places.notes_of(output.root, source),
            Worker(),
        )
        self.map: overlays.MapOverlays | None = None
        self.zones, self.is_learning, self.fault = Zones(), False, ""
        self.versions = dict.fromkeys(("map", "notes", "zones"), "")
        self._zoning = asyncio.Lock()
        self.look_again()

    def look_again(self) -> None:
        """Take up a newer map and changed notes, whichever program made them."""
        if (folder := places.newest_map(self.output.root, self.name)) and fingerprint(folder) != self.versions["map"]:
            self.map, self.versions["map"] = overlays.MapOverlays(WeedMap(folder)), fingerprint(folder)
        noted = fingerprint(stamps([self.notes.marks, self.notes.boundary, self.notes.no_spray]))
        if noted != self.versions["notes"]:
            self.noted, self.versions["notes"] = overlays.NoteOverlays(self.notes), noted

    async def current_zones(self) -> Zones:
        """Return the zones of the present map and notes, and make them first if those have changed."""
        async with self._zoning:
            self.look_again()
            while self.map and (state := self.versions["map"] + self.versions["notes"]) != self.versions["zones"]:
                self.zones, self.versions["zones"] = await asyncio.to_thread(self._zoned, self.map.weed_map), state
            return self.zones

    def _zoned(self, weed_map: WeedMap) -> Zones:
        settings = self.settings.model_copy(update={"rate": [1], "rate_steps": None})
        try:
            return Zones(prescribe(weed_map, settings, self.source, notes=self.notes))
        except WeedsightError as error:
            return Zones(fault=str(error))

    def layer(self, name: str, frame: Frame) -> np.ndarray:
        """Draw a layer in RGBA. One that the field does not have is blank."""
        layers: dict[str, Callable[[Frame], np.ndarray]] = {
            "imagery": self.imagery.picture,
            "notes": self.noted.picture,
        }
        if self.map:
            layers |= {"weeds": self.map.weeds, "rows": self.map.rows, "unseen": self.map.unseen}
        if prescription := self.zones.prescription:
            layers["zones"] = lambda frame: overlays.zones(frame, prescription)
        return layers.get(name, overlays.blank)(frame)

    def tile(self, names: list[str], frame: Frame) -> bytes:
        """Lay some layers over one another, from the bottom up, as a PNG file."""
        picture = Image.new("RGBA", (frame.side,) * 2)
        for name in names:
            picture.alpha_composite(Image.fromarray(self.layer(name, frame)))
        return cv2.imencode(".png", cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGBA2BGRA))[1].tobytes()

    @property
    def crop(self) -> Crop:
        """Return how the present map told the crop from the weeds."""
        if not self.map or "rows" in self.map.record.taught_by or not self.map.record.taught_by:
            return "rows"
        return "marks" if self.map.record.crops else "none"

    async def learn(self, crop: Crop) -> None:
        """Scout the field with its notes, going on from the present map's model if that is a segmenter."""
        record, given = self.map and self.map.record, dict[str, Any](crop=crop)
        if record and record.boundary and not self.notes.boundary.exists():
            given |= {"boundary": record.boundary} if Path(record.boundary) != self.notes.boundary else {}
        if record and crop == self.crop != "none" and not record.boxes:
            given["base"] = record.model
        self.is_learning, self.fault = True, ""
        try:
            await self.worker.run("scout", source=self.name, output=self.output.root, **given)
            self.look_again()
        except WeedsightError as error:
            self.fault = str(error)
        finally:
            self.is_learning = False

    async def figures(self, rate: float, unit: str, terminal: str) -> Export | None:
        """Sum up what a terminal's file would treat."""
        if not (prescription := (zones := await self.current_zones()).prescription):
            return None
        if terminal not in zones.exports:
            settings = prescription.settings.model_copy(update={"terminal": terminal, "unit": "L/ha"})
            with TemporaryDirectory() as folder:
                zones.exports |= await asyncio.to_thread(export, replace(prescription, settings=settings), Path(folder))
        return replace(one := zones.exports[terminal], amount=one.amount * rate * UNITS[unit].per_hectare)

    async def stick(self, rate: float, unit: str, terminal: str) -> bytes:
        """Run `prescribe`, and return a ZIP file that unpacks to what the terminal's stick must hold, and the sheet."""
        given: dict[str, Any] = {"rate": rate, "rate_steps": None, "unit": unit, "terminal": terminal}
        folder = (await self.worker.run("prescribe", source=self.name, output=self.output.root, **given)).path(
            "Prescription"
        )
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(folder / "operator_sheet.html", "operator_sheet.html")
            for path in sorted((folder / terminal).rglob("*")):
                archive.write(path, path.relative_to(folder / terminal))
        return packed.getvalue()

    async def start_check(self) -> None:
        if (prescription := (await self.current_zones()).prescription) and self.map:
            drawn = await asyncio.to_thread(draw_places, prescription, self.imagery, self.map)
            with self.notes.changing_checks() as checks:
                checks.setdefault(prescription.key, drawn.model_dump())

    def answer(self, prescription: Prescription, number: int, has_weed: bool | None) -> None:
        with self.notes.changing_checks() as checks:
            checks[prescription.key] = (
                SpotCheck.model_validate(checks[prescription.key]).answered(number, has_weed).model_dump()
            )


def open_for_review(source: str, output: str | None) -> Field:
    """Open a flight with the settings of `conf`, and prepare its imagery."""
    given = {"source": source} | ({"output": output} if output else {})
    parameters = Parameters.checked(LayeredLoader("conf", runtime_params=given)["parameters"])
    workspace = Workspace(parameters.output)
    s3.refresh(path := s3.local_path(str(parameters.source), workspace.cache), as_flights=True)
    field = Field(
        path, workspace, PrescriptionSettings(**parameters.model_dump(include=set(PrescriptionSettings.model_fields)))
    )
    with tqdm(desc="Preparing the view", total=100, unit="%", delay=1) as bar:
        field.imagery.prepare(lambda share: bar.update(round(100 * share) - bar.n))
    return field
