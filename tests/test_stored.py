"""What users saved with a release opens in every later one."""

import json
import shutil

import numpy as np
import pytest

from support import ROOT
from weedsight.errors import ModelError
from weedsight.inference.eager import Eager
from weedsight.models import networks
from weedsight.models.card import FORMAT, SavedModel


@pytest.fixture
def stored(tmp_path):
    def unpacked(version):
        shutil.unpack_archive(ROOT / f"tests/stored/format-{version}.tar.xz", tmp_path, filter="data")
        return {folder.name: folder for folder in tmp_path.iterdir()}

    return unpacked


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_stored_model_answers_as_it_did(stored, version):
    folders = stored(version)
    assert set(folders) == (set(networks.NETWORKS) if version == FORMAT else {*folders, "swnet", "baseline"})
    for kind, folder in folders.items():
        model, expected = SavedModel.open(folder), np.load(folder / "expected.npz")
        answer = Eager(networks.load(model, "best"), model.card, exact=True)(expected["pixels"])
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
