"""The commands that users type."""

import io
import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from support import KEDRO, QUICK, ROOT, TINY, Results, kedro_process, parameters, run
from weedsight.app.places import tracking_uri
from weedsight.core.card import SavedModel
from weedsight.data import sample
from weedsight.errors import ParameterError


def test_plain_kedro_run_takes_the_sample_to_a_prescription(sample_run):
    trained, mapped, prescribed = (json.loads(path.read_bytes()) for path in sample_run.paths("Metrics"))
    assert trained["test"]["iou"]["weed"] > 0.7
    assert trained["fast"]["test"]["iou"]["weed"] > 0.7
    assert trained["model"] == mapped["model"] == prescribed["model"] == "sample-swnet/1"
    assert 0.3 < prescribed["saving"] < 0.95
    assert list(sample_run.path("Prescription").glob("john_deere/Rx/SYNTHETIC_flight_field_*.shp"))
    for page in (*sample_run.paths("Report"), sample_run.path("Data report")):
        text = page.read_text("utf-8")
        assert "synthetic sample" in text
        assert set(re.findall(r'(?:src|href)="(\w+)', text)) == {"data"}


def test_mlflow_has_parameters_curves_system_metrics_and_pictures(sample_run):
    client = mlflow.MlflowClient(tracking_uri(sample_run.output))
    version = client.get_model_version("sample-swnet", "1")
    tracked = client.get_run(version.run_id)
    assert "champion" in version.aliases
    assert (tracked.info.status, tracked.data.params["swnet.training.steps"]) == ("FINISHED", "240")
    assert len(client.get_metric_history(version.run_id, "val.weed_iou")) == 3
    assert tracked.data.metrics["test.iou.weed"] == sample_run.metrics["test"]["iou"]["weed"]
    assert any(name.startswith("system/") for name in tracked.data.metrics)
    assert "swnet/worst_1.jpg" in [file.path for file in client.list_artifacts(version.run_id, "swnet")]


def test_evaluate_repeats_the_training_runs_scores(sample_run):
    scores = run("evaluate", sample_run.output).metrics["test"]
    assert scores["images"] == 6
    assert scores["iou"] == pytest.approx(sample_run.metrics["test"]["iou"], abs=0.005)


def test_evaluate_says_when_the_model_learned_from_the_images(sample_run, photos):
    assert "learned from every one" in run("evaluate", sample_run.output, source=photos / "train").report


def test_predict_and_the_pyfunc_give_the_same_classes(sample_run, photos):
    result = run("predict", sample_run.output, source=photos / "test", model="sample-swnet/1")
    predicted = np.array(Image.open(result.path("Predictions") / "classes/patch_0002.png"))
    truth = np.array(Image.open(photos / "test/GT/patch_0002.png"))[..., 0] > 0
    assert ((predicted == 1) == truth).mean() > 0.98

    mlflow.set_tracking_uri(tracking_uri(sample_run.output))
    files = {
        column: [(photos / "test" / folder / "patch_0002.png").read_bytes()]
        for column, folder in (("image", "Imgs"), ("nir", "NIR"))
    }
    answer = mlflow.pyfunc.load_model("models:/sample-swnet@champion").predict(pd.DataFrame(files))
    assert (np.array(Image.open(io.BytesIO(answer["classes"][0]))) == predicted).mean() > 0.998
    assert answer["doubts"][0] == "the model learned from the synthetic sample, and is wrong on any real image"


def test_a_new_rate_runs_no_model_and_nothing_calls_out(sample_run, guarded):
    assert not {"torch", "openvino"} & guarded(
        "run", "--pipeline=prescribe", f"--params=output={sample_run.output},rate=90"
    )


def test_export_calls_nothing_out(plant_run, guarded):
    given = f"--params=output={plant_run.output},model=ccnn@champion"
    assert "onnxruntime" in guarded("run", "--pipeline=export", given)


