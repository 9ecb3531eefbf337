"""`weedsight.load` and `weedsight.run`."""

import os
import shutil
import subprocess
import sys

import mlflow
import numpy as np
import pytest
from PIL import Image

import weedsight
from support import run, write_image, write_raster
from weedsight.data import sample
from weedsight.errors import DataError, FlightError, ModelError, ParameterError
from weedsight.mapping import mapper
from weedsight.mapping.weed_map import WeedMap

PIXELS, LABELS = sample.scene((301, 437), 0.4, np.random.default_rng(8))


@pytest.fixture(scope="module")
def loaded(sample_run):
    return weedsight.load("sample-swnet@champion", sample_run.output)


def test_a_path_bytes_and_arrays_give_what_the_pipeline_does(loaded, sample_run, tmp_path):
    rgb = write_image(tmp_path / "all/Imgs/a.png", PIXELS[..., :3])
    nir = write_image(tmp_path / "all/NIR/a.png", PIXELS[..., 3])
    backwards = write_raster(tmp_path / "b.tif", PIXELS[..., ::-1], None, descriptions=["nir", "blue", "green", "red"])
    (tmp_path / "dataset.yml").write_text("synthetic: true")
    expected = np.array(Image.open(run("predict", sample_run.output, source=rgb).path("Predictions") / "classes/a.png"))
    for prediction in (
        loaded.predict(rgb),
        loaded.predict(PIXELS),
        loaded.predict(backwards.read_bytes()),
        loaded.predict(PIXELS[..., :3], NIR=PIXELS[..., 3]),
        loaded.predict(rgb.read_bytes(), nir=nir),
    ):
        np.testing.assert_array_equal(prediction.classes, expected)
    assert (expected == LABELS).mean() > 0.97
    weeds = prediction.plants.query("`class` == 'weed'")
    assert sum(outline.area for outline in weeds["outline"]) / LABELS.size == pytest.approx(
        prediction.cover["weed"], rel=0.03
    )


def test_another_scale_and_pixel_size_are_converted(loaded):
    finer = PIXELS.repeat(2, 0).repeat(2, 1) / 255
    assert (loaded.predict(finer, scale=1, pixel_size=0.0025).classes[::2, ::2] == LABELS).mean() > 0.97


def test_what_would_give_a_wrong_answer_is_refused(loaded, sample_run, tmp_path):
    with pytest.raises(FlightError, match="brightness"):
        loaded.predict(PIXELS / 255)
    assert "brightness" in loaded.predict(PIXELS / 255, overrule=True).doubts[0]
    with pytest.raises(DataError, match="red, green, blue, nir"):
        loaded.predict(PIXELS[..., :3])
    with pytest.raises(DataError, match="does not exist"):
        loaded.predict(tmp_path / "none.jpg")
    with pytest.raises(DataError, match="truncated"):
        loaded.predict(b"no image", nir=b"")
    with pytest.raises(ModelError, match="refused on any other data"):
        loaded.predict(write_image(tmp_path / "real.png", PIXELS[..., :3]))
    with pytest.raises(ModelError, match="no registry"):
        weedsight.load("swnet", tmp_path)
    with pytest.raises(ParameterError, match="minuets"):
        weedsight.run("swnet", output=tmp_path, minuets=3)


def test_a_field_is_mapped_as_by_the_pipeline_and_no_folder_is_overwritten(loaded, sample_run, tmp_path):
    field = sample_run.output / "01_raw/sample-0/flight/field.tif"
    record = loaded.map(field, tmp_path / "map").record()
    assert record.stands == WeedMap(sample_run.path("Weed map")).record().stands
    with pytest.raises(DataError, match="never overwritten"):
        loaded.map(field, tmp_path / "map")


def test_a_run_leaves_the_callers_mlflow_as_it_was(sample_run):
    mlflow.set_tracking_uri(own := "sqlite:///the-callers.db")
    variables = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW")}
    result = weedsight.run("prescribe", output=sample_run.output, rate=75)
    assert (result.metrics["rate"], result.path("Prescription").is_dir()) == ([75], True)
    assert mlflow.get_tracking_uri() == own
    assert variables.items() <= os.environ.items()


def test_the_registry_is_that_of_the_configuration_and_not_the_callers(sample_run, tmp_path):
    (tmp_path / "conf/local").mkdir(parents=True)
    (tmp_path / "conf/local/globals.yml").write_text(f"output: '{sample_run.output}'")
    program = (
        "import weedsight, mlflow; mlflow.set_tracking_uri('sqlite:///own.db'); print(weedsight.load('sample-swnet/1'))"
    )
    assert b"sample-swnet/1" in subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)


def test_windows_that_are_pruned_meanwhile_leave_no_blank_in_a_map(loaded, sample_run, tmp_path, monkeypatch):
    def pruned(part, map_part=mapper.map_part, **given):
        map_part(part, **given)
        if part.window.col_off:
            shutil.rmtree(part.folder)

    monkeypatch.setattr(mapper, "map_part", pruned)
    with pytest.raises(DataError, match="deleted during the map"):
        loaded.map(sample_run.output / "01_raw/sample-0/flight/field.tif", tmp_path / "map")
    assert not (tmp_path / "map").exists()
