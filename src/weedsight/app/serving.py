"""A saved model is served as an MLflow pyfunc."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException

from weedsight.app.inputs import input_bands
from weedsight.app.model import Model
from weedsight.core.card import Card, SavedModel
from weedsight.errors import FlightError, WeedsightError
from weedsight.tasks.loading import task_of

OPTIONS = {
    "pixel_size": ("double", 0.0),
    "scale": ("double", 0.0),
    "quality": ("string", "best"),
    "overrule": ("boolean", False),
}
"""A request may have these options, each with its type and default; 0 is unknown."""


def answer_columns(card: Card) -> dict[str, str]:
    return task_of(card.task).served_columns | {"doubts": "string"}


class Served:
    """It answers a table that has a column for each of `input_bands`, which holds image files as bytes.

    An image that the model does not fit gets its doubts, and no answer unless the request overrules them.
    """

    def __init__(self, model: SavedModel) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="weedsight-")
        self.model = Model(model, Path(self._scratch.name))

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        rows, options = [], {name: value for name, value in (params or {}).items() if name in OPTIONS}
        columns = list(answer_columns(self.model.card))
        for files in model_input[list(input_bands(self.model.card))].to_dict("records"):
            given: dict[str, Any] = {str(column): bytes(content) for column, content in files.items()}
            try:
                prediction = self.model.predict(**given, **options)
            except FlightError as error:  # The other images of the request still get their answers.
                rows.append((*[None] * (len(columns) - 1), "; ".join(error.doubts)))
                continue
            except WeedsightError as error:  # A server passes on the message of no other kind.
                raise MlflowException.invalid_parameter_value(str(error)) from error
            rows.append((*prediction.served(), "; ".join(prediction.doubts)))
        return pd.DataFrame(rows, columns=columns, dtype=object if any(row[0] is None for row in rows) else None)
