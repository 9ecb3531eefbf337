"""Measures `xpressweed`. usage: xpressweed.py OUTPUT [many] [few] [unlabelled] [adding] [ablation] [step] [memory]

`adding` compares with the first model of `many`.
"""

import weedsight  # noqa: F401 - switches usage reports off

# isort: split
import copy
import json
import resource
import shutil
from itertools import product

import cv2
import numpy as np
import torch
from learn2learn.algorithms.maml import MAML

from weedsight.core.hardware import autocast, keep_freed_memory
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest
from weedsight.methods.maml.objective import MamlObjective
from weedsight.methods.recipes import changed
from weedsight.models import networks
from weedsight.models.losses import weighted_cross_entropy
from weedsight.tasks.segmentation.training import plan
from yardsticks import kedro, main, newest, recipe, report, shared, side_by_side

DATA = shared("data/potato-species")
DRAWS = json.loads((DATA / "draws.json").read_bytes())
KIKUYU = (0, 255, 255)
TILES = {path.stem for path in DATA.glob("images/*")}
FOR_CHOOSING = sorted(TILES.difference(DRAWS["test"], *DRAWS["draws"]))[::2]
"""Recipes are chosen on these tiles, which no run learns from."""
EVERY_STEP = {"xpressweed.segmenter.training.most_minutes": "null"}


def tiles(folder, names):
    for (kind, suffix), name in product((("images", "jpg"), ("masks", "png")), names):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(DATA / kind / f"{name}.{suffix}", folder / kind / f"{name}.{suffix}")
    shutil.copyfile(DATA / "dataset.yml", folder / "dataset.yml")
    return folder


def learn(output, name, names, pipeline="xpressweed", **more):
    sets = {"source": tiles(output / "tiles" / name, names), "test": tiles(output / "tiles/test", DRAWS["test"])}
    return kedro(pipeline, **sets, output=output / "runs", **more)


def three_draws(output, count):
    scores = [
        learn(output, f"draw{n}-{count}", draw[:count])["metrics"]["test"] for n, draw in enumerate(DRAWS["draws"])
    ]
    by_class = {name: round(np.mean([s["iou"][name] for s in scores]).item(), 3) for name in scores[0]["iou"]}
    print(
        f"{count} tiles: mIoU {np.mean([s['miou'] for s in scores]):.3f} of",
        [round(s["miou"], 3) for s in scores],
        by_class,
    )


def many(output):
    three_draws(output, 80)


def few(output):
    three_draws(output, 20)


def unlabelled(output):
    """The first draw, with and without the other tiles as images that have no labels."""
    labelled, name = DRAWS["draws"][0], "draw0-unlabelled"
    (folder := output / "tiles" / name / "images").mkdir(parents=True, exist_ok=True)
    for other in TILES.difference(DRAWS["test"], FOR_CHOOSING):
        shutil.copyfile(DATA / f"images/{other}.jpg", folder / f"{other}.jpg")
    for more in ({"xpressweed.self_train": True}, {}):
        run = learn(output, name, labelled, **EVERY_STEP, **more)
        chosen_on = kedro(
            "evaluate",
            source=tiles(output / "tiles/choosing", FOR_CHOOSING),
            model=run["Model"],
            output=output / "runs",
        )
        scores = (one["metrics"]["test"]["miou"] for one in (chosen_on, run))
        print(
            run["metrics"].get("model_labelled", 0),
            "unlabelled: mIoU {:.3f} for choosing, {:.3f} on test".format(*scores),
            flush=True,
        )


