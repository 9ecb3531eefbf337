"""Networks and scores beside their yardsticks.

usage: speed.py [step] [swin] [epoch] [busy] [inference] [scores] [scoring] [photo]
"""

import weedsight  # noqa: F401 - switches usage reports off

# isort: split
import os
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import timm
import torch
import torch.nn.functional as F

from weedsight.core.card import SavedModel
from weedsight.core.hardware import best_device, cores
from weedsight.data import sample
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest
from weedsight.data.sources.plants import cut_plants
from weedsight.engine.runtimes import conversion_path
from weedsight.engine.trainer import Trainer
from weedsight.metrics.saliency import SaliencyScores
from weedsight.models import networks
from weedsight.models.base import with_background
from weedsight.tasks.classification import training as classifying
from weedsight.tasks.loading import in_fastest_runtime, in_pytorch
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.training import plan
from yardsticks import ROOT, apart, copy_weights, kedro, measured, recipe, report, shared, side_by_side

DEVICE = best_device()
ROUNDS = 2 if DEVICE.type == "cpu" else 21


def trainer_on(source, env, scratch):
    parameters = recipe(env)
    images = split(ingest(source, scratch / "cache"), parameters.split, 0)
    card = plan(images, parameters.swnet)
    task = SegmentationObjective(
        ModelImages(images.part("train"), card), ModelImages(images.part("val"), card), parameters.swnet, 0
    )
    return Trainer(networks.build(card, "best"), task, parameters.swnet.training, DEVICE)


@cache
def plain():
    module = runpy.run_path(shared("yardsticks/plain_swnet.py"))
    network = module["PlainSwnet"]().to(DEVICE)
    return network, module["plain_loss"], torch.optim.AdamW(network.parameters(), 1e-4)


def plain_step(count):
    (network, loss_of, optimiser), pair = plain(), torch.rand(2, count, 3, 416, 416, device=DEVICE)
    loss = loss_of(*network(*pair), (pair[0, :, :1] > 0.8).float())
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    return loss.item()


def plain_inference(weights, rgb, nir):
    network = plain()[0].eval()
    if weights:
        network.load_state_dict(torch.load(weights))
    with torch.inference_mode(), torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda"):
        refined = network(*(torch.from_numpy(part).to(DEVICE) for part in (rgb, nir)))[1]
        return with_background(refined.float()).softmax(1).cpu().numpy()


def step(scratch):
    trainer = trainer_on(sample.sample_photos(scratch, 0), "paper", scratch)
    batch = next(trainer.batches())
    shared("yardsticks/plain_swnet.py")
    if DEVICE.type == "cuda":
        trainer.compile()
    with apart() as other:
        jobs = {
            "plain": lambda: other.submit(plain_step, len(batch[0])).result(),
            "ours": lambda: trainer.step(batch).item(),
        }
        report(
            f"Training step, batch {len(batch[0])} of 416², on {DEVICE}",
            side_by_side(ROUNDS, **jobs),
        )


@cache
def _plain_swin():
    network = timm.create_model("swin_tiny_patch4_window7_224", num_classes=3).to(DEVICE)
    return network, torch.optim.AdamW(network.parameters(), 6e-4)


def _plain_swin_step(count):
    network, optimiser = _plain_swin()
    loss = F.cross_entropy(
        network(torch.rand(count, 3, 224, 224, device=DEVICE)), torch.zeros(count, device=DEVICE).long()
    )
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    return loss.item()


def swin(scratch):
    settings, images = recipe("paper").uav.classifier, ingest(sample.sample_photos(scratch, 0), scratch / "cache")
    plants = cut_plants(images.part("train"))
    view = ModelImages(plants, card := classifying.plan(plants, settings, None))
    task = classifying.ClassificationObjective(view, view, settings, 0)
    trainer = Trainer(networks.build(card, "best"), task, settings.training, DEVICE)
    if DEVICE.type == "cuda":
        trainer.compile()
    batches, count = trainer.batches(), settings.training.batch
    with apart() as process:
        jobs = {"timm": lambda: process.submit(_plain_swin_step, count).result()}
        report(
            f"Swin-T step of {count}",
            side_by_side(ROUNDS, **jobs, weedsight=lambda: trainer.step(next(batches)).item()),
        )


