"""Shared fixtures. One real `kedro run` on the sample field gives the model that most tests use."""

import os

import pytest

import weedsight  # noqa: F401 - switches usage reports off before anything else is imported
from support import QUICK, TINY_CCNN, Results, kedro_process, run, write_plant_folders
from weedsight.models.card import SavedModel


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
