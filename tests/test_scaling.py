"""`map` on a folder of fields, from S3, and on a real Ray cluster of two nodes."""

import json
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import geopandas as gpd
import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from servers import GDAL_ON_LOOPBACK, QUIET_RAY, Guard, free_port, kill_tree, ray_cluster, s3_server, wait_for
from sown import sow, straight
from support import KEDRO, ROOT, Results, kedro_process, run, soil, write_raster
from weedsight.data import sample
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.s3 import is_placeholder, local_path, refresh
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import fields_in, open_field, survey_folder
from weedsight.errors import DataError
from weedsight.mapping.flight import flight_for
from weedsight.mapping.survey import checked_against_signature, signature
from weedsight.mapping.weed_map import WeedMap

FIELDS = {"north.tif": (1400, 4000), "west/field_b.tif": (500, 700)}


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    root = tmp_path_factory.mktemp("farm") / "flights"
    for seed, (name, shape) in enumerate(FIELDS.items()):
        sample.write_field(folder := (root / name).parent, seed, shape)
        for suffix in (".tif", ".yml"):
            (folder / f"field{suffix}").rename((root / name).with_suffix(suffix))
    (root / "dataset.yml").write_text("synthetic: true")
    return root


@pytest.fixture(scope="module")
def alone(farm, model, tmp_path_factory):
    """The maps of one machine."""
    return run("map", tmp_path_factory.mktemp("alone"), source=farm, model=model.folder)


@pytest.fixture(scope="module")
def bucket(farm):
    with s3_server(requests := farm.parent / "requests.log") as (variables, client):
        client.create_bucket(Bucket="farm")
        for path in farm.rglob("*.*"):
            client.upload_file(path, "farm", f"2027 spring/{path.relative_to(farm).as_posix()}")
        yield variables, client, requests


@pytest.fixture
def s3(bucket, monkeypatch):
    for name, value in bucket[0].items():
        monkeypatch.setenv(name, value)
    return bucket[1:]


def assert_same_maps(ours, theirs):
    for one, other in zip(map(WeedMap, ours), map(WeedMap, theirs), strict=True):
        for layer in ("classes", "probability"):
            with rasterio.open(getattr(one, layer)) as first, rasterio.open(getattr(other, layer)) as second:
                np.testing.assert_array_equal(first.read(), second.read())
        assert len(plants := gpd.read_file(one.plants, layer="plants")) > 20
        assert plants.equals(gpd.read_file(other.plants, layer="plants"))


def test_each_field_of_a_folder_is_mapped_as_if_alone_and_prescribed(farm, model, alone):
    assert list(alone.metrics["fields"]) == sorted(FIELDS, key=lambda name: name.rpartition("/")[2])
    one = run("prescribe", alone.output, source=farm / "north.tif")
    both = run("prescribe", alone.output, source=farm)
    assert both.metrics["fields"]["north.tif"]["treated_hectares"] == one.metrics["treated_hectares"] > 0
    assert len(list(both.path("Prescription").rglob("operator_sheet.html"))) == 2
    again = run("map", alone.output, source=farm / "west/field_b.tif", model=model.folder)
    assert_same_maps(again.paths("Weed map"), alone.paths("Weed map")[:1])


def test_band_files_make_one_field_and_other_rasters_none(tmp_path):
    for name in ("a/result.tif", "a/june/north.tif", "b/plot_r.tif", "b/plot_b.tif"):
        write_raster(tmp_path / name, soil(8, 8))
    for name in ("a/result_NIR.tif", "a/dsm.tif", "b/dsm.tif"):
        write_raster(tmp_path / name, soil(8, 8)[..., 0])
    (tmp_path / "a/june/truncated.tif").write_bytes(b"II")
    write_raster(tmp_path / "raw/photo.tif", soil(8, 8), crs=None)
    write_raster(tmp_path / "a/preview.png", soil(8, 8), driver="PNG")
    assert fields_in(tmp_path) == [tmp_path / name for name in ("a", "b/plot_b.tif", "b/plot_r.tif")]
    assert fields_in(tmp_path / "a") == [tmp_path / "a"]
    assert "north.tif is left out" in " ".join(survey_folder(tmp_path)[1])