def _time_epoch(title, trainer, steps):
    batches, stepping = trainer.batches(), 0
    trainer.step(next(batches))
    started = time.perf_counter()
    for _ in range(steps):
        batch, before = next(batches), time.perf_counter()
        trainer.step(batch).item()
        stepping += time.perf_counter() - before
    over = (time.perf_counter() - started) / stepping - 1
    print(f"{title}: {over:.1%} over its steps' {stepping:.1f} s")


def epoch(scratch):
    for data, env in (("cwfid", "local"), ("potato-uav", "local"), ("weednet", "local"), ("cwfid", "paper")):
        trainer = trainer_on(shared(f"data/{data}"), env, scratch)
        _time_epoch(f"An epoch of {data} ({env})", trainer, round(trainer.objective.steps_per_epoch))


def sample_epoch(scratch):
    _time_epoch("100 steps on the sample", trainer_on(sample.sample_photos(scratch, 0), "local", scratch), 100)


def busy(scratch):
    """Half a minute of training on two cores, alone and while another process keeps one of them busy."""
    source = sample.sample_photos(scratch, 0)

    def steps_a_second(threads, seconds=30, dynamic="true"):
        torch.set_num_threads(threads)
        trainer = trainer_on(source, "local", scratch)
        trainer.settings = trainer.settings.model_copy(update={"validations": 1})
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, OMP_DYNAMIC=dynamic):
            progress = trainer.fit(10**6, seconds, Path(folder, "checkpoint.pt"), lambda *_: None, "Training")
        return progress.step / progress.seconds

    steps_a_second(1, seconds=2)
    one, two = steps_a_second(1), steps_a_second(2)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            fixed, crowded = steps_a_second(2, dynamic="false"), steps_a_second(2)
        finally:
            other.kill()
    print(f"Steps a second: one thread {one:.2f}, two {two:.2f}, two beside a busy core {crowded:.2f}")
    print(f"That is {crowded / one:.0%} of one thread's speed, and {fixed / one:.0%} with the number of threads fixed")


def inference(scratch):
    parameters = recipe("paper")
    images = split(ingest(sample.sample_photos(scratch, 0), scratch / "cache"), parameters.split, 0)
    model = SavedModel(scratch, plan(images, parameters.swnet), "published size")
    network = networks.build(model.card, "best").eval()
    networks.save(network, model.weights("best"))
    copy_weights(network.to(DEVICE), plain()[0])
    torch.save(plain()[0].state_dict(), scratch / "plain.pt")

    pixels = sample.scene((416, 416), 0.4, np.random.default_rng(0))[0][None].repeat(
        1 if DEVICE.type == "cpu" else 32, 0
    )
    standard = network.cpu().standardise(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).contiguous().numpy()
    pair, runtime = (
        (standard[:, :3], standard[:, [3, 3, 3]]),
        in_fastest_runtime(model, "best", scratch, pixels[0], np.inf).runtime,
    )
    with apart() as other:
        error = np.abs(
            other.submit(plain_inference, scratch / "plain.pt", *pair).result() - runtime(pixels) / 255
        ).mean()
        jobs = {
            "plain": lambda: other.submit(plain_inference, None, *pair).result(),
            runtime.name: lambda: runtime(pixels),
        }
        report(f"Inference, batch {len(pixels)} of 416² (mean difference {error:.4f})", side_by_side(15, **jobs))
    if DEVICE.type == "cpu":
        _profile(conversion_path(model, "best", scratch), pixels)


