import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
import torch

from support import card_of, parameters
from weedsight.core.card import SavedModel
from weedsight.core.classes import PlantClass
from weedsight.core.hardware import best_device, choose_device
from weedsight.data import sample
from weedsight.data.model_images import ModelImages, class_table
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest
from weedsight.engine import runtimes
from weedsight.engine.outlines import MOST_CORNERS, outlines, simplified
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Progress
from weedsight.errors import ModelError
from weedsight.models import networks
from weedsight.tasks.evaluation import on_test_set
from weedsight.tasks.loading import in_fastest_runtime, in_pytorch
from weedsight.tasks.segmentation import validation
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.predictor import SegmentationPredictor
from weedsight.tasks.segmentation.training import plan
from weedsight.tasks.segmentation.validation import finish, validated_predictor

PIXELS, LABELS = sample.scene((700, 900), 0.4, np.random.default_rng(5))


def echo(pixels):
    return pixels[..., :3].transpose(0, 3, 1, 2)


@pytest.fixture(scope="module")
def images(photos, cache):
    return split(ingest(photos, cache), parameters().split, 0)


def objective_on(images, settings):
    card = plan(images, recipe := parameters(settings).swnet)
    return SegmentationObjective(*(ModelImages(images.part(part), card) for part in ("train", "val")), recipe, 0)


@pytest.mark.parametrize("seed", range(12))
def test_tiles_and_flips_put_every_pixel_back_in_its_place(model, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (*rng.integers(1, 700, 2), 4), np.uint8)
    result = SegmentationPredictor(echo, model.card, "best", flips=seed % 2).probabilities(
        image, 256, int(rng.choice([0, 64, 100]))
    )
    np.testing.assert_array_equal(result, echo(image[None])[0])


