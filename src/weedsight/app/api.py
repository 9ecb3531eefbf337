"""The ways in from outside a checkout: `weedsight.load`, `weedsight.run` and the command `weedsight`.

Importing this costs nothing, since every `import weedsight` does.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weedsight.app.model import Model

CACHE, MISFITS = Path("02_intermediate", "cache"), Path("08_reporting", "misfits")


@dataclass(frozen=True)
class Run:
    """`paths` are what the command prints, by title: `Model`, `Report`, `Weed map` and so on."""

    paths: dict[str, list[Path]]

    def path(self, title: str) -> Path:
        return self.paths[title][-1]

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads(self.path("Metrics").read_bytes())


def load(model: str | Path = "swnet@champion", output: str | Path | None = None) -> "Model":
    """A model folder, or `name/version` or `name@alias` in the registry of `output`."""
    from weedsight.app.model import Model
    from weedsight.core.card import SavedModel

    if ((folder := Path(model).expanduser()) / "card.json").exists():
        output = Path(output or "data").expanduser().resolve()
        return Model(SavedModel.open(folder.resolve()), output / CACHE, output / MISFITS)
    from weedsight.app import registry, store
    from weedsight.app.configuration import LayeredLoader

    output = Path(output or LayeredLoader("conf")["globals"]["output"]).expanduser().resolve()
    with store.opened(output):
        return Model(registry.fetch(str(model), output), output / CACHE, output / MISFITS)


def run(pipeline: str = "__default__", env: str | None = None, **parameters: Any) -> Run:
    """As `kedro run`. A recipe's settings are nested, as in `swnet={"training": {"batch": 12}}`."""
    _configure()
    from kedro.framework.session import KedroSession

    from weedsight.app import store
    from weedsight.settings import HOOKS

    given = json.loads(json.dumps(parameters, default=os.fspath))
    with store.kept_apart(), KedroSession.create(Path.cwd(), False, env, given) as session:
        session.run(pipeline_names=[pipeline])  # type: ignore[call-arg]
    return Run(HOOKS[0].results)


def main() -> None:
    _configure()
    from weedsight import cli

    cli.run(prog_name="weedsight")


def _configure() -> None:
    from weedsight.core.environment import PACKAGED_CONF

    if not Path("conf/logging.yml").exists():
        os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(PACKAGED_CONF / "logging.yml"))
    from kedro.framework import project

    if project.PACKAGE_NAME != "weedsight":
        project.configure_project("weedsight")
