"""ONNX files, run with onnxruntime alone."""

import json
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

from support import ROOT, card_of, plant_picture, run, soil, write_image
from weedsight.core.card import SavedModel
from weedsight.data.imagery.photos import resized, squared
from weedsight.engine.tiling import padded
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.export.graphs import write_float
from weedsight.models import networks

DETR = {"kind": "detr", "encoder": "resnet10t", "options": {"encoder_layers": 1, "decoder_layers": 1}}
KINDS = {
    "segmenter": card_of("segment", {"kind": "fcn", "widths": (8,) * 6}),
    "classifier": card_of("classify", {"kind": "timm", "encoder": "test_resnet"}, resize=64, keep_shape=True),
    "pyramid": card_of("detect", {"kind": "pyramid", "encoder": "test_resnet", "width": 8}),
    "detr": card_of("detect", DETR, resize=64),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_graph_takes_any_batch_and_size_and_does_its_own_preprocessing(kind, tmp_path):
    torch.manual_seed(0)
    card, model = KINDS[kind], SavedModel(tmp_path, KINDS[kind], kind)
    network = networks.build(card, "best")
    torch.optim.swa_utils.update_bn(
        [torch.tensor(np.stack([soil(64, 64, n) for n in range(4)])).permute(0, 3, 1, 2) / 255], network
    )
    networks.save(network, model.weights("best"))
    write_float(model, "best", tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    assert str(ROOT).encode() not in (tmp_path / "a.onnx").read_bytes()
    for count, height, width in ((1, 24, 48), (3, 70, 45)):
        pixels = np.stack([resized(soil(8, 8, n), (width, height)) for n in range(count)])
        answer = session.run(None, {"pixels": pixels})
        prepared = [squared(image, 64, card.keep_shape) if card.resize else padded(image) for image in pixels]
        expected = TorchRuntime(network, card, exact=True)(np.stack(prepared))
        if kind == "segmenter":
            assert answer[0] == pytest.approx(expected[..., :height, :width] / 255, abs=0.005)
        elif kind == "classifier":
            assert answer[0] == pytest.approx(expected[:, :-1], abs=0.01)
        else:
            assert answer[0] == pytest.approx(
                expected[..., :4] * (np.array([width, height] * 2) / 64 if card.resize else 1), abs=0.5
            )
            assert answer[1] == pytest.approx(expected[..., 4:], abs=0.01)


def test_the_manuals_example_names_a_plant_with_the_int8_file(plant_run, tmp_path):
    result = run("export", plant_run.output, model="ccnn@champion")
    assert [file["exported"] for file in result.metrics["files"].values()] == [1, 1]
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text("utf-8"), re.S)
    assert len(example.splitlines()) <= 10
    write_image(tmp_path / "plant.jpg", plant_picture((220, 40, 40), 700))
    (tmp_path / "model.int8.onnx").write_bytes((result.path("ONNX") / "model.int8.onnx").read_bytes())
    code = f"import sys; sys.modules.update(torch=None, weedsight=None)\n{example}"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).startswith("poppy")


def test_a_segmenter_is_exported_with_its_classes_or_refused(sample_run, monkeypatch):
    def spoil(source, images, path):
        """As quantising can: with ranges from blank images."""
        write_int8(source, [np.full_like(image, image.mean((0, 1))) for image in images], path)

    from weedsight.export.quantising import write_int8

    monkeypatch.setattr("weedsight.export.checking.write_int8", spoil)
    result = run("export", sample_run.output, model="sample-swnet/1")
    assert [path.name for path in result.path("ONNX").iterdir()] == ["model.onnx"]
    assert "model.int8.onnx is refused" in result.report
    assert result.metrics["files"]["model.onnx"]["exported"] > 0.7
    about = onnxruntime.InferenceSession(result.path("ONNX") / "model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == ["background", "weed", "crop"]


def test_export_needs_held_out_images(sample_run):
    seen = sample_run.output / "01_raw/sample-0/photos/train"
    assert "Give held-out images" in run("export", sample_run.output, model="sample-swnet/1", source=seen).stderr