@pytest.mark.parametrize(
    ("setting", "half_blind", "kept"),
    [("null", True, True), ("null", False, False), ("true", False, True), ("false", True, False)],
)
def test_flips_stay_where_validation_gains_by_them_or_they_are_asked_for(
    model, images, tmp_path, setting, half_blind, kept
):
    objective, real = objective_on(images, f"swnet.flips={setting}"), in_pytorch(model, "best").runtime

    def blind_on_the_left(pixels):
        answer = real(pixels).copy()
        answer[:, 1:, :, : pixels.shape[2] // 2] = 0
        return answer

    predictor = validated_predictor(blind_on_the_left if half_blind else echo, objective, "best", tmp_path)
    assert (predictor.flips, predictor.card.networks["best"].flips) == (kept, kept)


def test_nothing_is_scored_to_choose_what_is_given(images, tmp_path):
    predictor = validated_predictor(None, objective_on(images, "swnet.flips=true"), "best", tmp_path, 0.35)
    assert (predictor.threshold, predictor.flips) == (0.35, True)


@pytest.mark.parametrize("room", [10**9, 0])
def test_validation_runs_each_image_once_while_there_is_room_for_the_answers(
    model, images, tmp_path, monkeypatch, room
):
    calls, run = [], TorchRuntime.__call__
    monkeypatch.setattr(TorchRuntime, "__call__", lambda *arguments: calls.append(1) or run(*arguments))
    monkeypatch.setattr(validation, "MOST_KEPT_BYTES", room)
    objective, before = objective_on(images, "swnet.flips=false"), set(images.cache.iterdir())
    finish(networks.load(model, "best"), Progress(), objective, "best", tmp_path)
    assert len(calls) == len(objective.val) * (1 if room else 3)
    assert set(images.cache.iterdir()) == before


def test_validation_and_test_scores_share_one_conversion_where_it_pays(model, photos, tmp_path, monkeypatch):
    images = split(ingest(photos, tmp_path / "cache"), parameters().split, 0)

    def scores():
        objective = objective_on(images, "swnet.flips=false")
        saved = finish(networks.load(model, "best"), Progress(), objective, "best", tmp_path, 0.5)
        return saved.card.networks["best"].validation["weed_iou"], on_test_set(saved, images).scores["weed_iou"]

    eager = scores()
    assert not list(images.cache.glob("openvino-*"))
    monkeypatch.setattr(runtimes, "pays_to_convert", lambda *_: True)
    assert scores() == pytest.approx(eager, abs=0.005)
    assert len(list(images.cache.glob("openvino-*"))) == (best_device().type == "cpu")


def test_converting_pays_for_much_work_of_few_sizes_on_a_cpu_with_openvino(monkeypatch):
    monkeypatch.setattr(runtimes, "best_device", lambda: torch.device("cpu"))
    assert [runtimes.pays_to_convert(*work) for work in ((1e8, 1), (1e6, 1), (1e8, 100))] == [True, False, False]
    with monkeypatch.context() as patched:
        patched.setitem(sys.modules, "openvino", None)
        assert not runtimes.pays_to_convert(1e8, 1)
    monkeypatch.setattr(runtimes, "best_device", lambda: torch.device("meta"))
    assert not runtimes.pays_to_convert(1e8, 1)


def test_a_network_that_cannot_be_converted_runs_in_pytorch(model, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("No conversion rule found")

    monkeypatch.setattr("openvino.convert_model", refuse)
    assert in_fastest_runtime(model, "fast", tmp_path, PIXELS).runtime.name.startswith("PyTorch")


def test_shifting_the_tile_grid_keeps_the_weed_area(model):
    predictor = in_pytorch(model, "best").predictor
    areas = [(predictor.classes(predictor.probabilities(PIXELS, 448, shift)) == 1).sum() for shift in (0, 160)]
    assert areas[0] == pytest.approx((LABELS == 1).sum(), rel=0.15)
    assert areas[1] == pytest.approx(areas[0], rel=0.02)


def test_weeds_reach_the_threshold_together(model):
    roles = {"dock": "weed", "beet": "crop", "grass": "weed"}
    card = model.card.model_copy(update={"classes": [PlantClass(name=name, role=role) for name, role in roles.items()]})
    predictor = SegmentationPredictor(echo, card, "best")
    predictor.threshold = 0.5
    probabilities = np.array([(10, 65, 100, 80), (10, 60, 125, 60), (135, 60, 0, 60)], np.uint8).T[:, None]
    assert predictor.classes(probabilities).tolist() == [[3, 2, 0]]


@pytest.mark.parametrize("quality", ["best", "fast"])
def test_the_fast_runtime_gives_the_eager_networks_classes_at_any_size(model, cache, quality):
    eager = in_pytorch(model, quality).predictor
    fast = SegmentationPredictor(in_fastest_runtime(model, quality, cache, PIXELS).runtime, model.card, quality)
    assert fast.runtime.name != eager.runtime.name or "cpu" not in eager.runtime.name
    assert (fast.classes(fast.probabilities(PIXELS)) == eager.classes(eager.probabilities(PIXELS))).mean() > 0.998


def test_a_runtime_that_loses_a_few_plants_is_not_used(model, tmp_path, monkeypatch):
    def blind_at_the_top(_, pixels):
        probabilities = in_pytorch(model, "fast").runtime(pixels)
        probabilities[:, 0, :50], probabilities[:, 1:, :50] = 255, 0
        return probabilities

    monkeypatch.setattr(runtimes.OpenVinoRuntime, "__call__", blind_at_the_top)
    assert in_fastest_runtime(model, "fast", tmp_path, PIXELS).runtime.name.startswith("PyTorch")
    assert not list(tmp_path.iterdir())


def test_a_network_that_bf16_changes_too_much_runs_converted_in_float32(model, tmp_path, monkeypatch):
    monkeypatch.setattr(runtimes, "MOST_MEAN_ERROR", 1e-4)
    in_fastest_runtime(model, "fast", tmp_path, PIXELS)
    again, probe = in_fastest_runtime(model, "fast", tmp_path, PIXELS).runtime, PIXELS[None, :256, :256]
    exact = TorchRuntime(networks.load(model, "fast"), model.card, exact=True)
    assert again.name.startswith("OpenVINO") or exact.device.type != "cpu"
    assert np.abs(again(probe).astype(int) - exact(probe)).max() <= 1


@pytest.mark.parametrize("seed", range(8))
def test_outlines_follow_pixel_edges(seed):
    mask = cv2.blur(np.random.default_rng(seed).random((40, 50)), (seed // 2 + 1,) * 2) > 0.5
    shapes = outlines(mask, (100, 200))
    down, across = np.indices(mask.shape)
    assert len(shapes) == cv2.connectedComponents(mask.view(np.uint8))[0] - 1
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).sum() == mask.sum()
    np.testing.assert_array_equal(shapely.contains_xy(shapely.union_all(shapes), across + 100.5, down + 200.5), mask)


def test_a_speckled_patch_is_valid_and_is_not_simplified():
    mask = np.random.default_rng(0).random((200, 200)) > 0.35
    shapes = np.array([max(outlines(mask, (0, 0)), key=shapely.area), shapely.Point(0, 0).buffer(20, 64)])
    assert shapes[0].is_valid
    before, after = (shapely.get_num_coordinates(one) for one in (shapes, simplified(shapes, 1)))
    assert after[0] == before[0] > MOST_CORNERS
    assert after[1] < before[1] / 4


def test_labels_meet_a_models_classes_by_name():
    learned = [PlantClass(name="weed", role="weed"), PlantClass(name="beet", role="crop")]
    labelled = [
        PlantClass(name="Beet", role="crop"),
        PlantClass(name="maize", role="crop"),
        PlantClass(name="dock", role="weed"),
    ]
    assert class_table(labelled, learned)[[0, 1, 2, 3, 255]].tolist() == [0, 2, 0, 1, 255]


def test_a_newer_or_damaged_model_is_refused(model, tmp_path):
    folder = Path(shutil.copytree(model.folder, tmp_path / "model"))
    (folder / "best.safetensors").write_bytes(b"half a file")
    with pytest.raises(ModelError, match="damaged"):
        in_pytorch(SavedModel.open(folder), "best")
    model.card.model_copy(update={"format": 99}).write(folder)
    with pytest.raises(ModelError, match="Upgrade weedsight"):
        SavedModel.open(folder)


DETR = {"kind": "detr", "encoder": "resnet18", "options": {"encoder_layers": 1, "decoder_layers": 1}}
BUILT_IN = [
    ("segment", parameters().swnet.network, None),
    ("segment", parameters(env="paper").swnet.network.model_copy(update={"encoder": "pvt_v2_b0"}), 96),
    ("segment", parameters().xpressweed.segmenter.network, None),
    ("segment", {"kind": "baseline", "name": "deeplabv3plus", "encoder": "resnet18"}, None),
    *(("segment", {"kind": kind}, None) for kind in ("tiny", "fcn", "dense_ccnn")),
    ("detect", parameters().uav.detector.network, None),
    ("detect", DETR, 128),
    ("classify", {"kind": "ccnn"}, 256),
    ("classify", parameters().uav.for_small_classifier.network, 96),
    ("classify", parameters(env="paper").uav.classifier.network, 224),
]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "architecture", "resize"), BUILT_IN)
def test_every_built_in_network_is_converted(task, architecture, resize, tmp_path):
    """One that is not would still run, but in PyTorch."""
    choose_device("cpu")
    model = SavedModel(tmp_path, card_of(task, architecture, resize=resize), "untrained")
    networks.save(networks.build(model.card, "best"), model.weights("best"))
    image = np.random.default_rng(0).integers(0, 255, (64, 192, 3), np.uint8)
    try:
        task = in_fastest_runtime(model, "best", tmp_path, image)
        single = task.probe(model.card, image)[:1]
        assert task.runtime.name == "OpenVINO on cpu"
        assert task.disagreement(task.runtime(single), in_pytorch(model).runtime(single)) < 0.03
    finally:
        choose_device(None)
