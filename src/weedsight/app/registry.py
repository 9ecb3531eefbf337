"""Models in MLflow's registry, by `name/version` or `name@alias`."""

import json
import logging
import re
import warnings
from importlib.metadata import distribution
from importlib.metadata import version as installed
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException

from weedsight.app import champions
from weedsight.app.parameters import Parameters
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import SavedModel
from weedsight.core.environment import __version__
from weedsight.errors import ModelError

SAMPLE_PREFIX = "sample-"
_REFERENCE = re.compile(r"([^/@\\]+)(?:/(\d+)|@([\w-]+))?")
log = logging.getLogger(__name__)


def register(model: SavedModel, name: str, tags: dict[str, object], finds_weeds: bool = True) -> str:
    """Add a version as `challenger`, and as `champion` if there is none and it is not unfit. Returns `name/version`."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    from weedsight import pyfunc
    from weedsight.app.model import input_bands

    name = SAMPLE_PREFIX * model.card.synthetic + name
    outputs = [ColSpec(kind, column) for column, kind in pyfunc.OUTPUTS[model.card.task].items()]
    inputs = [ColSpec("binary", column) for column in input_bands(model.card)]
    options = [ParamSpec(option, *kind) for option, kind in pyfunc.OPTIONS.items()]
    warnings.filterwarnings("ignore", ".*input example was not provided")  # It would put a user's photo in the store.
    logged = mlflow.pyfunc.log_model(
        name=name,
        loader_module=pyfunc.__name__,
        data_path=str(model.folder),
        signature=ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(options)),
        pip_requirements=[_requirement(), f"mlflow=={installed('mlflow')}"],
    )
    verdict = verdict_on(model)
    tags = tags | {"data_fingerprint": model.card.data_fingerprint}
    tags |= {"verdict": verdict.grade, "verdict.reason": verdict.reason} if finds_weeds else {}
    added = mlflow.register_model(logged.model_uri, name, tags={key: str(value) for key, value in tags.items()})
    client = mlflow.MlflowClient()
    if "champion" not in client.get_registered_model(name).aliases and not (finds_weeds and verdict.grade == "unfit"):
        champions.set_first_champion(name, str(added.version))
    client.set_registered_model_alias(name, "challenger", added.version)
    log.info("Registered %s/%s.%s", name, added.version, f" It is {verdict}." * finds_weeds)
    return f"{name}/{added.version}"


def _requirement() -> str:
    """This very installation. By its name alone, a server would look for weedsight in a public index."""
    origin = json.loads(distribution("weedsight").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"weedsight @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"weedsight @ {origin['url']}" if origin else f"weedsight=={__version__}"


def find(name: str, synthetic: bool, tag: str, value: str) -> str | None:
    """The newest version with a tag, as `name/version`."""
    name = SAMPLE_PREFIX * synthetic + name
    versions = mlflow.MlflowClient().search_model_versions(
        f"name = '{name}' AND tag.{tag} = '{value}'", 1, ["version_number DESC"]
    )
    return f"{name}/{versions[0].version}" if versions else None


def fetch(reference: str, output: Path) -> SavedModel:
    """A model folder, or a registered version; a bare name means its champion."""
    folder, match = Path(reference).expanduser(), _REFERENCE.fullmatch(reference)
    if (folder / "card.json").exists() or not match:
        return SavedModel.open(folder.resolve())
    client, (name, number, alias) = mlflow.MlflowClient(), match.groups()
    try:
        found = (
            client.get_model_version(name, number)
            if number
            else client.get_model_version_by_alias(name, alias or "champion")
        )
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        if not number and (alias or "champion") == "champion" and (unfit := _newest_unfit(name)):
            raise ModelError(unfit) from error
        known = [f"{m.name}@{a} (version {v})" for m in client.search_registered_models() for a, v in m.aliases.items()]
        raise ModelError(
            f"There is no model {reference} in the registry of {output}. "
            + (
                f"It has {', '.join(known)}."
                if known
                else "Train one with --pipeline=swnet, or give the right `output`."
            )
        ) from error
    root = Path(mlflow.artifacts.download_artifacts(client.get_model_version_download_uri(name, found.version)))
    return SavedModel.open(
        root / mlflow.models.Model.load(root).flavors["python_function"]["data"],
        f"{name}/{found.version}",
        found.run_id or None,
    )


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


def registered(reference: str, output: Path) -> SavedModel:
    if (model := fetch(reference, output)).name == str(model.folder):
        raise ModelError(f"{reference} is a folder. Name a model in the registry, as in model=swnet/3.")
    return model


def retag(version: str, prefix: str, tags: dict[str, object]) -> None:
    """Replace those tags of `name/version` that have the prefix."""
    client, (name, number) = mlflow.MlflowClient(), version.split("/")
    for key in client.get_model_version(name, number).tags:
        if key.startswith(f"{prefix}."):
            client.delete_model_version_tag(name, number, key)
    for key, value in tags.items():
        client.set_model_version_tag(
            name, number, f"{prefix}.{key}", round(value, 4) if isinstance(value, float) else value
        )


def default_name(synthetic: bool) -> str:
    return SAMPLE_PREFIX * synthetic + "swnet"


def chosen_model(parameters: Parameters, synthetic: bool) -> SavedModel:
    """`model`, or else the champion, unless a newer version knows other classes and may be the one meant."""
    if parameters.model:
        model = fetch(parameters.model, parameters.output)
    else:
        name = default_name(synthetic)
        model = fetch(f"{name}@champion", parameters.output)
        versions = mlflow.MlflowClient().search_model_versions(f"name = '{name}'", 1, ["version_number DESC"])
        if (newest := f"{name}/{versions[0].version}") != model.name and fetch(
            newest, parameters.output
        ).card.classes != model.card.classes:
            raise ModelError(
                f"The newest model, {newest}, knows other classes than the champion, {model.name}. Choose with model=."
            )
    log.info("Using %s.", model.name)
    mlflow.set_tags({"model": model.name, "model_run": model.run, "data_fingerprint": model.card.data_fingerprint})
    return model
