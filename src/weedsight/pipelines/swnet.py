"""`swnet` trains, scores and registers a segmenter. `swnet_ablation` fills the paper's tables."""

from pathlib import Path
from typing import Any, Unpack

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.card import SavedModel
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError
from weedsight.methods.recipes import SwnetAblation
from weedsight.pipelines.jobs import RunSettings, arm_result, new_job
from weedsight.pipelines.training import RUN_SETTINGS, SPLIT, TrainingGraph, require_weeds
from weedsight.pipelines.wiring import SCORES, Scored
from weedsight.reports.comparisons import swnet_sections
from weedsight.reports.scores import network_sections
from weedsight.tasks.evaluation import on_test_set
from weedsight.tasks.segmentation.recipe import SegmenterRecipe
from weedsight.tasks.segmentation.task import Segmentation


def train(images: Manifest, recipe: SegmenterRecipe, base: SavedModel | None, **run: Unpack[RunSettings]) -> Path:
    job = new_job(images, recipe, base, run)
    with run["output"].staging() as folder, tracking.watching_the_machine("best"):
        require_weeds(Segmentation.train(job, folder, tracking.log_scores))
    return folder


def train_light_network(images: Manifest, recipe: SegmenterRecipe, teacher: Path, **run: Unpack[RunSettings]) -> Path:
    from weedsight.methods.light_networks import add_light_network

    full = SavedModel.open(teacher)
    with run["output"].staging() as folder, tracking.watching_the_machine("fast"):
        add_light_network(new_job(images, recipe, full, run), full, folder, tracking.logger_of("fast"))
    return folder


def evaluate(split: Manifest, folder: Path) -> Scored:
    networks = (model := SavedModel.open(folder)).card.networks
    results = {quality: on_test_set(model, split, quality) for quality in networks}
    scores: dict[str, Any] = {
        str(key): {"test": results[key].scores, "val": one.validation} for key, one in networks.items()
    }
    tracking.log_scores({"test": results["best"].scores, "fast.test": scores.get("fast", {}).get("test", {})})
    sections = network_sections("Test scores", results, model)
    tracking.log_pictures("swnet/worst", sections[-1].pictures[:4])
    return scores.pop("best") | scores, sections


def create_pipeline(with_gan: bool = False) -> Pipeline:
    graph = TrainingGraph("swnet", with_gan, outlined=True)
    inputs = {"images": graph.with_copies(SPLIT), "recipe": "params:swnet", **graph.run_settings}
    graph.add(train, "full_network", base="base_model", **inputs)
    graph.add(train_light_network, "model", teacher="full_network", **inputs)
    graph.add(evaluate, SCORES, split=SPLIT, folder="model")
    return graph.registering("model")


def train_arms(
    images: Manifest,
    ablation: SwnetAblation,
    shared: SegmenterRecipe,
    base: SavedModel | None,
    **run: Unpack[RunSettings],
) -> Scored:
    from weedsight.engine.planning import chosen_bands

    arms: dict[str, Any] = {}
    for name, recipe in ablation.recipes(shared).items():
        try:
            recipe = recipe.model_copy(update={"bands": chosen_bands(images.about.bands, recipe.bands)})
        except DataError as error:
            arms[name] = {"skipped": str(error)}
        else:
            arms[name] = arm_result(name, new_job(images, recipe, base, run), Segmentation.train)
    scores = {name: arm["test"] | {"steps": arm["steps"]} for name, arm in arms.items() if "test" in arm}
    return {"test": scores}, swnet_sections(ablation.tables, arms)


def create_ablation(with_gan: bool = False) -> Pipeline:
    graph = TrainingGraph("swnet_ablation", with_gan, outlined=True)
    inputs = {"ablation": "params:swnet_ablation", "shared": "params:swnet", "base": "base_model", **RUN_SETTINGS}
    graph.add(train_arms, SCORES, images=graph.with_copies(SPLIT), **inputs)
    return graph.comparing("SWNet's tables")
