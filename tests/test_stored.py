"""What users saved with a release opens in every later one."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from support import NETWORK_KINDS, ROOT, UTM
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
