"""These are the ways in from outside a checkout: `weedsight.load`, `weedsight.run` and the command `weedsight`.

Importing this module costs nothing, since every `import weedsight` does it.
"""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.core.environment import PACKAGED_CONF
from weedsight.core.files import resolved
from weedsight.core.workspace import Workspace

if TYPE_CHECKING:
    from weedsight.app.model import Model


@dataclass(frozen=True)
class Run:
    """A finished run has the `paths` that the command prints, by title: `Model`, `Report`, `Weed map` and so on."""

    paths: dict[str, list[Path]]

    def path(self, title: str) -> Path:
        """Return the last path with a title."""
        return self.paths[title][-1]

    @property
    def metrics(self) -> dict[str, Any]:
        """Read the last pipeline's metrics.json."""
        return json.loads(self.path("Metrics").read_bytes())


def load(model: str | Path = "swnet@champion", output: str | Path | None = None, device: str | None = None) -> Model:
    """Load a trained model.

    Args:
        model: A model folder, or `name/version` or `name@alias` in the registry.
        output: The folder that has the registry, and that keeps the converted network. By default, that of `kedro run`.
        device: Such as `cpu` or `cuda:1`, for this process from now on. By default, a GPU if PyTorch can run on it.
    """
    from weedsight.app.model import Model
    from weedsight.core.card import SavedModel
    from weedsight.core.hardware import choose_device

    choose_device(device)
    if ((folder := resolved(model)) / "card.json").exists():
        workspace = Workspace(output or "data")
        return Model(SavedModel.open(folder), workspace.cache, workspace.misfits)
    from weedsight.app import registry, store
    from weedsight.app.configuration import LayeredLoader

    workspace = Workspace(output or LayeredLoader("conf")["parameters"]["output"])
    with store.opened(workspace.root):
        return Model(registry.fetch(str(model), workspace.root), workspace.cache, workspace.misfits)


def run(pipeline: str = "__default__", env: str | None = None, **parameters: Any) -> Run:
    """Run a pipeline, as `kedro run` does.

    Args:
        pipeline: Its name, such as `swnet`, `map` or `prescribe`. The default runs those three.
        env: A folder of `conf` whose settings lie on top, such as `paper`.
        parameters: Those of `--params`. A recipe's settings are nested, as in `swnet={"training": {"batch": 12}}`.
    """
    _configure()
    from kedro.framework.project import settings

    from weedsight.app import store

    given = json.loads(json.dumps(parameters, default=os.fspath))
    with store.kept_apart(), settings.SESSION_CLASS.create(Path.cwd(), False, env, given) as session:
        session.run(pipeline_names=[pipeline])
    return Run(settings.HOOKS[0].results)


def main() -> None:
    _configure()
    from weedsight.app import cli

    if sys.argv[1:2] == ["review"]:
        cli.review(sys.argv[2:], prog_name="weedsight review")
    else:
        cli.run(prog_name="weedsight")


def _configure() -> None:
    if not Path("conf/logging.yml").exists():
        os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(PACKAGED_CONF / "logging.yml"))
    from kedro.framework import project

    if project.PACKAGE_NAME != "weedsight":
        project.configure_project("weedsight")