def test_fields_of_any_format_are_mapped_and_one_added_later_is_named(farm, model, tmp_path):
    folder, small = tmp_path / "flights", farm / "west/field_b.tif"
    folder.mkdir()
    (folder / "dataset.yml").write_text("synthetic: true\nbands: [red, green, blue, nir, alpha]")
    rasterio.shutil.copy(small, folder / "a.vrt", driver="VRT")
    rasterio.shutil.copy(small, folder / "b.jp2", driver="JP2OpenJPEG", REVERSIBLE=True, QUALITY=100)
    (folder / "c.ecw").write_bytes(b"closed")
    mapped = run("map", tmp_path / "out", source=folder, model=model.folder)
    first, second = mapped.metrics["fields"].values()
    assert first["stands"] == second["stands"]
    assert "c.ecw is left out" in mapped.report
    assert len(run("prescribe", mapped.output, source=folder).metrics["fields"]) == 2
    (folder / "late.tif").write_bytes(small.read_bytes())
    assert re.search("no map of .*late.tif", run("prescribe", mapped.output, source=folder).stderr)


def test_a_field_on_s3_is_read_in_windows_and_never_goes_stale(s3, fallback, farm, model, alone, tmp_path):
    (client, requests), key = s3, "2027 spring/west/field_b.tif"
    requests.write_text("")
    mapped = run("map", tmp_path, source=f"s3://farm/{key}", model=model.folder)
    assert_same_maps(mapped.paths("Weed map"), alone.paths("Weed map")[:1])
    assert mapped.metrics["source"] == f"s3://farm/{key}"
    ranges = re.findall(r"GET\t.*\.tif\t(.*)\t", requests.read_text())
    assert len(ranges) > 1
    assert all(ranges)
    assert run("prescribe", tmp_path, source=f"s3://farm/{key}").metrics["weeds"] > 0

    client.put_object(Bucket="farm", Key=key, Body=(farm / "west/field_b.tif").read_bytes() + b"\0")
    assert "has changed since it was mapped" in run("prescribe", tmp_path, source=f"s3://farm/{key}").stderr
    assert "does not exist" in run("map", tmp_path, source="s3://farm/none.tif").stderr
    assert "NoSuchBucket" in run("map", tmp_path, source="s3://other/field.tif").stderr
    assert fallback.read_text() == ""


@pytest.fixture
def fallback(s3, tmp_path, monkeypatch):
    """The requests that reach a second server, to which GDAL turns where it would otherwise turn to Amazon."""
    (log := tmp_path / "fallback.log").touch()
    with s3_server(log) as (variables, _):
        monkeypatch.setenv("AWS_S3_ENDPOINT", endpoint := variables["AWS_ENDPOINT_URL"].removeprefix("http://"))
        rasterio.env.set_gdal_config("AWS_S3_ENDPOINT", endpoint)  # rasterio keeps what the variable once was.
        yield log
        rasterio.env.set_gdal_config("AWS_S3_ENDPOINT", GDAL_ON_LOOPBACK["AWS_S3_ENDPOINT"])


def read_in_a_thread(field):
    with ThreadPoolExecutor(1) as pool:
        bands, seen = pool.submit(field.read, Window(0, 0, 1100, 1000)).result()
    return np.dstack(list(bands.values())), seen


