"""Models are added to MLflow's registry, and found there by `name/version` or `name@alias`."""

import json
import logging
import re
import warnings
from importlib.metadata import distribution
from importlib.metadata import version as installed
from pathlib import Path
from typing import NamedTuple

import mlflow
from mlflow.exceptions import MlflowException

from weedsight.app import champions, serving
from weedsight.app.inputs import input_bands
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import SavedModel
from weedsight.core.environment import __version__
from weedsight.core.files import resolved
from weedsight.errors import ModelError

SAMPLE_PREFIX = "sample-"
_REFERENCE = re.compile(r"([^/@\\]+)(?:/(\d+)|@([\w-]+))?")
log = logging.getLogger(__name__)


class NewVersion(NamedTuple):
    """A model is to be registered under a `name`. One that `finds_weeds` gets a verdict."""

    model: SavedModel
    name: str
    tags: dict[str, object]
    finds_weeds: bool = True


def register(new: NewVersion) -> str:
    """Add a version as `challenger`, and as `champion` if there is none and it is not unfit. Return `name/version`."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    model, name = new.model, SAMPLE_PREFIX * new.model.card.synthetic + new.name
    outputs = [ColSpec(kind, column) for column, kind in serving.answer_columns(model.card).items()]
    inputs = [ColSpec("binary", column) for column in input_bands(model.card)]
    options = [ParamSpec(option, *kind) for option, kind in serving.OPTIONS.items()]
    warnings.filterwarnings("ignore", ".*input example was not provided")  # It would put a user's photo in the store.
    logged = mlflow.pyfunc.log_model(
        name=name,
        loader_module="weedsight.pyfunc",
        data_path=str(model.folder),
        signature=ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(options)),
        pip_requirements=[_requirement(), f"mlflow=={installed('mlflow')}"],
    )
    verdict, tags = verdict_on(model), new.tags | {"data_fingerprint": model.card.data_fingerprint}
    tags |= {"verdict": verdict.grade, "verdict.reason": verdict.reason} if new.finds_weeds else {}
    added = mlflow.register_model(logged.model_uri, name, tags={key: str(value) for key, value in tags.items()})
    client = mlflow.MlflowClient()
    if "champion" not in client.get_registered_model(name).aliases and tags.get("verdict") != "unfit":
        champions.set_first_champion(name, str(added.version))
    client.set_registered_model_alias(name, "challenger", added.version)
    log.info("Registered %s/%s.%s", name, added.version, f" It is {verdict}." * new.finds_weeds)
    return f"{name}/{added.version}"


def _requirement() -> str:
    """Name this very installation. By its name alone, a server would look for weedsight in a public index."""
    origin = json.loads(distribution("weedsight").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"weedsight @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"weedsight @ {origin['url']}" if origin else f"weedsight=={__version__}"


def fetch(reference: str, output: Path) -> SavedModel:
    """Open a model folder, or a registered version; a bare name means its champion."""
    folder, match = resolved(reference), _REFERENCE.fullmatch(reference)
    if (folder / "card.json").exists() or not match:
        return SavedModel.open(folder)
    client, (name, number, alias) = mlflow.MlflowClient(), match.groups()
    try:
        find = client.get_model_version if number else client.get_model_version_by_alias
        found = find(name, number or alias or "champion")
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        if not number and (alias or "champion") == "champion" and (unfit := _newest_unfit(name)):
            raise ModelError(unfit) from error
        known = [f"{m.name}@{a} (version {v})" for m in client.search_registered_models() for a, v in m.aliases.items()]
        hint = (
            f"It has {', '.join(known)}." if known else "Train one with --pipeline=swnet, or give the right `output`."
        )
        hint += " To map a flight with no labels and no model, use --pipeline=scout."
        raise ModelError(f"There is no model {reference} in the registry of {output}. {hint}") from error
    root = Path(mlflow.artifacts.download_artifacts(client.get_model_version_download_uri(name, found.version)))
    folder = root / mlflow.models.Model.load(root).flavors["python_function"]["data"]
    return SavedModel.open(folder, f"{name}/{found.version}", found.run_id or None)


def _newest_unfit(name: str) -> str | None:
    """Explain why a model that is registered has no champion."""
    if "'" in name:
        return None
    newest = mlflow.MlflowClient().search_model_versions(f"name = '{name}'", 1, ["version_number DESC"])
    if not newest or newest[0].tags.get("verdict") != "unfit":
        return None
    version = f"{name}/{newest[0].version}"
    return (
        f"{name} has no champion, since {version} is unfit to spray by: {newest[0].tags['verdict.reason']}. "
        f"Label more plants and train again, or name it as model={version}."
    )


class ModelChoice(NamedTuple):
    """It resolves the parameter `model`. Left out, that means `swnet`, or `sample-swnet` for `synthetic` data."""

    reference: str | None
    output: Path

    def model(self, synthetic: bool) -> SavedModel:
        """Return the named model, or else the champion, unless a newer version knows other classes and may be meant."""
        name = SAMPLE_PREFIX * synthetic + "swnet"
        model = fetch(self.reference or f"{name}@champion", self.output)
        if not self.reference:
            (version,) = mlflow.MlflowClient().search_model_versions(f"name = '{name}'", 1, ["version_number DESC"])
            newest = f"{name}/{version.version}"
            if newest != model.name and fetch(newest, self.output).card.classes != model.card.classes:
                cause = f"The newest model, {newest}, knows other classes than the champion, {model.name}."
                raise ModelError(f"{cause} Choose with model=.")
            if newest != model.name:
                advice = f"To use it, run --pipeline=promote, or give model={newest}."
                log.warning("%s is newer than the champion, %s, and is not used. %s", newest, model.name, advice)
        return model

    def with_champion(self, synthetic: bool, alias: str) -> tuple[SavedModel, SavedModel]:
        """Return the named version, for which a bare name means its `alias`, and the champion of that name."""
        reference = self.reference or SAMPLE_PREFIX * synthetic + "swnet"
        if not (model := fetch(reference + f"@{alias}" * (not set(reference) & set("/@")), self.output)).is_registered:
            raise ModelError(f"{reference} is a folder. Name a model in the registry, as in model=swnet/3.")
        return model, fetch(model.name.partition("/")[0], self.output)

    def champions(self, model: SavedModel) -> list[str]:
        """List the champions of a model's name so far, the present one last."""
        name = model.name.partition("/")[0]
        return [f"{name}/{version}" for version in champions.history(name)]
