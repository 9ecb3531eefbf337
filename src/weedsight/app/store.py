"""MLflow's store under `output` is made atomically, and its paths are mended when `output` is moved or copied."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import mlflow
from mlflow.tracking import fluent

from weedsight.app import places
from weedsight.core.environment import TEAM_STORE
from weedsight.core.files import atomic_write
from weedsight.errors import ModelError, ParameterError

LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""MLflow keeps absolute addresses in these columns, by table."""


@contextmanager
def kept_apart() -> Iterator[None]:
    """Restore the caller's own MLflow settings afterwards, which live in the process and its environment."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
    tracking = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    experiment = fluent._active_experiment_id
    try:
        yield
    finally:
        mlflow.set_tracking_uri(tracking)  # type: ignore[arg-type]
        mlflow.set_registry_uri(variables.get("MLFLOW_REGISTRY_URI"))  # type: ignore[arg-type]
        fluent._active_experiment_id = experiment
        for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
            del os.environ[name]
        os.environ.update(variables)


@contextmanager
def opened(output: Path) -> Iterator[None]:
    """Open the registry outside a run."""
    if not (TEAM_STORE or (output / places.STORE / places.DATABASE).exists()):
        raise ModelError(f"{output} has no registry. Give a model's folder, or the `output` that it was trained into.")
    with kept_apart():
        make_ready(output)
        mlflow.set_tracking_uri(places.tracking_uri(output))
        mlflow.set_registry_uri(os.environ.get("MLFLOW_REGISTRY_URI") if TEAM_STORE else None)  # type: ignore[arg-type]
        yield


def make_ready(output: Path) -> None:
    if any(
        address.startswith(("databricks", "uc:")) for address in (TEAM_STORE, os.environ.get("MLFLOW_REGISTRY_URI", ""))
    ):
        raise ParameterError(
            "MLflow is pointed at Databricks, whose registry takes neither weedsight's model names nor its tags. Set "
            "MLFLOW_TRACKING_URI to an MLflow server of your own, or unset it and MLFLOW_REGISTRY_URI."
        )
    if TEAM_STORE:
        return
    database, root = output / places.STORE / places.DATABASE, str(places.artifact_root(output))
    if not database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with atomic_write(database) as path:
            SqlAlchemyStore(places.sqlite_uri(path), root).engine.dispose()
    with closing(sqlite3.connect(database, timeout=60)) as store, store:
        ours = "SELECT artifact_location FROM experiments WHERE name = 'weedsight' AND artifact_location LIKE ?"
        for (old,) in store.execute(ours, [f"file:%/{places.STORE}/artifacts"]).fetchall():
            for table, column in LOCATIONS.items() if old != root else ():
                store.execute(
                    f"UPDATE {table} SET {column} = :root || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"root": root, "old": old},
                )
