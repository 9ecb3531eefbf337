"""Importing this module prepares the process: it switches usage reports off, and finds the configuration."""

import os
import warnings
from pathlib import Path

__version__ = "0.4.0"

# A farm's data tool sends nothing. These libraries report usage unless told not to before their first import.
os.environ.update(
    DO_NOT_TRACK="1",
    KEDRO_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)

_HERE = Path(__file__).resolve().parents[1]
PACKAGED_CONF = _HERE / "conf" if (_HERE / "conf").is_dir() else _HERE.parents[1] / "conf"
"""This is the default configuration's folder: inside the package in a wheel, and at the top of a checkout."""

TEAM_STORE = os.environ.get("MLFLOW_TRACKING_URI", "")
"""This is the user's MLflow tracking URI. It is read once, since MLflow overwrites it for each store it opens."""

MAX_PHOTO_PIXELS = 250_000_000
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PHOTO_PIXELS))

# Silence messages from Kedro, MLflow and PyTorch that users can do nothing about.
warnings.filterwarnings("ignore", "register_new_resolver|One or more dataset names contain|`torch.jit.script` is")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
