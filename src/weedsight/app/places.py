"""Where things lie under `output`. The configuration reads these as resolvers."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from urllib.parse import quote

from weedsight.app.parameters import Parameters
from weedsight.core.environment import TEAM_STORE
from weedsight.core.files import fingerprint
from weedsight.data import s3

STORE, DATABASE, LOCK = "mlflow", "mlflow.db", "lock"


def absolute(path: object) -> str | None:
    if s3.is_address(path):
        return str(path).rstrip("/")
    return None if path is None else Path(str(path)).expanduser().resolve().as_posix()


def source_key(source: object, test: object = None) -> str:
    """A folder name for one source's results, so that no run picks up another source's."""
    if source is None and test is None:
        return "sample"
    name = re.sub(r"[^\w-]", "_", Path(absolute(source) or "sample").stem)[:40]
    return f"{name}-{fingerprint(absolute(source), absolute(test))[:8]}"


def tracking_uri(output: object) -> str:
    return TEAM_STORE or sqlite_uri(Path(f"{absolute(output)}/{STORE}/{DATABASE}"))


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix(), '/:')}"


def artifact_root(output: object) -> str | None:
    """A team's server keeps its artefacts where it likes."""
    served = TEAM_STORE.startswith(("http", "databricks"))
    return None if served else Path(f"{absolute(output)}/{STORE}/artifacts").as_uri()


@contextmanager
def staging(parameters: Parameters) -> Iterator[Path]:
    """A new folder for a node to fill and return, which a fault removes."""
    folder = parameters.work / f"staged-{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    except BaseException:
        rmtree(folder)
        raise


def is_synthetic(parameters: Parameters) -> bool:
    from weedsight.data.sources.description import describe

    return describe(source).synthetic if (source := parameters.test or parameters.source) else True


def photos(parameters: Parameters) -> Path:
    """The user's source, else the sample's labelled photos."""
    if parameters.source:
        return parameters.source
    from weedsight.data.sample import sample_photos

    return sample_photos(parameters.output / "01_raw", parameters.seed)


def flight(parameters: Parameters) -> Path:
    """The user's source, else the sample's orthomosaic."""
    if parameters.source:
        return parameters.source
    from weedsight.data.sample import sample_field

    return sample_field(parameters.output / "01_raw", parameters.seed)


def leaves(parameters: Parameters) -> Path:
    """The user's, else the sample's."""
    if parameters.leaves:
        return parameters.leaves
    from weedsight.data.sample import sample_leaves

    return sample_leaves(parameters.output / "01_raw", parameters.seed)