def test_listing_pipelines_imports_nothing_heavy(guarded):
    assert not {"torch", "rasterio", "openvino", "sklearn", "ray"} & guarded("registry", "list")


def test_training_on_photos_needs_no_geodata_and_a_second_prediction_no_torch(guarded, tmp_path):
    output = f"--params=output={tmp_path / 'output'}"
    training = f"--params={QUICK},swnet.training.steps=30,swnet.light=null,swnet.flips=false"
    assert not {"rasterio", "openvino", "geopandas"} & guarded("run", "--pipeline=swnet", output, training)
    assert "openvino" in guarded("run", "--pipeline=predict", output)
    assert "torch" not in guarded("run", "--pipeline=predict", output)


def test_a_killed_training_goes_on(tmp_path):
    arguments = [
        "run",
        "--pipeline=swnet",
        f"--params=output={tmp_path},{QUICK},swnet.training.steps=60,swnet.light=null",
    ]
    with subprocess.Popen([KEDRO, *arguments], cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob(".work/checkpoints/*/best.pt")):
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "06_models").exists()
    again = kedro_process(*arguments)
    assert re.search(r"Going on from step [24]0 ", again.stderr)
    assert Results(tmp_path, again.stdout, again.stderr, again.returncode).metrics["model"] == "sample-swnet/1"


def test_a_later_version_is_the_challenger_and_other_classes_need_a_choice(model, tmp_path):
    first = run("swnet", tmp_path, base=model.folder, extra=TINY)
    assert first.metrics["test"]["weed_iou"] > 0.6
    run("swnet", tmp_path, extra=f"{QUICK},swnet.training.steps=30,swnet.classes=weed,swnet.light=null").path("Model")
    aliases = mlflow.MlflowClient(tracking_uri(tmp_path)).get_registered_model("sample-swnet").aliases
    assert {alias: int(version) for alias, version in aliases.items()} == {"champion": 1, "challenger": 2}
    assert "knows other classes" in run("predict", tmp_path).stderr


def test_from_nodes_resumes_only_on_the_same_source(sample_run, photos):
    assert "holds no swnet." in run("swnet", sample_run.output, "--from-nodes=swnet.write_report", source=photos).stderr
    assert run("swnet", sample_run.output, "--from-nodes=swnet.write_report").metrics == sample_run.metrics


def test_the_paper_recipe_trains_and_maps_without_pretrained_weights(tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 2, "val": 1, "test": 1})
    small = f"{TINY},swnet.resize=64"
    card = SavedModel.open(
        run("swnet", tmp_path / "out", "--env=paper", source=tmp_path / "photos", extra=small).path("Model")
    ).card
    assert ([plant.name for plant in card.classes], list(card.networks)) == (["weed"], ["best"])
    assert [(band.mean, band.std) for band in card.bands[::3]] == [(0.485, 0.229), (0.5, 0.5)]
    sample.write_field(tmp_path / "flight", 0, (300, 400))
    untrained = {"model": "sample-swnet/1", "overrule": "true"}
    assert list(run("map", tmp_path / "out", source=tmp_path / "flight/field.tif", **untrained).metrics["stands"]) == [
        "weed"
    ]


def test_an_orthomosaic_goes_from_its_labels_to_a_prescription(model, tmp_path):
    sample.write_field(tmp_path / "flight", 1, (1024, 1536))
    result = run(
        "__default__", tmp_path / "out", source=tmp_path / "flight/field.tif", base=model.folder, rate=120, extra=TINY
    )
    assert result.metrics["test"]["iou"]["crop"] > 0.6
    assert "120 L/ha" in (result.path("Prescription") / "operator_sheet.html").read_text("utf-8")


def test_the_ablation_fills_the_papers_tables(tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 2, "val": 1, "test": 1}, 128)
    result = run("swnet_ablation", tmp_path / "out", source=tmp_path / "photos", extra=f"{TINY},swnet.training.steps=2")
    arms = result.metrics["test"]
    assert list(arms) == ["U-Net", "FPN", "DeepLabV3+", "Vis", "NIR", "Vis+NIR", "Edge", "CBAM", "Edge+CBAM"]
    assert len({arm["mae"] for arm in arms.values()}) == 8
    assert arms["Vis+NIR"] == arms["Edge+CBAM"]


