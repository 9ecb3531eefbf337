"""`uav` and its models, through the commands that users type."""

import json

import geopandas as gpd
import mlflow
import pandas as pd
import pytest

import weedsight
from support import TINY, TINY_CLASSIFIER, TINY_GAN, altered, register, run, write_labelimg, write_plant_folders
from weedsight.app.places import tracking_uri
from weedsight.core.boxes import joined
from weedsight.core.card import SavedModel
from weedsight.data import sample
from weedsight.data.sources.ingest import ingest

CLASSIFIER = ",".join(f"uav.classifier.{setting}" for setting in TINY_CLASSIFIER)
DETECTOR = "uav.detector.network.encoder=test_resnet,uav.detector.network.width=32,uav.detector.crop=128,"
DETECTOR += (
    "uav.detector.training.pretrained=false,uav.detector.training.encoder_rate=3e-3,uav.detector.training.validations=1"
)
FEW_STEPS = "uav.classifier.training.steps=2,uav.detector.training.steps=2"


@pytest.fixture(scope="module")
def boxed(tmp_path_factory, cache):
    """Sample photos of two flights, with LabelImg files in place of their masks."""
    root = tmp_path_factory.mktemp("boxed")
    for seed, (name, counts) in enumerate((("early", {"train": 8, "val": 2}), ("later", {"all": 2}))):
        sample.write_photos(root / name, seed, counts)
        images = ingest(root / name, cache)
        for index, path in enumerate(sorted(root.glob(f"{name}/*/GT/*.png"))):
            write_labelimg(
                path.with_suffix(".xml"),
                *((["weed", "crop"][kind - 1], *box) for box, kind, _ in zip(*images.boxes(index), strict=True)),
            )
            path.unlink()
    return root


@pytest.fixture(scope="module")
def trained(boxed, tmp_path_factory):
    extra = f"{CLASSIFIER},{DETECTOR},uav.detector.training.steps=200,uav.detector.second_stage=true"
    extra += ",uav.classifier.resize=48,uav.small_classifier.resize=32,uav.small_classifier.network.encoder=test_resnet"
    return run("uav", tmp_path_factory.mktemp("uav"), source=boxed / "early", test=boxed / "later", extra=extra)


def test_both_models_learn_and_are_registered(trained):
    assert trained.metrics["models"] == {"classifier": "sample-uav-classifier/1", "detector": "sample-uav-detector/1"}
    assert trained.metrics["test"]["classifier"]["macro_f1"] > 0.9
    assert trained.metrics["test"]["detector"]["map50"] > 0.6
    detector = weedsight.load("sample-uav-detector/1", trained.output).saved
    assert [classifier.card.resize for classifier in detector.second_stage] == [32, 48]
    for part in ("Training stage (validation): F1", "Later stage (test): F1", "Grad-CAM", "Recall, small plants"):
        assert part in trained.report


@pytest.mark.parametrize(("part", "score"), [("classifier", "macro_f1"), ("detector", "map")])
def test_evaluate_repeats_their_scores(trained, boxed, part, score):
    scores = run("evaluate", trained.output, source=boxed / "later", model=f"sample-uav-{part}@champion").metrics[
        "test"
    ]
    assert scores[score] == pytest.approx(trained.metrics["test"][part][score], abs=0.03)


def test_predict_and_the_pyfunc_box_the_same_plants(trained, boxed):
    result = run("predict", trained.output, source=boxed / "later", model="sample-uav-detector/1")
    plants = pd.read_csv(result.path("Predictions") / "plants.csv").query("image == 'all/patch_0000'")
    assert plants["class"].value_counts().to_dict() == result.metrics["counts"]["all/patch_0000"]
    mlflow.set_tracking_uri(tracking_uri(trained.output))
    files = {
        c: [(boxed / f"later/all/{f}/patch_0000.png").read_bytes()] for c, f in (("image", "Imgs"), ("nir", "NIR"))
    }
    served = json.loads(
        mlflow.pyfunc.load_model("models:/sample-uav-detector/1").predict(pd.DataFrame(files))["plants"][0]
    )
    assert len(served) == pytest.approx(len(plants), abs=2)
    assert served[0]["left"] == pytest.approx(
        min(plants["left"], key=lambda left: abs(left - served[0]["left"])), abs=1
    )


def test_the_detector_maps_a_field_for_a_prescription(trained, tmp_path):
    sample.write_field(tmp_path, 1, (700, 1500))
    field = tmp_path / "field.tif"
    mapped = run("map", trained.output, source=field, model="sample-uav-detector/1")
    found = gpd.read_file(mapped.path("Weed map") / "plants.gpkg", layer="plants").query("`class` == 'weed'")
    weeds = gpd.read_file(tmp_path / "field.geojson").query("label == 'weed'")
    assert weeds.intersects(found.union_all()).mean() > 0.7
    assert found.intersects(weeds.union_all()).mean() > 0.6
    assert mapped.metrics["stands"]["weed"]["cover"] * mapped.metrics["seen_m2"] == pytest.approx(
        found.union_all().area, rel=0.001
    )
    prescribed = run("prescribe", trained.output, source=field)
    assert 0.3 < prescribed.metrics["saving"] < 1
    assert "Use uav-detector" in run("map", trained.output, source=field, model="sample-uav-classifier/1").stderr


