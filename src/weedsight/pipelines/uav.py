"""`uav` trains a classifier of plants and a detector. `uav_ablation` shows what the GAN is worth to them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.card import SavedModel
from weedsight.data.sources import plants
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.settings import ModelRecipe
from weedsight.errors import ModelError
from weedsight.methods.recipes import RestorerRecipe, UavAblation, UavRecipe, changed
from weedsight.pipelines import gan
from weedsight.pipelines.jobs import RunSettings, arm_result, kept_model, new_job, table_scores
from weedsight.pipelines.training import RUN_SETTINGS, SPLIT, TrainingGraph, trained_models
from weedsight.pipelines.wiring import SCORES, Scored, params
from weedsight.reports.comparisons import gan_arms_section
from weedsight.reports.scores import score_sections
from weedsight.tasks.classification.task import Classification
from weedsight.tasks.evaluation import on_held_out_sets
from weedsight.tasks.loading import task_of


def cut_plants(split: Manifest) -> Manifest:
    return plants.cut_plants(split)


def _base_for(part: ModelRecipe, parts: Sequence[ModelRecipe], base: SavedModel | None) -> SavedModel | None:
    """Give the `base` to that one of the trained `parts` that has its task."""
    if base and base.card.task not in [one.task for one in parts]:
        raise ModelError(f"{base.name} is a model to {base.card.task}, which `uav` does not train on these labels.")
    return base if base and base.card.task == part.task else None


def train_classifier(
    split: Manifest, plants: Manifest, recipe: UavRecipe, base: SavedModel | None, **run: Unpack[RunSettings]
) -> Path:
    """Train the classifier. Its folder stays empty where all boxes are of one class."""
    has_boxes = split.kind != "tag"
    base = _base_for(recipe.classifier, (recipe.classifier, recipe.detector)[: 1 + has_boxes], base)
    job = new_job(plants, recipe.classifier, base, run, recipe.classifier_share if has_boxes else 1)
    with run["output"].staging() as folder, tracking.watching_the_machine("classifier"):
        if not has_boxes or plants.part("train").stack("counts").any(0).sum() > 1:
            Classification.train(job, folder, tracking.logger_of("classifier"))
    return folder


def train_detector(
    images: Manifest,
    plants: Manifest,
    classifier: Path,
    recipe: UavRecipe,
    base: SavedModel | None,
    **run: Unpack[RunSettings],
) -> Path:
    """Train the detector, and the small classifier of its second stage. With no boxes, its folder stays empty."""
    from weedsight.tasks.detection.training import train

    base, share = _base_for(recipe.detector, (recipe.classifier, recipe.detector), base), 1 - recipe.classifier_share
    with run["output"].staging() as folder, tracking.watching_the_machine("detector"):
        if images.kind != "tag":
            classifiers = list(trained_models(classifier=classifier).values())
            if classifiers and (small := recipe.for_small_classifier):
                job = new_job(plants, small, None, run, share * recipe.small_share)
                classifiers.insert(0, kept_model(job, Classification.train, "small_classifier"))
                share *= 1 - recipe.small_share
            job = new_job(images, recipe.detector, base, run, share)
            train(job, folder, tracking.logger_of("detector"), classifiers)
    return folder


def evaluate(split: Manifest, plants: Manifest, classifier: Path, detector: Path) -> Scored:
    titles = "Training stage (validation)", "Later stage (test)" if split.table["separate"].any() else "Test"
    scores, sections = dict[str, Any](test={}, val={}), []
    for role, model in trained_models(classifier=classifier, detector=detector).items():
        results = on_held_out_sets(model, plants if role == "classifier" else split)
        sections += score_sections(role.title(), dict(zip(titles, results.values(), strict=True)), model)
        for stage, result in results.items():
            scores[stage][role] = result.scores
    tracking.log_scores({"test": scores["test"]})
    return scores, sections


def create_pipeline(with_gan: bool = False) -> Pipeline:
    graph = TrainingGraph("uav", with_gan, outlined=False, gan_scales="uav.gan", tile="params:uav.tile")
    graph.add(cut_plants, "single_plants", split=SPLIT)
    plants, images = graph.with_copies("single_plants", "training_plants"), graph.with_copies(SPLIT)
    inputs = {"recipe": "params:uav", "base": "base_model", **graph.run_settings}
    graph.add(train_classifier, "classifier", split=SPLIT, plants=plants, **inputs)
    graph.add(train_detector, "detector", images=images, plants=plants, classifier="classifier", **inputs)
    graph.add(evaluate, SCORES, split=SPLIT, plants="single_plants", classifier="classifier", detector="detector")
    return graph.registering("classifier", "detector")


def train_gan(ablation: UavAblation, **inputs: Any) -> tuple[Any, ...]:
    arms = [ablation.arms[name] for name in ablation.named]
    return gan.train_gan(scales=sorted({scale for arm in arms if not arm.bicubic for scale in arm.gan}), **inputs)


def train_arms(
    split: Manifest,
    plants: Manifest,
    trained_gan: Path,
    restorer: RestorerRecipe,
    ablation: UavAblation,
    shared: UavRecipe,
    **run: Unpack[RunSettings],
) -> Scored:
    from weedsight.methods.gan import upscaling

    parts = [part for part in ablation.tables if part == "classifier" or split.kind != "tag"]
    tables = {part: dict[str, Any]() for part in parts}
    for part, arms in tables.items():
        for name in ablation.tables[part]:
            arm, recipe, upscaler = ablation.arms[name], getattr(shared, part), upscaling.BICUBIC
            if arm.gan and not arm.bicubic:
                upscaler = upscaling.upscaler(restorer, trained_gan, split.about.bands)
            if arm.steps_of:
                recipe = changed(recipe, {"training": {"steps": arms[arm.steps_of]["steps"]}})
            images = upscaling.with_copies(plants if part == "classifier" else split, upscaler, arm.gan)
            arms[name] = arm_result(f"{part}.{name}", new_job(images, recipe, None, run), task_of(recipe.task).train)
    return table_scores(tables), [gan_arms_section(*table) for table in tables.items()]


def create_ablation() -> Pipeline:
    graph = TrainingGraph("uav_ablation", with_gan=False, outlined=False, tile="params:uav.tile")
    graph.add(cut_plants, "single_plants", split=SPLIT)
    graph.add_gan(train_gan, ablation="params:uav_ablation")
    inputs = {"ablation": "params:uav_ablation", "shared": "params:uav", **params("restorer"), **RUN_SETTINGS}
    graph.add(train_arms, SCORES, split=SPLIT, plants="single_plants", trained_gan="image_sharpener", **inputs)
    return graph.comparing("What the GAN is worth")
