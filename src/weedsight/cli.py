"""`kedro run`, with parameters read as people type them and a user's mistake shown without a traceback."""

import copy
import re
from typing import Any

import click
from kedro.framework.cli.project import run as kedro_run
from omegaconf import OmegaConf

from weedsight.errors import WeedsightError

TEXT = {"source", "test", "output", "model", "base", "leaves", "prior", "boundary", "no_spray"}
"""These stay as typed: YAML would make a number of the folder `2024_05_01`."""


def parse_parameters(_context: click.Context, _option: click.Parameter, given: tuple[Any, ...]) -> dict[str, Any]:
    """A comma starts a new parameter only before `key=`, so `targets=dock,thistle` is a list."""
    parameters = OmegaConf.create()
    for item in (item for text in given for item in re.split(r",(?=\s*[\w.]+\s*=)", text)):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise click.BadParameter(f"'{item}' is not of the form key=value")
        if key in TEXT:
            parameters[key] = value.strip("'\"")
        else:
            parameters.merge_with_dotlist(
                [f"{key}=[{value}]" if "," in value and value[0] not in "[{'\"" else f"{key}={value}"]
            )
    return dict(OmegaConf.to_container(parameters))  # type: ignore[arg-type]


def _run(pipeline: str | None, pipelines: list[str], **options: Any) -> Any:
    try:
        return kedro_run.callback(pipeline=None, pipelines=[*pipelines, *filter(None, [pipeline])], **options)  # type: ignore[misc]
    except WeedsightError as error:
        raise click.ClickException(str(error)) from error


run = copy.copy(kedro_run)
run.callback = _run
run.params = [option for option in kedro_run.params if option.name != "params"]
run.params.append(click.Option(["--params"], multiple=True, callback=parse_parameters, help="key=value,key=value"))
cli = click.Group(commands=[run])
