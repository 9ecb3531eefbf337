"""weedsight: from labelled field images to a weed map and a sprayer's prescription."""

import os
import warnings

__version__ = "0.1.0"


def go_quiet() -> None:
    """A farm's data tool sends nothing, but these libraries report usage unless told before their first import.

    Kedro loads its MLflow plugin before the project, so this is also a `kedro.init` entry point.
    """
    os.environ.update(
        DO_NOT_TRACK="1",
        KEDRO_DISABLE_TELEMETRY="1",
        MLFLOW_DISABLE_TELEMETRY="true",
        HF_HUB_DISABLE_TELEMETRY="1",
        OPENVINO_TELEMETRY_OPTOUT="1",
    )
    # Chatter that users can do nothing about.
    warnings.filterwarnings("ignore", "register_new_resolver|One or more dataset names contain|.*Add type hints to the")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


go_quiet()