def adding(output):
    """The base learns from the first draw's tiles without kikuyu. Twelve of the others add it."""
    shares = {name: (cv2.imread(DATA / f"masks/{name}.png") == KIKUYU).all(2).mean() for name in DRAWS["draws"][0]}
    without = tiles(output / "tiles/without", [name for name, share in shares.items() if not share])
    description = (DATA / "dataset.yml").read_text()
    (without / "dataset.yml").write_text(
        description[: description.index("  kikuyu")] + description[description.index("  other") :]
    )
    if not (base := output / "base").exists():
        shutil.copytree(kedro("xpressweed", source=without, output=output / "runs")["Model"], base)
    others = tiles(output / "tiles/others", DRAWS["test"])  # The base is scored with kikuyu's pixels ignored.
    shutil.copyfile(without / "dataset.yml", others / "dataset.yml")
    for path in (others / "masks").iterdir():
        mask, labels = cv2.imread(path), np.zeros((128, 128), np.uint8)
        for index, colour in (
            (1, (255, 0, 0)),
            (2, (0, 165, 255)),
            (3, (128, 0, 128)),
            (4, (0, 128, 0)),
            (255, KIKUYU),
        ):
            labels[(mask == colour).all(2)] = index
        cv2.imwrite(path, labels)

    added = learn(output, "kikuyu", [name for name, share in shares.items() if share][:12], base=base)
    joint = json.loads(newest(output / "runs", "evaluation.json", "xpressweed/draw0-80*").read_bytes())
    ours, theirs = added["metrics"]["test"]["iou"]["kikuyu"], joint["scores"]["iou"]["kikuyu"]
    print(f"Adding took {added['seconds']:.0f} s. Kikuyu: {ours:.3f}, {ours / theirs:.0%} of the joint {theirs:.3f}")
    for name, model in (("Before", base), ("After", added["Model"])):
        scores = kedro("evaluate", source=others, model=model, output=output / "runs")["metrics"]["test"]["iou"]
        print(name, {plant: round(iou, 3) for plant, iou in scores.items() if plant != "kikuyu"})


def ablation(output):
    """Each arm has 45 seconds, and each prior three minutes."""
    short = {"segmenter.flips": False, "for_collages.training.most_minutes": 3}
    for part in ("segmenter", "meta"):
        short |= {f"{part}.training.most_minutes": 0.75, f"{part}.training.validations": 1}
    more = {f"xpressweed.{key}": value for key, value in short.items()} | {"leaves": shared("data/plantvillage")}
    run = learn(output, "draw0-80", DRAWS["draws"][0], "xpressweed_ablation", **more)
    for count, arms in run["metrics"]["test"].items():
        for name, arm in arms.items():
            print(count, name, f"mIoU {arm['miou']:.3f}, {arm['steps']} steps, prior {arm['prior_miou']}")


def _meta_learning(output, **meta):
    settings = changed(recipe("paper").xpressweed, {"meta": meta})
    images = split(ingest(tiles(output / "tiles/draw0-80", DRAWS["draws"][0]), output / "cache"), recipe().split, 0)
    view = ModelImages(images.part("train"), card := plan(images, settings.for_field))
    return MamlObjective(view, view, settings.for_field, 0, settings.meta, settings.patch), networks.build(card, "best")


def step(output):
    """Few inner steps and a small episode, since learn2learn's memory grows with both in second order."""
    for order, steps, shots in ((1, 5, 4), (2, 1, 2)):
        task, network = _meta_learning(output, order=order, steps=steps, episode={"support": shots, "query": shots})
        batch, plain = task.augment(task.load(0), 0), copy.deepcopy(network).to(memory_format=torch.contiguous_format)

        def theirs(task=task, batch=batch, plain=plain, order=order):
            learner = MAML(plain, task.settings.rate, first_order=order == 1).clone()
            for _ in range(task.settings.steps):
                learner.adapt(weighted_cross_entropy(learner(batch[0]).final, batch[1], task.class_weights))
            weighted_cross_entropy(learner(batch[2]).final, batch[3], task.class_weights).backward()

        def ours(task=task, batch=batch, network=network):
            with autocast(batch[0].device):
                loss = task.loss(network, batch)
            loss.backward()

        keep_freed_memory()
        report(
            f"Order {order}, {len(batch[0])} and {len(batch[2])} tiles",
            side_by_side(9, learn2learn=theirs, weedsight=ours),
        )


def memory(output):
    """Second order on 512×768 patches. They pass one at a time, so two of a full episode's show its peak."""
    task, network = _meta_learning(output, order=2, steps=1)
    batch = [
        x for n in (36, 30) for x in (torch.rand(n, 3, 512, 768), torch.randint(6, (n, 512, 768), dtype=torch.uint8))
    ]
    with autocast(batch[0].device):
        task.loss(network, [part[:2] for part in batch])
    peak, weights = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        sum(w.nbytes for w in network.parameters()),
    )
    print(f"Peak memory {peak:.1f} GB with one inner step; 19 more add {19 * 1.25 * weights / 1e9:.2f} GB")


if __name__ == "__main__":
    main(many, few, unlabelled, adding, ablation, step, memory)
