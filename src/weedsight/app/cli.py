"""This is `kedro run`. It reads parameters as people type them, and shows a user's mistake without a traceback."""

import atexit
import gc
import re
import sys
import traceback
from typing import Any

import click
from kedro.framework.cli.project import run as kedro_run
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from weedsight.app.typed_values import typed_value
from weedsight.errors import WeedsightError, first_line

FIRST_STEPS = """\
Take a flight with no labels to the sprayer's files:

  {run} --params=source=field.tif,rate=200

Look at its map, correct it and check it, in the browser:

  weedsight review field.tif

Or train a model on labelled photos, map a flight with it, and write those files:

  {run} --pipeline=swnet --params=source=my_photos,pixel_size=0.0025
  {run} --pipeline=map --params=source=field.tif
  {run} --pipeline=prescribe --params=source=field.tif,rate=200

The newest results are then in data/models and data/fields. With no options, it does those three on a sample field.
Other pipelines: scout, uav, xpressweed, ccnn, evaluate, predict, export, promote, rollback, tiles, fetch and prune;
and for trials, plots and compare.

"""
TEXT = {"source", "test", "output", "model", "base", "leaves", "prior", "boundary", "cluster", "repository"}
TEXT |= {"marks", "crop", "heading", "customer", "farm", "field_name", "product", "dose"}
TEXT |= {"plots", "treatment", "control", "before", "prescription"}
"""These parameters stay as typed: YAML would make a number of the folder `2024_05_01`."""
_BETWEEN_FILES = re.compile(r"(?:(?<=\.shp)|(?<=\.gpkg)|(?<=json)|(?<=\.zip)|(?<=\.kml))['\"]?\s*,", re.IGNORECASE)
_NO_MEMORY = r"MemoryError|bad_alloc|can't allocate memory|Insufficient memory|Failed to allocate|out of memory"
_FULL_DISK = r"No space left|disk (is full|I/O)|not enough space|quota exc|File too large|requested and \d+ written"


def parse_parameters(_context: click.Context, _option: click.Parameter, given: tuple[Any, ...]) -> dict[str, Any]:
    """Read `--params`. A comma starts a new parameter only before `key=`, so `targets=dock,thistle` is a list."""
    values: dict[str, Any] = {}
    for item in (item for text in given for item in re.split(r",(?=\s*[\w.]+\s*=)", text)):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise click.BadParameter(f"'{item}' is not of the form key=value")
        if key == "no_spray":
            files = _BETWEEN_FILES.split(value[1:-1] if value[0] + value[-1] == "[]" else value)
            values.setdefault(key, []).extend(file.strip().strip("'\"") for file in files if file)
        elif key in values:
            raise click.BadParameter(f"`{key}` is given twice. Give it once; a list is written {key}=a,b")
        else:
            try:
                values[key] = value.strip("'\"") if key in TEXT else typed_value(value, as_text=key == "targets")
            except YAMLError as error:
                raise click.BadParameter(f"'{item}' cannot be read. Check its brackets and quotes") from error
    parameters = OmegaConf.create()
    for key, value in values.items():
        try:
            OmegaConf.update(parameters, key, value)
        except (OmegaConfBaseException, ValueError, TypeError, LookupError) as error:
            raise click.BadParameter(f"`{key}` cannot be set ({first_line(error)})") from error
    return dict(OmegaConf.to_container(parameters))  # type: ignore[arg-type]


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # It would print each of its objects as a leak.
        gc.freeze()


def _run(pipeline: str | None, pipelines: list[str], **options: Any) -> Any:
    # Searching all the libraries' objects for garbage, as they load and at exit, takes a quarter of a short run.
    gc.set_threshold(2000, 10, 1000)
    atexit.register(_skip_last_collection)
    try:
        return kedro_run.callback(pipeline=None, pipelines=[*pipelines, *filter(None, [pipeline])], **options)  # type: ignore[misc]
    except WeedsightError as error:
        raise click.ClickException(str(error)) from error
    except Exception as error:
        told = "".join(traceback.format_exception(error))  # Each library has its own words.
        if re.search(_NO_MEMORY, told, re.I):
            raise click.ClickException(
                "The memory is full. Give smaller photos or fewer classes, or in training a smaller `batch` or `crop`."
            ) from error
        if re.search(_FULL_DISK, told, re.I):
            raise click.ClickException(
                "The disk is full, or a file is too large for it. Nothing finished is harmed. "
                "Free some space, as with --pipeline=prune, and run the same command again."
            ) from error
        raise


class RunCommand(click.Command):
    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(FIRST_STEPS.format(run=ctx.command_path))
        super().format_help(ctx, formatter)


_params = click.Option(["--params"], multiple=True, callback=parse_parameters, help="key=value,key=value")
_options = [*(option for option in kedro_run.params if option.name != "params"), _params]
run = RunCommand("run", kedro_run.context_settings, _run, _options)


@click.command()
@click.argument("field")
@click.option("--output", help="The folder of the results, as for a run.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any that is free.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def review(field: str, output: str | None, port: int, no_browser: bool) -> None:
    """Look at a flight and its weed map in the browser: correct it, check it, and prescribe by it."""
    from weedsight.app.review.server import serve

    try:
        serve(field, output, port, not no_browser)
    except WeedsightError as error:
        raise click.ClickException(str(error)) from error


cli = click.Group(commands=[run, review])
