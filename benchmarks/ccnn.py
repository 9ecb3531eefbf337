"""Measures `ccnn`. usage: ccnn.py OUTPUT [default] [paper] [unknown] [dense] [ablation] [int8]

`int8` exports the model of `default`.
"""

import weedsight  # noqa: F401 - switches usage reports off
from weedsight.tasks.loading import in_pytorch

# isort: split
import shutil

import numpy as np
import onnxruntime
import torch
from sklearn.metrics import roc_auc_score

from weedsight.core.card import SavedModel
from weedsight.data.imagery.photos import decode
from weedsight.models.ccnn import Ccnn
from yardsticks import kedro, main, report, shared, side_by_side

SEEDLINGS, MINUTES = shared("data/seedlings"), 10


def show(name, run):
    scores, cost = run["metrics"]["test"], run["metrics"]["cost"]
    print(name, {key: scores[key] for key in ("accuracy", "accuracy_interval", "calibration_error", "unknown")}, cost)


def default(output):
    show("default", run := kedro("ccnn", source=SEEDLINGS, output=output / "default", minutes=MINUTES))
    shutil.copytree(run["Model"], output / "small", dirs_exist_ok=True)


def paper(output):
    few = {"ccnn.classifier.training.validations": 8}
    show("paper", kedro("ccnn", "paper", source=SEEDLINGS, output=output / "default", minutes=MINUTES, **few))


def unknown(output):
    areas, tests = [], sorted(SEEDLINGS.glob("test/*/*.jpg"))
    for stranger in ("Black-grass", "Cleavers", "Fat_Hen"):
        source = shutil.copytree(
            SEEDLINGS, output / stranger, ignore=shutil.ignore_patterns(stranger, "*.yml"), dirs_exist_ok=True
        )
        short = {"minutes": MINUTES / 5, "ccnn.classifier.training.validations": 1}
        model = SavedModel.open(kedro("ccnn", source=source, output=output / "unknown", **short)["Model"])
        strangeness = in_pytorch(model).predictor(decode(path.read_bytes()) for path in tests).strangeness
        areas.append(roc_auc_score([path.parent.name == stranger for path in tests], strangeness))
        print(f"{stranger}: AUROC {areas[-1]:.3f}")
    print(f"Mean AUROC {np.mean(areas):.3f}")


def dense(output):
    run = kedro(
        "ccnn", source=shared("data/potato-uav"), output=output / "dense", minutes=4, **{"ccnn.dense_share": 0.85}
    )
    scores = run["metrics"]["dense"]["test"]
    print("dense", {key: scores[key] for key in ("weed_iou", "weed_iou_interval", "miou", "weeds_found")})
    show("its classifier", run)


def ablation(output):
    short = {"minutes": 0.5, "ccnn.classifier.training.validations": 1}
    short["ccnn_ablation.trained"] = "CCNN,Default,mobilenetv3_small_100,resnet18.tv_in1k"
    short["ccnn_ablation.measured"] = "mobilenetv2_100,mobilenetv4_conv_small,resnet50,vgg16,vgg19,inception_v4"
    for name, row in kedro("ccnn_ablation", source=SEEDLINGS, output=output / "default", **short)["metrics"][
        "test"
    ].items():
        print(
            name,
            {
                key: row.get(key)
                for key in ("accuracy", "steps", "pretrained", "parameters", "megabytes", "gflop", "milliseconds")
            },
        )


def int8(output):
    """Ours begins with the photo's pixels. The CCNN is given its tensor ready."""
    model = SavedModel.open(output / "small")
    run = kedro("export", model=model.folder, output=output / "default")
    print(*run["metrics"]["files"].values(), sep="\n")
    torch.set_num_threads(1)
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(run["ONNX"] / "model.int8.onnx", options)
    plain, tensor = Ccnn(model.card.bands, 12, False).eval(), torch.rand(1, 3, 256, 256)
    photo = {"pixels": decode(next(SEEDLINGS.glob("test/*/*.jpg")).read_bytes())[None]}
    with torch.inference_mode():
        jobs = {
            "CCNN": lambda: [plain(tensor) for _ in range(50)],
            "int8": lambda: [session.run(None, photo) for _ in range(50)],
        }
        report("50 plants, one at a time, on one core", side_by_side(7, **jobs))


if __name__ == "__main__":
    main(default, paper, unknown, dense, ablation, int8)