@pytest.mark.parametrize("name", ["masked.tif", "mosaic.vrt", "local.vrt", "nested.vrt"])
def test_gdal_turns_to_no_other_endpoint(s3, fallback, tmp_path, name):
    pixels, mask = soil(1000, 1100), np.tri(1000, 1100, dtype=bool)
    path = write_raster(tmp_path / "masked.tif", pixels, tiled=True)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as file:
        file.write_mask(mask)
    rasterio.shutil.copy(path, tmp_path / "mosaic.vrt", driver="VRT")
    for file in tmp_path.glob("m*"):
        s3[0].upload_file(file, "farm", f"lazy/{file.name}")
    text = (tmp_path / "mosaic.vrt").read_text()
    (tmp_path / "local.vrt").write_text(text.replace('"1">masked.tif', '"0">/vsis3/farm/lazy/masked.tif'))
    (tmp_path / "nested.vrt").write_text(text.replace("masked.tif", "local.vrt"))
    source = local_path(f"s3://farm/lazy/{name}", tmp_path) if name.startswith("m") else tmp_path / name
    refresh(source, as_flights=True)
    with Orthomosaic({source: None}) as field:
        read, seen = read_in_a_thread(field)
    np.testing.assert_array_equal(seen, mask)
    np.testing.assert_array_equal(read[mask], pixels[mask])
    assert fallback.read_text() == ""

    with pytest.raises(rasterio.RasterioIOError):  # Left to itself, GDAL does turn there.
        rasterio.open("/vsis3/farm/elsewhere.tif")
    assert "elsewhere.tif" in fallback.read_text()


def test_another_machine_opens_a_field_at_the_same_endpoint(s3, fallback, tmp_path):
    s3[0].upload_file(write_raster(tmp_path / "sent.tif", soil(1000, 1100)), "farm", "sent/sent.tif")
    refresh(source := local_path("s3://farm/sent/sent.tif", tmp_path), as_flights=True)
    with Orthomosaic({source: None}) as field, pickle.loads(pickle.dumps(field)) as theirs:
        np.testing.assert_array_equal(read_in_a_thread(theirs)[0], soil(1000, 1100))
    assert fallback.read_text() == ""


def test_renewed_credentials_reach_a_raster_that_is_open(s3, tmp_path, monkeypatch):
    def issue(token):
        keys = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": token}
        soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        (tmp_path / "keys.json").write_text(json.dumps(keys | {"Expiration": soon}))

    s3[0].upload_file(write_raster(tmp_path / "long.tif", soil(1000, 1100), tiled=True), "farm", "long/long.tif")
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path / 'keys.json'}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    issue("first")
    refresh(source := local_path("s3://farm/long/long.tif", tmp_path), as_flights=True)
    with Orthomosaic({source: None}) as field:
        issue("second")
        s3[1].write_text("")
        np.testing.assert_array_equal(read_in_a_thread(field)[0], soil(1000, 1100))
    assert {line.split("\t")[-1] for line in s3[1].read_text().splitlines()} == {"second"}


def test_photos_on_s3_are_read_as_local_ones(s3, model, photos, tmp_path):
    for path in (*photos.glob("test/*/*"), photos / "dataset.yml"):
        s3[0].upload_file(path, "farm", f"photos/{path.relative_to(photos).as_posix()}")
    s3[0].put_object(Bucket="farm", Key="photos/test/../../../../../../escaped.json", Body=b"{}")
    here, there = (
        run("evaluate", tmp_path / "out", source=source, model=model.folder).metrics["test"]
        for source in (photos / "test", "s3://farm/photos/test/")
    )
    assert (here["iou"], here["weeds_found"], here["mae"]) == (there["iou"], there["weeds_found"], there["mae"])
    assert not list(tmp_path.rglob("escaped.json"))
    s3[0].delete_object(Bucket="farm", Key="photos/test/GT/patch_0000.png")
    limit_patches = run("evaluate", tmp_path / "out", source="s3://farm/photos/test", model=model.folder)
    assert limit_patches.metrics["test"]["images"] == here["images"] - 1


def test_only_what_is_small_and_needed_is_copied(s3, farm, tmp_path, monkeypatch):
    for name in ("a.jpg", "a_nir.png", "b.jpg"):
        s3[0].put_object(Bucket="farm", Key=f"single/{name}", Body=b"pixels")
    refresh(photo := local_path("s3://farm/single/a.jpg", tmp_path), as_flights=False)
    assert {path.name for path in photo.parent.glob("[!.]*")} == {"a.jpg", "a_nir.png"}
    monkeypatch.setattr("weedsight.data.s3.LARGEST_COPY", (farm / "north.tif").stat().st_size)
    refresh(folder := local_path("s3://farm/2027 spring", tmp_path), as_flights=False)
    assert [is_placeholder(folder / name) for name in FIELDS] == [True, False]


