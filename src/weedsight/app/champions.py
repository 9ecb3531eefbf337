"""The alias `champion` is moved here, and its history kept. It may also be moved in MLflow's UI at any time."""

from typing import Any, Literal, NamedTuple

import mlflow

from weedsight.errors import ModelError

ALIAS, HISTORY = "champion", "champions"


def history(name: str) -> list[str]:
    """List the champions so far, the present one last. Where no tag lists them, the first version was the first."""
    client = mlflow.MlflowClient()
    model = client.get_registered_model(name)
    versions = sorted(int(one.version) for one in client.search_model_versions(f"name = '{name}'"))
    earlier = model.tags.get(HISTORY, str(versions[0])).split(",")
    present = [str(model.aliases[ALIAS])] if ALIAS in model.aliases else []
    return [one for one in earlier if int(one) in versions and one not in present] + present


def set_first_champion(name: str, version: str) -> None:
    _set(name, [version], version)


class ChampionChange(NamedTuple):
    """A promotion or a rollback moves the alias from the version `former` to `new`, both as `name/version`.

    `tags` replace those of the version `tagged` that begin with the `kind`.
    """

    kind: Literal["promotion", "rollback"]
    former: str
    new: str
    tagged: str
    tags: dict[str, Any]

    def apply(self) -> None:
        client, (name, version) = mlflow.MlflowClient(), self.tagged.split("/")
        if self.new != self.former:
            if f"{name}/{(earlier := history(name))[-1]}" != self.former:
                raise ModelError(f"The champion of {name} changed during this run. Run it again.")
            _set(name, earlier[:-1] if self.kind == "rollback" else earlier, self.new.partition("/")[2])
        for key in client.get_model_version(name, version).tags:
            if key.startswith(f"{self.kind}."):
                client.delete_model_version_tag(name, version, key)
        for key, value in self.tags.items():
            rounded = round(value, 4) if isinstance(value, float) else value
            client.set_model_version_tag(name, version, f"{self.kind}.{key}", rounded)


def _set(name: str, earlier: list[str], champion: str) -> None:
    """Move the alias. In this order, a kill between the steps loses nothing of the history."""
    client = mlflow.MlflowClient()
    client.set_registered_model_tag(name, HISTORY, ",".join(earlier))
    client.set_registered_model_alias(name, ALIAS, champion)
    client.set_registered_model_tag(name, HISTORY, ",".join([*(one for one in earlier if one != champion), champion]))
