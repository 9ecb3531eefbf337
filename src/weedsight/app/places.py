"""These functions say where things lie under `output`. The configuration calls them as resolvers."""

import re
from pathlib import Path
from urllib.parse import quote

from weedsight.core.environment import TEAM_STORE
from weedsight.core.files import fingerprint, resolved
from weedsight.data import s3
from weedsight.mapping.notes import FieldNotes

STORE, DATABASE, LOCK = "mlflow", "mlflow.db", "lock"


def absolute(path: object) -> str | None:
    if s3.is_address(path):
        return str(path).rstrip("/")
    return None if path is None else resolved(str(path)).as_posix()


def source_key(source: object, test: object = None) -> str:
    """Name a folder for one source's results, so that no run picks up another source's."""
    if source is None and test is None:
        return "sample"
    name = re.sub(r"[^\w-]", "_", Path(absolute(source) or "sample").stem)[:40]
    return f"{name}-{fingerprint(absolute(source), absolute(test))[:8]}"


def tracking_uri(output: object) -> str:
    return TEAM_STORE or sqlite_uri(Path(f"{absolute(output)}/{STORE}/{DATABASE}"))


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix(), '/:')}"


def artifact_root(output: object) -> str | None:
    """Return where the local store keeps its artefacts. A team's server keeps them where it likes."""
    served = TEAM_STORE.startswith("http")
    return None if served else Path(f"{absolute(output)}/{STORE}/artifacts").as_uri()


def notes_of(output: Path, flight: Path | str) -> FieldNotes:
    """Return a flight's notes. They lie in 03_primary, which `prune` leaves alone."""
    name = flight if isinstance(flight, str) else s3.display_name(flight)
    return FieldNotes(output / "03_primary" / "review" / source_key(name))


def newest_map(output: Path, flight: str | None) -> Path | None:
    """Return the folder of the catalog's newest weed map of a flight. None stands for the sample."""
    return max((output / "07_model_output/map" / source_key(flight) / "weed_map").glob("*/weed_map"), default=None)