def test_linked_fields_keep_their_descriptions_and_their_prescriptions(farm, alone, tmp_path):
    for number, name in enumerate(FIELDS):
        (tmp_path / f"{number}.tif").symlink_to(farm / name)
    (tmp_path / "dataset.yml").write_text("synthetic: true")
    assert run("map", alone.output, source=tmp_path, model=alone.metrics["fields"]["north.tif"]["model"]).exit_code == 0
    assert len(run("prescribe", alone.output, source=tmp_path).metrics["fields"]) == 2


def test_a_node_refuses_another_flight_under_the_same_name(farm, model):
    with open_field(farm / "north.tif", about := describe(farm / "north.tif")) as field:
        corner = signature(flight := flight_for(model, field, about, None))
        assert checked_against_signature(flight, corner) is flight
        with pytest.raises(DataError, match="another flight"):
            checked_against_signature(flight, np.roll(corner, 3, 0))


def test_without_the_extra_only_a_cluster_asks_for_ray(farm, model, alone, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    small = {"source": farm / "west/field_b.tif", "model": model.folder}
    assert run("map", alone.output, **small).exit_code == 0
    assert "needs the extra `ray`" in run("map", alone.output, cluster="auto", **small).stderr


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["none", "worker", "node"])
def test_a_cluster_gives_the_same_maps_whatever_dies(farm, model, alone, bucket, tmp_path, fault):
    guard = Guard(tmp_path / "home", loopback=True)
    source = "s3://farm/2027 spring" if fault == "none" else farm
    with ray_cluster(guard, bucket[0]) as (address, second_node):
        given = f"--params=source={source},model={model.folder},output={tmp_path / 'out'},cluster={address}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([KEDRO, "run", "--pipeline=map", given], cwd=ROOT, env=guard.env, **pipes) as process:
            try:
                if fault != "none":
                    worker = wait_for(lambda: _reading_worker(second_node), process)
                    worker.kill() if fault == "worker" else kill_tree(second_node)
                mapped = Results(tmp_path, *process.communicate(timeout=150), process.returncode)
            finally:
                process.kill()
    assert_same_maps(mapped.paths("Weed map"), alone.paths("Weed map"))
    assert "2 workers of a Ray cluster" in mapped.metrics["fields"]["north.tif"]["runtime"]
    assert guard.attempts == []


def _reading_worker(node):
    """One that is at work on a window, since it has the raster open."""
    for process in node.children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path.endswith(".tif") for file in process.open_files()):
                return process
    return None


@pytest.mark.slow
def test_a_cluster_that_is_not_there_is_named(farm, model, alone, tmp_path):
    given = f"--params=source={farm},model={model.folder},output={alone.output},cluster=127.0.0.1:{free_port()}"
    process = kedro_process("run", "--pipeline=map", given, env=Guard(tmp_path, True).env | QUIET_RAY)
    assert "No Ray cluster answers" in process.stderr
    assert "Traceback" not in process.stderr
    given = given.rpartition("=")[0] + "=local"  # Ray would start a cluster.
    assert (
        "host:port" in kedro_process("run", "--pipeline=map", given, env=Guard(tmp_path, True).env | QUIET_RAY).stderr
    )


@pytest.mark.slow
def test_scout_maps_on_a_cluster_as_it_does_alone(tmp_path):
    source, guard = sow(straight(1500), 1500).write(tmp_path / "field.tif"), Guard(tmp_path / "home", loopback=True)
    given = {"source": source, "scout.tiles": 6, "scout.training.steps": 100}
    alone = run("scout", tmp_path / "out", **given)
    with ray_cluster(guard) as (address, _):
        given = f"--params=source={source},output={tmp_path / 'out'},cluster={address}"
        process = kedro_process("run", "--pipeline=scout", "--from-nodes=map.map_field", given, env=guard.env)
    mapped = Results(tmp_path, process.stdout, process.stderr, process.returncode)
    assert_same_maps(mapped.paths("Weed map"), alone.paths("Weed map"))
    assert ("Ray cluster" in mapped.metrics["runtime"], guard.attempts) == (True, [])
