"""Measures `uav`. usage: uav.py OUTPUT [seedlings] [soy] [paper] [ablation] [gan] [detection]

`detection` takes the detector of `soy`.
"""

import weedsight  # noqa: F401 - switches usage reports off
from weedsight.tasks.loading import in_fastest_runtime

# isort: split
import json

import numpy as np
import timm
import torch
import torch.nn.functional as F

from weedsight.core.hardware import best_device, cores, thread_map
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.degrade import degraded
from weedsight.data.sources.ingest import ingest
from weedsight.methods.gan import upscaling
from weedsight.methods.gan.scoring import SIDE, plant_crops
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.detection.scoring import box_scores, detections
from yardsticks import kedro, main, newest, newest_model, recipe, report, shared, side_by_side

DEVICE, MINUTES = best_device(), 15
STAGES = {"source": shared("data/soy/early"), "test": shared("data/soy/later")}


def show(name, scores):
    keys = ("accuracy", "accuracy_interval", "macro_f1", "macro_f1_interval", "f1", "map", "map50", "ap", "steps")
    for part, values in scores.items():
        print(name, part, {key: values[key] for key in (*keys, "weeds_found") if key in values})


def seedlings(output):
    show("seedlings", kedro("uav", source=shared("data/seedlings"), output=output / "seedlings")["metrics"]["test"])


def soy(output):
    show("default", kedro("uav", **STAGES, output=output / "soy", minutes=MINUTES)["metrics"]["test"])


def paper(output):
    """In the same time as `soy`. Training the GAN would take from it, so the paper's first set is used."""
    few = {f"uav.{part}.training.validations": 2 for part in ("classifier", "detector")}
    kedro("uav", "paper", "uav.evaluate", **STAGES, output=output / "paper", minutes=MINUTES, gan="[]", **few)
    evaluations = json.loads(newest(output / "paper", "evaluation.json").read_bytes())
    show("paper", {part: sets["test"]["scores"] for part, sets in evaluations.items()})


def ablation(output):
    classifier = {"network.encoder": "convnext_atto.d2_in1k", "resize": 64, "flips": False}
    classifier |= {"training.epochs": 2, "training.least_steps": 1, "training.encoder_rate": 5e-4}
    short = {f"uav.classifier.{key}": value for key, value in classifier.items()}
    short |= {"uav.detector.training.epochs": 1.2, "uav.detector.training.least_steps": 1}
    short |= {f"uav.{part}.training.validations": 1 for part in ("classifier", "detector")}
    run = kedro("uav_ablation", **STAGES, output=output / "ablation", **short, **{"restorer.training.steps": 2500})
    for part, arms in run["metrics"]["test"].items():
        show(part, arms)
        print(
            part,
            "validation",
            {name: arm.get("macro_f1", arm.get("map")) for name, arm in run["metrics"]["val"][part].items()},
        )


def gan(output):
    kedro(
        "uav",
        "local",
        "uav.train_gan",
        **STAGES,
        output=output / "ablation",
        gan=1,
        **{"restorer.training.steps": 1200},
    )
    later = ingest(STAGES["test"], output / "ablation/02_intermediate/cache")
    restorer = upscaling.upscaler(recipe().restorer, newest(output / "ablation", "restorer"), later.about.bands)
    clean, rng = plant_crops(later, 128), np.random.default_rng(0)
    spoilt = [degraded(crop, rng) for crop in clean]
    restored = [restorer.restore(crop, (SIDE, SIDE)) for crop in spoilt]
    judge = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=112).eval()
    mean, std = (torch.tensor(judge.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))

    @torch.no_grad()
    def tokens(crops):
        images = F.interpolate(torch.tensor(np.stack(crops)).permute(0, 3, 1, 2), 112, mode="bicubic").clamp(0, 1)
        return judge.forward_features((images - mean) / std)

    original = tokens(clean)
    bicubic, ours = ((tokens(crops) - original).norm(dim=2) for crops in (spoilt, restored))
    for name, part in (("class token", slice(1)), ("patch tokens", slice(1, None))):
        print(
            f"Distance in DINOv2-S's {name}: {ours[:, part].mean() / bicubic[:, part].mean() - 1:+.1%} against bicubic"
        )
    print(
        "MSE, bicubic and restored:",
        *(f"{np.square((clean - crops) * 255).mean():.0f}" for crops in (spoilt, restored)),
    )


def detection(output):
    """Both get the same tiles at their own size. The paper enlarges them to 800, which would slow DETR further."""
    from transformers import DetrForObjectDetection

    model, later = (
        newest_model(output / "soy", "detector"),
        ingest(STAGES["test"], output / "soy/02_intermediate/cache"),
    )
    tiles = [np.array(later.array(index, "pixels")) for index in range(0, len(later), 28)]
    predictor = in_fastest_runtime(model, "best", output / "cache", tiles[0], 0, cores()).predictor
    detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()

    @torch.inference_mode()
    def plain():
        return [detr(torch.tensor(tile).permute(2, 0, 1)[None] / 255).logits for tile in tiles]

    images, stages = ModelImages(later.where(later.table.index % 6 == 0), model.card), predictor.classifiers
    for name, classifiers in {
        "by default": stages,
        "no cascade": stages[-1:],
        "no second stage": [],
    }.items():
        one = DetectionPredictor(predictor.runtime, predictor.card, classifiers)
        times = side_by_side(2, DETR=plain, weedsight=lambda one=one: list(thread_map(one, tiles)))
        report(f"{len(tiles)} tiles, {name}", times)
        scores = box_scores(*detections(images, one), one)
        print(
            f"{len(images)} of January's frames: mAP {scores['map']:.3f}, found",
            scores["weeds_found"],
            scores["weed_plants"],
        )


if __name__ == "__main__":
    main(seedlings, soy, paper, ablation, gan, detection)
