"""No fault loses work: kills, a full disk, two runs at once, a moved output and pruning, with real processes."""

import json
import resource
import shutil
import subprocess
import time

import mlflow
import numpy as np
import pytest

from support import KEDRO, ROOT, Results, kedro_process, run
from weedsight.app import registry
from weedsight.app.places import tracking_uri
from weedsight.core.workspace import Workspace
from weedsight.data import sample
from weedsight.models import networks

SMALL = "network.encoder=test_resnet", "training.pretrained=false", "training.steps=40", "training.encoder_rate=3e-3"
SMALL = ",".join(f"swnet.{setting}" for setting in (*SMALL, "crop=64", "flips=false", "light=null"))


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    sample.write_field(folder := tmp_path_factory.mktemp("field"), 1, (1024, 1536))
    return folder / "field.tif"


def command(field, output):
    """From a labelled orthomosaic to a prescription."""
    return ["run", f"--params=source={field},output={output},{SMALL}"]


def finished(field, output, **options):
    process = kedro_process(*command(field, output), **options)
    return Results(output, process.stdout, process.stderr, process.returncode)


@pytest.fixture(scope="module")
def unbroken(field, tmp_path_factory):
    return finished(field, tmp_path_factory.mktemp("unbroken") / "out")


def figures(result):
    trained, mapped, prescribed = (json.loads(path.read_bytes()) for path in result.paths("Metrics"))
    return trained["test"], mapped["stands"], prescribed["treated_hectares"]


def assert_all_that_is_there_is_whole(output):
    for path in output.glob("0[5-8]*/**/*Z/[!.]*"):
        assert path.stat().st_size if path.is_file() else path.name == "restorer" or any(path.iterdir())
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        if path.name == "weed_map":
            assert (path / "map.json").exists()
    if (output / "mlflow/mlflow.db").exists():
        mlflow.set_tracking_uri(tracking_uri(output))
        for version in mlflow.MlflowClient().search_model_versions():
            networks.load(registry.fetch(f"{version.name}/{version.version}", output), "best")


STAGES = {
    "start": "mlflow/.partial*",
    "ingest": "02_intermediate/cache/*",
    "train": ".work/checkpoints/*/best.pt",
    "register": "mlflow/artifacts/models/*",
    "map": ".work/maps/*/*",
}
"""What shows that a stage has begun."""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_run_that_is_killed_at_any_moment_goes_on_to_the_same_result(field, unbroken, tmp_path, seed):
    """Five kills for each seed: one at a random moment of each stage."""
    rng = np.random.default_rng(seed)
    for stage, sign in STAGES.items():
        before = set(tmp_path.glob(sign))
        with subprocess.Popen([KEDRO, *command(field, tmp_path)], cwd=ROOT, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and set(tmp_path.glob(sign)) <= before:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.15))
            process.kill()
        assert process.returncode == -9, stage
        assert_all_that_is_there_is_whole(tmp_path)
    assert figures(finished(field, tmp_path)) == figures(unbroken)


@pytest.mark.slow
def test_a_full_disk_is_named_and_harms_nothing(field, unbroken, tmp_path):
    """A limit on the size of files stands in for it."""
    output = shutil.copytree(unbroken.output, tmp_path / "out")
    full = finished(field, output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20,) * 2))
    assert "The disk is full" in full.stderr
    assert "Traceback" not in full.stderr
    assert_all_that_is_there_is_whole(output)
    assert figures(finished(field, output)) == figures(unbroken)


@pytest.mark.slow
def test_two_runs_at_once_into_one_new_output(field, unbroken, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([KEDRO, *command(field, tmp_path)], cwd=ROOT, **pipes) for _ in range(2)]
    results = [Results(tmp_path, *process.communicate(), process.returncode) for process in processes]
    assert figures(results[0]) == figures(results[1]) == figures(unbroken)
    assert {result.metrics["model"] for result in results} == {"sample-swnet/1", "sample-swnet/2"}


def test_a_moved_and_pruned_output_keeps_working_within_itself(field, unbroken, tmp_path):
    first, moved = shutil.copytree(unbroken.output, tmp_path / "first"), tmp_path / "50% [moved]"
    untouched = set(unbroken.output.rglob("*"))
    older = run("prescribe", first, source=field, rate=50).path("Prescription")
    newer = run("prescribe", first, source=field, rate=60).path("Prescription")
    first.rename(moved)
    (moved / ".work/staged-by-a-killed-run").mkdir()
    other = Workspace(moved).announce_run()
    assert "Another run" in run("prune", moved).stderr
    other.release()
    assert run("prune", moved).metrics["megabytes"]["Old versions"] > 0
    assert [(moved / path.relative_to(first)).exists() for path in (older, newer)] == [False, True]
    assert [path.name for path in (moved / ".work").iterdir()] == ["runs"]
    assert (
        run("swnet", moved, "--from-nodes=swnet.evaluate", source=field, extra=SMALL).metrics["test"]
        == unbroken.metrics["test"]
    )
    assert run("map", moved, source=field).metrics["stands"] == figures(unbroken)[1]
    assert not first.exists()
    assert set(unbroken.output.rglob("*")) == untouched


def test_a_model_that_finds_no_weeds_registers_nothing(field, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "weedsight.tasks.segmentation.predictor.SegmentationPredictor.weed_probability", lambda _, layers: layers[0] * 0
    )
    assert (
        "finds none of the weeds"
        in run("swnet", tmp_path, source=field, extra=f"{SMALL},swnet.training.steps=2").stderr
    )
    assert not mlflow.MlflowClient(tracking_uri(tmp_path)).search_registered_models()
