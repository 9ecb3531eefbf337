"""`ccnn` trains a small classifier, with a dense form that can map. `ccnn_ablation` sets other networks beside it."""

import logging
import shutil
from pathlib import Path
from typing import Any, Unpack

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.card import SavedModel
from weedsight.data.sampling.settings import CleaningSettings
from weedsight.data.sources import plants
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import WeightsError
from weedsight.methods.recipes import CcnnAblation, CcnnRecipe, changed
from weedsight.pipelines.jobs import RunSettings, arm_result, arm_scores, new_job
from weedsight.pipelines.training import RUN_SETTINGS, SPLIT, TrainingGraph, require_weeds
from weedsight.pipelines.wiring import SCORES, Scored
from weedsight.reports.comparisons import cost_section, networks_section
from weedsight.reports.data import cleaning_section
from weedsight.reports.page import Section
from weedsight.reports.scores import headline, score_sections
from weedsight.tasks.classification.recipe import ClassifierRecipe
from weedsight.tasks.classification.task import Classification
from weedsight.tasks.evaluation import on_held_out_sets, on_test_set
from weedsight.tasks.segmentation.task import Segmentation

log = logging.getLogger(__name__)


def clean(split: Manifest, settings: CleaningSettings | None) -> tuple[Manifest, dict[str, Any], list[Section]]:
    from weedsight.data.sampling import cleaning

    found = cleaning.faults(split, settings) if settings else {}
    log.info("Cleaning leaves out %d training images.", len(found))
    causes = {split.table["name"].iat[index]: cause for index, cause in found.items()}
    return cleaning.cleaned(split, found), {"causes": causes}, [cleaning_section(split, found)]


def cut_plants(images: Manifest) -> Manifest:
    return plants.cut_plants(images, soil=True)


def _dense_share(images: Manifest, recipe: CcnnRecipe) -> float:
    return recipe.dense_share if images.kind == "areas" else 0


def train(
    images: Manifest, plants: Manifest, recipe: CcnnRecipe, base: SavedModel | None, **run: Unpack[RunSettings]
) -> Path:
    from weedsight.tasks.segmentation.training import plan

    if dense_share := _dense_share(images, recipe):  # What would stop the dense form stops the run now.
        plan(images, recipe.dense, base and base.dense_form)
    job = new_job(plants, recipe.for_plants, base, run, 1 - dense_share)
    with run["output"].staging() as folder, tracking.watching_the_machine("classifier"):
        require_weeds(Classification.train(job, folder, tracking.log_scores))
    return folder


def train_dense_form(
    images: Manifest, classifier: Path, recipe: CcnnRecipe, base: SavedModel | None, **run: Unpack[RunSettings]
) -> Path:
    with run["output"].staging() as folder:
        shutil.copytree(classifier, folder, dirs_exist_ok=True)
        if share := _dense_share(images, recipe):
            job = new_job(images, recipe.dense, base and base.dense_form, run, share)
            (dense := SavedModel.open(folder).dense_folder).mkdir()
            require_weeds(Segmentation.train(job, dense, tracking.logger_of("dense")))
    return folder


def evaluate(images: Manifest, plants: Manifest, left_out: dict[str, Any], folder: Path) -> Scored:
    from weedsight.models import networks
    from weedsight.models.cost import measure_cost

    results = on_held_out_sets(model := SavedModel.open(folder), plants)
    cost = measure_cost(networks.load(model, "best"), len(model.card.bands), model.card.resize or 0)
    scores = {"test": results["test"].scores, "cost": cost}
    sections = score_sections("Classifier", {"Validation": results["val"], "Test": results["test"]}, model)
    sections.append(cost_section(cost))
    if dense := model.dense_form:
        scores["dense"] = {"test": (result := on_test_set(dense, images)).scores}
        sections += score_sections("The dense form", {"Test": result}, dense)
        log.info("The dense form on the test set: %s.", headline(result.scores, dense))
    tracking.log_scores(scores)
    return scores | {"val": results["val"].scores, "cleaned": left_out["causes"]}, sections


def with_clean_plants(name: str, with_gan: bool) -> tuple[TrainingGraph, str]:
    """Begin a graph, and name its dataset of plants to train on."""
    graph = TrainingGraph(name, with_gan, outlined=False)
    outputs = ["clean_images", "images_left_out", "cleaning_sections"]
    graph.add(clean, outputs, split=SPLIT, settings="params:ccnn.cleaning")
    graph.add(cut_plants, "single_plants", images="clean_images")
    return graph, graph.with_copies("single_plants", "training_plants")


def create_pipeline(with_gan: bool = False) -> Pipeline:
    graph, plants = with_clean_plants("ccnn", with_gan)
    inputs = {"recipe": "params:ccnn", "base": "base_model", **graph.run_settings}
    graph.add(train, "full_network", images="clean_images", plants=plants, **inputs)
    graph.add(train_dense_form, "model", images=graph.with_copies("clean_images"), classifier="full_network", **inputs)
    inputs = {"images": "clean_images", "plants": "single_plants", "left_out": "images_left_out"}
    graph.add(evaluate, SCORES, folder="model", **inputs)
    return graph.registering("model", cleaning="cleaning_sections")


def train_arms(
    plants: Manifest, ablation: CcnnAblation, shared: ClassifierRecipe, **run: Unpack[RunSettings]
) -> Scored:
    """Train and measure the networks. One whose pretrained weights cannot be had starts from random ones."""
    from weedsight.models import networks
    from weedsight.models.cost import measure_cost
    from weedsight.tasks.classification.training import plan, train

    recipes, arms = ablation.recipes(shared), {}
    for name, recipe in recipes.items():  # This comes first, so that a mistyped name stops the run at once.
        card = plan(plants, recipe, None)
        arms[name] = measure_cost(networks.build(card, "best"), len(card.bands), recipe.resize) | {
            "side": recipe.resize
        }
    for name in ablation.trained:
        try:
            result = arm_result(name, new_job(plants, recipe := recipes[name], None, run), train)
        except WeightsError:
            log.warning("%s has no pretrained weights here, and starts from random ones.", name)
            recipe = changed(recipe, {"training": {"pretrained": False, "encoder_rate": None}})
            result = arm_result(name, new_job(plants, recipe, None, run), train)
        arms[name] |= result | {"pretrained": recipe.training.pretrained and recipe.network.kind == "timm"}
    return {stage: arm_scores(arms, stage) for stage in ("test", "val")}, [networks_section(arms)]


def create_ablation(with_gan: bool = False) -> Pipeline:
    graph, plants = with_clean_plants("ccnn_ablation", with_gan)
    inputs = {"ablation": "params:ccnn_ablation", "shared": "params:ccnn.classifier", **RUN_SETTINGS}
    graph.add(train_arms, SCORES, plants=plants, **inputs)
    return graph.comparing("Networks beside the CCNN", cleaning="cleaning_sections")
