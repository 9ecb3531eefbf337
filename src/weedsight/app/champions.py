"""The alias `champion`, and the versions that held it. It may also be moved in MLflow's UI at any time."""

import mlflow

from weedsight.errors import ModelError

ALIAS, HISTORY = "champion", "champions"


def history(name: str) -> list[str]:
    """The champions so far, the present one last. Where no tag lists them, the first version was the first."""
    client = mlflow.MlflowClient()
    model = client.get_registered_model(name)
    versions = sorted(int(one.version) for one in client.search_model_versions(f"name = '{name}'"))
    earlier = model.tags.get(HISTORY, str(versions[0])).split(",")
    present = [str(model.aliases[ALIAS])] if ALIAS in model.aliases else []
    return [one for one in earlier if int(one) in versions and one not in present] + present


def set_first_champion(name: str, version: str) -> None:
    _set(name, [version], version)


def set_champion(name: str, version: str, over: str) -> None:
    if (champions := history(name))[-1] != over:
        raise ModelError(f"The champion of {name} changed while the two were scored. Run this again.")
    _set(name, champions, version)


def roll_back(name: str) -> tuple[str, str]:
    """Returns the version that was champion, and the one that now is."""
    if len(champions := history(name)) < 2:
        raise ModelError(f"{name} had no champion before version {champions[-1]}.")
    _set(name, champions[:-1], champions[-2])
    return champions[-1], champions[-2]


def _set(name: str, earlier: list[str], champion: str) -> None:
    """In this order, a kill between the steps loses nothing of the history."""
    client = mlflow.MlflowClient()
    client.set_registered_model_tag(name, HISTORY, ",".join(earlier))
    client.set_registered_model_alias(name, ALIAS, champion)
    client.set_registered_model_tag(name, HISTORY, ",".join([*(one for one in earlier if one != champion), champion]))