def _profile(path, pixels):
    """Where a converted network's time goes, and in which precision this processor runs it."""
    import openvino

    model, seconds = (core := openvino.Core()).read_model(path), Counter()
    model.reshape(list(pixels.shape))
    compiled = core.compile_model(model, "CPU", {"PERF_COUNT": True, "INFERENCE_NUM_THREADS": cores()})
    request = compiled.create_infer_request()
    for _ in range(5):
        request.infer(pixels)
    for layer in request.profiling_info:
        seconds[layer.node_type] += layer.real_time.total_seconds()
    shares = ", ".join(f"{kind} {own / seconds.total():.0%}" for kind, own in seconds.most_common(8))
    print(f"By layer, in {compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name()}: {shares}")


def scoring(scratch, minutes=5):
    """All that the nodes which train and evaluate do besides training counts as scoring, even building the networks."""
    for data in ("cwfid", "potato-uav"):
        run = kedro("swnet", source=(source := shared(f"data/{data}")), output=scratch / data, minutes=minutes)
        model = SavedModel.open(run["Model"])
        training = sum(model.progress(quality)["seconds"] for quality in model.card.networks)
        if model.card.networks["fast"].architecture.kind != "tiny":  # The tiny one had its time, and fell short.
            training += minutes * 60 * recipe().swnet.light.tiny.share
        spent = sum(run["stages"][node] for node in ("train", "train_light_network", "evaluate")) - training
        flips = "with" if model.card.networks["best"].flips else "without"
        print(f"Scoring on {data}, {flips} flips: {spent:.0f} of {run['seconds']:.0f} s, {spent / run['seconds']:.0%}")

        images, once = ingest(source, scratch / "cache"), model.without_flips("best")
        some = ModelImages(images.where(np.arange(len(images)) < 10), model.card)
        tasks = in_pytorch(once), in_fastest_runtime(once, "best", scratch, some.pixels(0))
        jobs = {task.runtime.name: partial(task.score, some) for task in tasks}
        report("Scoring ten of its images once", side_by_side(1, **jobs))


def photo(scratch):
    """Whole runs of `predict` on 12 megapixels without flips, and on a photo so small that it times the start-up."""
    import inputs  # The other benchmarks run without the libraries for geodata.

    short = {"swnet.training": "{steps: 100, validations: 1}", "swnet.flips": False}
    model = kedro("swnet", source=inputs.labelled_photos(scratch, 25), output=scratch, **short)["Model"]
    predict = partial(kedro, "predict", model=model, output=scratch, overrule=True)
    large, small = inputs.photo(scratch, 4000, 3000), inputs.photo(scratch, 128, 128)
    times = side_by_side(
        3,
        plain=partial(measured, sys.executable, ROOT / "benchmarks/plain.py", "predict", large, scratch),
        default=partial(predict, source=large),
        fast=partial(predict, source=large, quality="fast"),
        small=partial(predict, source=small),
    )
    print("Predicting a photo: " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items()))


def scores(_scratch):
    import py_sod_metrics

    rng, pairs = np.random.default_rng(0), []
    for path in sorted(shared("data/cwfid/test/GT").iterdir()):
        truth = cv2.imread(str(path))[..., 2] > 0
        blurred = cv2.GaussianBlur(np.roll(truth, 3, 1) * 230.0, (0, 0), 2)
        pairs.append(((blurred + rng.integers(0, 25, truth.shape)).astype(np.uint8), truth))

    def theirs():
        with warnings.catch_warnings(action="ignore"):
            meters = [
                getattr(py_sod_metrics, name)()
                for name in ("Smeasure", "WeightedFmeasure", "MAE", "Emeasure", "Fmeasure")
            ]
        for prediction, truth in pairs:
            for meter in meters:
                meter.step(prediction, truth.view(np.uint8) * 255)

    def ours():
        meter = SaliencyScores()
        for pair in pairs:
            meter.add(*pair)

    report(f"The nine scores on {len(pairs)} cwfid masks", side_by_side(3, PySODMetrics=theirs, ours=ours))


if __name__ == "__main__":
    BENCHMARKS = {one.__name__: one for one in (scores, inference, step, swin, epoch, busy, scoring, photo)}
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder))
