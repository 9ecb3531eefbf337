"""A folder's predictions are written as PNG layers, or as the rows of one table."""

from pathlib import Path

import pandas as pd

from weedsight.core.tables import write_csv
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
            write_csv(pd.concat(self._tables), self.folder / "plants.csv")
