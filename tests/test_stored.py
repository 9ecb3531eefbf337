"""What users saved with a release opens in every later one."""

import json
import shutil

import geopandas as gpd
import mlflow
import numpy as np
import pandas as pd
import pytest
import shapely
from kedro.io import DataCatalog

import weedsight
from support import NETWORK_KINDS, ROOT, UTM, run
from weedsight import settings
from weedsight.app import store
from weedsight.app.configuration import LayeredLoader
from weedsight.core.card import FORMAT, SavedModel
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.errors import ModelError
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.models import networks
from weedsight.reports.maps import map_page
from weedsight.reports.page import render
from weedsight.reports.prescriptions import prescription_pages
from weedsight.spraying.exports import export
from weedsight.spraying.prescription import prescribe
from weedsight.spraying.settings import PrescriptionSettings


@pytest.fixture
def stored(tmp_path):
    def unpacked(version):
        shutil.unpack_archive(ROOT / f"tests/stored/format-{version}.tar.xz", tmp_path, filter="data")
        return {folder.name: folder for folder in tmp_path.iterdir()}

    return unpacked


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_stored_model_answers_as_it_did(stored, version):
    folders = stored(version)
    assert set(folders) == (NETWORK_KINDS if version == FORMAT else {*folders, "swnet", "baseline"})
    for kind, folder in folders.items():
        model, expected = SavedModel.open(folder), np.load(folder / "expected.npz")
        answer = TorchRuntime(networks.load(model, "best"), model.card, exact=True)(expected["pixels"])
        assert model.card.format == version
        assert answer.astype(float) == pytest.approx(expected["answer"], abs=1 if answer.dtype == np.uint8 else 2e-3), (
            kind
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda card: card.update(format=FORMAT + 1), "Upgrade weedsight"),
        (
            lambda card: card["networks"]["best"]["architecture"].update(encoder_options={"checkpoint_path": "x.pt"}),
            "no file",
        ),
    ],
)
def test_a_card_that_is_newer_or_would_load_other_files_is_refused(stored, change, cause):
    path = stored(FORMAT)["timm"] / "card.json"
    change(card := json.loads(path.read_bytes()))
    path.write_text(json.dumps(card))
    with pytest.raises(ModelError, match=cause):
        SavedModel.open(path.parent)


def test_a_map_of_format_1_is_prescribed_as_it_was(tmp_path):
    """The archive has a map that 0.3.0 made of a small sample field, and the zones that it gave."""
    shutil.unpack_archive(ROOT / "tests/stored/map-1.tar.xz", tmp_path, filter="data")
    prescription = prescribe(weed_map := WeedMap(tmp_path), PrescriptionSettings())
    exports = export(prescription, tmp_path / "out")
    ours, theirs = (
        gpd.read_file(path).query("RATE > 0").to_crs(UTM).union_all()
        for path in (tmp_path / "out" / exports["geojson"].path, tmp_path / "expected.geojson")
    )
    flown = shapely.Polygon(weed_map.layer(Layer.SEEN).union_all().exterior)
    assert ours.symmetric_difference(theirs & flown).area < 0.02 * ours.area
    assert (weed_map.record().format, prescription.verdict.grade) == (1, "fit")
    assert "Fit to spray by" in render(*prescription_pages(weed_map, prescription, exports)[1])
    assert "Cover and density" in render(*map_page(weed_map))


@pytest.fixture(scope="module")
def old_output(tmp_path_factory):
    """A whole `output` of 0.3.0: two versions of a model, of which the first mapped the field for a prescription."""
    output = tmp_path_factory.mktemp("old")
    shutil.unpack_archive(ROOT / "tests/stored/output-0.3.0.tar.xz", output, filter="data")
    return output


def first_metrics(output, pipeline):
    return json.loads(min(output.glob(f"08_reporting/{pipeline}/metrics.json/*/*")).read_bytes())


def test_every_catalog_entry_of_an_old_output_loads(old_output):
    loader = LayeredLoader(ROOT / "conf", None, {"output": str(old_output)}, **settings.CONFIG_LOADER_ARGS)
    catalog = DataCatalog.from_config(loader["catalog"])
    parts = (
        "images train_val_test_sets data_report image_sharpener sharpening_scores training_images full_network model"
    )
    names = [f"swnet.{part}" for part in f"{parts} scores model_version report metrics".split()]
    with store.opened(old_output):
        loaded = {name: catalog.load(name) for name in [*names, "map.model_version", "map.weed_map"]}
    assert loaded["swnet.model_version"]["model"].name == loaded["swnet.metrics"]["model"] == "sample-swnet/2"
    assert loaded["map.model_version"]["model"].name == loaded["map.weed_map"][0].record().model == "sample-swnet/1"
    assert loaded["swnet.train_val_test_sets"][0][0].shape == (96, 96, 4)


def test_an_old_map_gives_the_weeds_and_the_rate_that_it_gave(old_output):
    before, now = first_metrics(old_output, "prescribe"), run("prescribe", old_output, rate=150).metrics
    assert [now[key] for key in ("weeds", "rate", "threshold")] == [
        before[key] for key in ("weeds", "rate", "threshold")
    ]
    assert now["files"]["isoxml"]["hectares"] == before["files"]["isoxml"]["hectares"]


def test_old_models_score_map_serve_and_are_promoted(old_output, tmp_path):
    output, trained = shutil.copytree(old_output, tmp_path / "out"), first_metrics(old_output, "swnet")
    assert run("evaluate", output).metrics["test"]["iou"] == pytest.approx(trained["test"]["iou"], abs=0.005)
    for name, stand in run("map", output).metrics["stands"].items():
        assert stand == pytest.approx(first_metrics(output, "map")["stands"][name], rel=0.02)
    photo = {
        column: output / f"01_raw/sample-0/photos/test/{folder}/patch_0000.png"
        for column, folder in (("image", "Imgs"), ("nir", "NIR"))
    }
    with store.opened(output):
        served = mlflow.pyfunc.load_model("models:/sample-swnet@champion")
        answer = served.predict(pd.DataFrame({column: [path.read_bytes()] for column, path in photo.items()}))
        assert mlflow.get_run(first_metrics(output, "map")["model_run"]).data.params["swnet.training.steps"] == "300"
    cover = weedsight.load("sample-swnet@champion", output).predict(photo["image"]).cover
    assert answer["weed_cover"][0] == pytest.approx(cover["weed"]) != 0
    assert run("promote", output).metrics["promoted"]
    assert run("rollback", output, model="sample-swnet").metrics["champion"] == "sample-swnet/1"


def test_an_old_run_is_taken_up_from_its_model(old_output, tmp_path):
    output = shutil.copytree(old_output, tmp_path / "out")
    again = run("swnet", output, "--from-nodes=swnet.evaluate").metrics
    assert again["model"] == "sample-swnet/3"
    assert again["test"]["iou"] == pytest.approx(first_metrics(output, "swnet")["test"]["iou"], abs=0.005)
