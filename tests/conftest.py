"""Shared fixtures. One real `kedro run` on the sample field gives the model that most tests use."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import weedsight  # noqa: F401 - switches usage reports off before anything else is imported
from servers import GDAL_ON_LOOPBACK, Guard
from support import QUICK, TINY_CCNN, Results, kedro_process, run, write_plant_folders
from weedsight.core.card import SavedModel

os.environ.update(GDAL_ON_LOOPBACK)


@pytest.fixture(autouse=True)
def _own_store():
    """MLflow leaves a run's store in the environment, where the next process would take it for a team's server."""
    yield
    for name in [name for name in os.environ if name.endswith(("_URI", "_EXPERIMENT_ID")) and "MLFLOW" in name]:
        del os.environ[name]


@pytest.fixture(scope="session")
def sample_run(tmp_path_factory):
    output = tmp_path_factory.mktemp("sample") / "out put 100%"
    process = kedro_process("run", f"--params=output={output},{QUICK},swnet.training.steps=240")
    assert process.returncode == 0, process.stderr
    return Results(output, process.stdout, process.stderr)


@pytest.fixture(scope="session")
def model(sample_run):
    return SavedModel.open(sample_run.path("Model"), "sample-swnet/1")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def plant_run(tmp_path_factory):
    """A small classifier of coloured discs."""
    root = tmp_path_factory.mktemp("plants")
    return run("ccnn", root / "out", source=write_plant_folders(root / "plants"), extra=TINY_CCNN)


@pytest.fixture(scope="session")
def photos(sample_run):
    return sample_run.output / "01_raw/sample-0/photos"


@pytest.fixture
def guarded(tmp_path):
    """Runs kedro under the guard. Returns what it imported, and fails if it called out."""
    guard = Guard(tmp_path / "home")

    def guarded(*arguments):
        process = kedro_process(*arguments, env=guard.env)
        assert process.returncode == 0, process.stderr
        assert guard.attempts == []
        return guard.modules

    return guarded


@pytest.fixture
def browser(tmp_path):
    """A `page` that reaches loopback alone. `screenshot` keeps its picture, in WEEDSIGHT_SCREENSHOTS if that is set."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--no-proxy-server"]
    folder = Path(os.environ.get("WEEDSIGHT_SCREENSHOTS", tmp_path))
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=quiet) as program:
        page = program.new_page(viewport={"width": 1500, "height": 1000})
        yield SimpleNamespace(
            page=page, screenshot=lambda name: page.screenshot(path=folder / f"{name}.png", full_page=True)
        )
