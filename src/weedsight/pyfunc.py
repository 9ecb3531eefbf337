"""MLflow loads a registered model through this module. Stored versions name it, so it must stay where it is."""

from pathlib import Path

from weedsight.app.serving import Served
from weedsight.core.card import SavedModel


def _load_pyfunc(path: str) -> Served:
    return Served(SavedModel.open(Path(path)))
