"""MLflow's store under `output`: made whole or not at all, and true to its place when `output` is moved or copied."""

import sqlite3
from contextlib import closing
from pathlib import Path

from weedsight.files import whole
from weedsight.pipelines import places

LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""Where MLflow keeps absolute addresses, by table."""


def make_ready(output: Path) -> None:
    if places.TEAM_STORE:
        return
    database, root = output / places.STORE / places.DATABASE, str(places.artifact_root(output))
    if not database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with whole(database) as path:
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