def test_a_folder_per_class_gives_a_classifier_alone(tmp_path):
    plants = write_plant_folders(tmp_path / "plants")
    result = run("uav", tmp_path / "out", source=plants, extra=CLASSIFIER)
    assert (list(result.metrics["test"]), result.paths("Detector")) == (["classifier"], [])
    named = run("predict", tmp_path / "out", source=plants / "test/poppy", model="uav-classifier@champion")
    assert set(pd.read_csv(named.path("Predictions") / "plants.csv")["likeliest"]) == {"poppy"}


def test_the_papers_recipe_runs_with_its_gan_swin_and_detr(boxed, tmp_path):
    small = (
        "uav.detector.network.encoder=resnet10t,uav.detector.network.options={encoder_layers: 1, decoder_layers: 1},"
    )
    small += "uav.detector.resize=128,uav.classifier.resize=32,"
    small += ",".join(
        f"uav.{part}.training.{s}" for part in ("classifier", "detector") for s in ("pretrained=false", "validations=1")
    )
    extra = f"{small},{FEW_STEPS},{TINY_GAN}"
    result = run("uav", tmp_path, "--env=paper", "--to-nodes=uav.evaluate", source=boxed / "early", extra=extra)
    assert SavedModel.open(result.path("Detector")).card.networks["best"].architecture.kind == "detr"
    assert (
        "swin_tiny"
        in SavedModel.open(result.path("Classifier")).card.networks["best"].architecture.arguments["encoder"]
    )
    for name in ("augmented", "augmented_plants"):
        table = pd.read_parquet(next(tmp_path.glob(f"05_model_input/uav/*/{name}.parquet/*/*")))
        assert table.groupby("split")["enlarged"].unique().map(list).to_dict() == {
            "train": [0, 1, 2],
            "val": [0],
            "test": [0],
        }


def test_the_ablation_has_the_papers_arms_and_two_controls(tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 1, "val": 1, "test": 1}, 128)
    epochs = ",".join(
        f"uav.{p}.training.{s}" for p in ("classifier", "detector") for s in ("steps=null", "least_steps=1", "epochs=4")
    )
    result = run(
        "uav_ablation",
        tmp_path / "out",
        source=tmp_path / "photos",
        extra=f"{CLASSIFIER},{DETECTOR},{TINY_GAN},{epochs}",
    )
    assert [len(arms) for arms in result.metrics["test"].values()] == [8, 5]
    for arms in result.metrics["test"].values():
        steps = {name: arm["steps"] for name, arm in arms.items()}
        assert steps["Original"] < steps["+×1+×2"] == steps["Original with equal steps"] == steps["Bicubic ×1+×2"]
    assert "SSIM" in result.report


def test_one_parameter_gives_a_segmenter_the_gans_copies(model, tmp_path):
    sample.write_photos(tmp_path / "photos", 0, {"train": 2, "val": 1, "test": 1}, 128)
    result = run(
        "swnet", tmp_path / "out", source=tmp_path / "photos", base=model.folder, gan=2, extra=f"{TINY},{TINY_GAN}"
    )
    assert "Copy ×2" in result.report
    assert not list(tmp_path.glob("out/.work/checkpoints/*/*"))


def test_boxes_do_not_train_a_segmenter(boxed, tmp_path):
    assert "needs masks or outlines" in run("swnet", tmp_path, source=boxed / "early").stderr


def test_an_orthomosaic_with_one_class_gives_a_detector_that_knows_its_tiles(tmp_path):
    sample.write_field(tmp_path / "flight", 1, (512, 1280))
    labels, field = tmp_path / "flight/field.geojson", tmp_path / "flight/field.tif"
    gpd.read_file(labels).query("label == 'crop'").to_file(labels)
    result = run("uav", tmp_path / "out", source=field, extra=f"{DETECTOR},uav.detector.training.steps=4,uav.tile=256")
    assert list(result.metrics["models"]) == ["detector"]
    again = run("evaluate", tmp_path / "out", source=field, model=result.path("Detector"))
    assert again.metrics["test"]["support"] == result.metrics["test"]["detector"]["support"]


def test_a_detector_is_compared_by_the_scores_that_evaluate_gives(trained, boxed, tmp_path):
    detector = SavedModel.open(trained.path("Detector"))
    register(tmp_path / "out", "uav-detector", detector.folder, altered(detector, tmp_path / "timid", threshold=0.95))
    sample.write_photos(tmp_path / "new", 9, {"all": 5})
    given = {"source": tmp_path / "new", "model": "sample-uav-detector"}
    verdict, scores = (
        run("promote", tmp_path / "out", **given).metrics,
        run("evaluate", tmp_path / "out", **given).metrics,
    )
    assert [objection.split()[1] for objection in verdict["objections"]] == ["weeds_found"]
    for name, difference in verdict["test"]["best"].items():
        assert difference["champion"] == pytest.approx(scores["test"][name], abs=1e-4)


def test_a_detectors_boxes_come_back_from_either_label_format(trained, boxed, cache):
    for label_format in ("LabelMe", "LabelImg"):
        given = {"source": boxed / "later", "model": "sample-uav-detector/1", "label_format": label_format}
        result = run("predict", trained.output, **given)
        images, found = ingest(result.path("Labels"), cache), pd.read_csv(result.path("Predictions") / "plants.csv")
        boxes = joined([images.boxes(index) for index in range(len(images))])
        assert boxes.corners == pytest.approx(found[["left", "top", "right", "bottom"]].to_numpy(), abs=0.51)
        assert [images.about.classes[int(index) - 1].name for index in boxes.classes] == list(found["class"])
        assert images.by_model.all()