def test_plots_of_only_crop_or_only_weeds_are_recognised(model, tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 4, "val": 2, "test": 2})
    for number, path in enumerate(sorted(tmp_path.glob("photos/*/GT/*.png"))):
        mask = np.array(Image.open(path))
        mask[..., number % 2] = 0
        Image.fromarray(mask).save(path)
    result = run("swnet", tmp_path / "out", source=tmp_path / "photos", base=model.folder, extra=TINY)
    assert "only crop or only weeds" in result.report
    assert not model.card.pure_plots


def test_tiles_are_cut(sample_run):
    assert len(list(run("tiles", sample_run.output).path("Tiles").glob("images/*.png"))) == 6


def test_a_sample_model_is_refused_on_other_data(sample_run, photos, tmp_path):
    real = shutil.copytree(photos / "test", tmp_path / "a" / "real")
    assert "no model swnet@champion" in run("predict", sample_run.output, source=real).stderr
    assert "refused on any other data" in run("predict", sample_run.output, source=real, model="sample-swnet/1").stderr


@pytest.mark.parametrize(
    ("pipeline", "given", "cause"),
    [
        ("swnet", "minuets=5", "minuets: unknown key"),
        ("swnet", "swnet.training.rat=1", "swnet.training.rat: unknown key"),
        ("swnet", "source=/no/such/folder", "does not exist"),
        ("predict", "model=sample-swnet@best", "no model sample-swnet@best"),
        ("predict", "model=sample-swnet/99", "no model sample-swnet/99"),
        ("prescribe", "source=/no/field.tif", "no default dose"),
        ("prescribe", "source=/no/field.tif,rate=5", "Run --pipeline=map on it first"),
        *(("prescribe", f"rate={rate}", "rate") for rate in ("0", "-5", "abc", ".nan", ".inf", "true", "1,5")),
        ("prescribe", "unit=pints", "'pints' is none of L/ha"),
        ("prescribe", "targets=weed,thistle", "no class 'thistle'"),
        ("prescribe", "boundary=/no/boundary.shp", "cannot be read"),
    ],
)
def test_a_mistake_ends_in_a_short_message_and_no_result(sample_run, pipeline, given, cause):
    before = set(sample_run.output.glob("0[78]*/**/*"))
    result = run(pipeline, sample_run.output, extra=given)
    assert result.exit_code == 1
    assert cause in result.stderr.partition("Error: ")[2]
    assert set(sample_run.output.glob("0[78]*/**/*")) == before


def test_parameters_are_read_as_typed():
    read = parameters("source=2024_05_01, north,targets=dock,fat hen,cover=98%,unit=l/HA,terminal=John Deere")
    assert (Path(read.source).name, read.targets, read.cover) == ("2024_05_01, north", ["dock", "fat hen"], 0.98)
    assert (read.unit, read.terminal) == ("L/ha", "john_deere")
    with pytest.raises(ParameterError, match="never written to"):
        parameters("source=farm,output=farm/results")


@pytest.mark.parametrize(("tiny", "kind"), [("steps=4", "tiny"), ("steps=0.01", "swnet")])
def test_the_light_network_is_tiny_only_where_validation_finds_it_as_good(tiny, kind, tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 6, "val": 3, "test": 1}, 128)
    settings = f"{QUICK},swnet.crop=64,swnet.training.steps=100,swnet.flips=false,swnet.light.tiny.{tiny}"
    card = SavedModel.open(
        run("swnet", tmp_path / "out", source=tmp_path / "photos", extra=settings).path("Model")
    ).card
    assert card.networks["fast"].architecture.kind == kind
    assert card.fast_finds_as_well or kind == "swnet"
