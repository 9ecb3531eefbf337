"""A saved model as an MLflow pyfunc. Registered models name this module, so it must stay where it is."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException

from weedsight.app.model import Model, input_bands
from weedsight.core.card import SavedModel
from weedsight.errors import FlightError, WeedsightError
from weedsight.tasks.prediction import Prediction
from weedsight.tasks.prediction_files import as_png

OUTPUTS = {
    "segment": {"classes": "binary", "weed_cover": "double", "doubts": "string"},
    "classify": {"class": "string", "likeliest": "string", "confidence": "double", "doubts": "string"},
    "detect": {"plants": "string", "weeds": "long", "doubts": "string"},
}
"""The columns of each task's answer. `classes` is a PNG file, and `plants` a JSON list of boxes."""
OPTIONS = {
    "pixel_size": ("double", 0.0),
    "scale": ("double", 0.0),
    "quality": ("string", "best"),
    "overrule": ("boolean", False),
}
"""Each one's type and default; 0 is unknown."""


class Served:
    """Its input has a column for each of `input_bands`, which holds image files as bytes.

    An image that the model does not fit gets its doubts, and no answer unless the request overrules them.
    """

    def __init__(self, model: SavedModel) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="weedsight-")
        self.model = Model(model, Path(self._scratch.name))

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        rows, options = [], {name: value for name, value in (params or {}).items() if name in OPTIONS}
        columns = list(OUTPUTS[self.model.card.task])
        for files in model_input[list(input_bands(self.model.card))].to_dict("records"):
            given: dict[str, Any] = {str(column): bytes(content) for column, content in files.items()}
            try:
                prediction = self.model.predict(**given, **options)
            except FlightError as error:  # The other images of the request still get their answers.
                rows.append((*[None] * (len(columns) - 1), "; ".join(error.doubts)))
                continue
            except WeedsightError as error:  # A server passes on the message of no other kind.
                raise MlflowException.invalid_parameter_value(str(error)) from error
            rows.append((*_answer(prediction), "; ".join(prediction.doubts)))
        return pd.DataFrame(rows, columns=columns, dtype=object if any(row[0] is None for row in rows) else None)


def _answer(prediction: Prediction) -> tuple[Any, ...]:
    if prediction.card.task == "classify":
        return tuple(prediction.plants.iloc[0, :3])
    if prediction.card.task == "detect":
        return prediction.plants.to_json(orient="records"), prediction.plants["class"].isin(prediction.weeds).sum()
    return as_png(prediction.classes, prediction.card.classes), sum(map(prediction.cover.__getitem__, prediction.weeds))


def _load_pyfunc(path: str) -> Served:
    return Served(SavedModel.open(Path(path)))
