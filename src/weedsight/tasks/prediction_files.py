"""A folder's predictions are written as PNG layers, or as the rows of one table."""

from pathlib import Path

import pandas as pd

from weedsight.tasks.prediction import Prediction


class PredictionFiles:
    def __init__(self, folder: Path) -> None:
        self.folder, self._tables = folder, list[pd.DataFrame]()

    def add(self, name: str, prediction: Prediction) -> None:
        for layer, png in (files := prediction.png_files()).items():
            (path := self.folder / layer / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(png)
        if not files:
            self._tables.append(prediction.plants.assign(image=name)[["image", *prediction.plants]])

    def finish(self) -> None:
        if self._tables:
            # An apostrophe keeps a spreadsheet from running a name such as `=A1`, and the mark tells it the encoding.
            table = pd.concat(self._tables).replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
            table.to_csv(self.folder / "plants.csv", index=False, encoding="utf-8-sig")
