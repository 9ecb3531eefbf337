"""`xpressweed` learns weeds from a few labels. `xpressweed_ablation` shows what the prior and MAML are worth."""

import json
import logging
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.app.registry import NewVersion
from weedsight.core.card import SavedModel
from weedsight.data.sampling import collages, splits
from weedsight.data.sampling.settings import SplitSettings
from weedsight.data.sampling.unlabelled import unlabelled_images
from weedsight.data.sources import patches
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.patches import limit_patches
from weedsight.data.sources.source import Source
from weedsight.errors import ModelError, ParameterError
from weedsight.methods.recipes import XpressweedAblation, XpressweedRecipe
from weedsight.pipelines.gan import add_copies
from weedsight.pipelines.jobs import RunSettings, arm_result, kept_model, new_job, table_scores
from weedsight.pipelines.training import RUN_SETTINGS, SPLIT, TrainingGraph
from weedsight.pipelines.wiring import SCORES, Models, Scored, bound, params
from weedsight.reports.comparisons import few_shot_section
from weedsight.reports.scores import score_sections
from weedsight.tasks.base import Evaluation
from weedsight.tasks.evaluation import on_test_set
from weedsight.tasks.segmentation.task import Segmentation

PRIOR_SCORES = "evaluation.json"
PRIOR_INPUTS = {"collages": "leaf_collages", "patches": "patches", "named": "prior_model", "saved": "registered_priors"}
Priors = Mapping[str, Callable[[], SavedModel]]
log = logging.getLogger(__name__)


def make_collages(
    leaves: Source,
    split: Manifest,
    recipe: XpressweedRecipe,
    base: SavedModel | None,
    prior: SavedModel | None,
    settings: SplitSettings,
    seed: int,
    for_comparison: bool = False,
) -> Manifest:
    """Make the collages that a prior learns from, or none. Generated leaves stand in on synthetic data alone."""
    has_leaves = leaves.is_given or (split.about.synthetic and (for_comparison or recipe.needs_prior))
    if recipe.needs_prior and not (base or prior or has_leaves or for_comparison):  # A comparison names its arm.
        raise ParameterError("This recipe starts from a texture prior. Give leaves=DIR, or a saved one as prior=.")
    if base or prior or not has_leaves:
        return Manifest.empty(split.cache)
    return collages.make_collages(splits.split(leaves.read(whole_images=True), settings, seed), recipe.collages, seed)


def cut_patches(split: Manifest, shape: tuple[int, int], base: SavedModel | None, rehearse: bool) -> Manifest:
    from weedsight.methods.few_shot import with_known_classes
    from weedsight.methods.rehearsing import with_old_images

    images = with_known_classes(split, base) if base else split
    return patches.cut_patches(with_old_images(images, base) if base and rehearse else images, shape)


def read_unlabelled(source: Source, split: Manifest, recipe: XpressweedRecipe, base: SavedModel | None) -> Manifest:
    """Read the images without labels, where the recipe learns from them too."""
    if base or recipe.maml or not recipe.self_train:
        return Manifest.empty(split.cache)
    return unlabelled_images(source.path, split, recipe.self_training.most_pixels * split.part("train").pixel_count)


def priors_for(
    recipes: Mapping[str, XpressweedRecipe],
    collages: Manifest,
    patches: Manifest,
    named: SavedModel | None,
    saved: Priors,
    share: float = 1,
    **run: Unpack[RunSettings],
) -> dict[str, SavedModel | NewVersion]:
    """Give each recipe a prior: the `named` one, one that is `saved` for the same leaves and recipe, or a new one."""
    if named and named.card.synthetic and not patches.about.synthetic:
        raise ModelError(f"{named.name} learned from generated leaves, and is refused on any other data.")
    if collages.about.synthetic and not patches.about.synthetic:
        raise ModelError(f"{collages.about.source} holds generated leaves, which are refused on any other data.")
    jobs = {name: new_job(collages, recipe.for_prior, None, run, share) for name, recipe in recipes.items()}
    priors: dict[str, SavedModel | NewVersion] = {}
    for key, job in {job.workspace.name: job for job in jobs.values()}.items():
        if named or key in saved:
            priors[key] = named or saved[key]()
            log.info("Using the prior %s.", priors[key].name)
            continue
        with run["output"].staging() as folder:
            model = Segmentation.train(job, folder, tracking.logger_of("prior"))
        run["output"].cleanups.append(partial(shutil.rmtree, folder))
        (folder / PRIOR_SCORES).write_text(json.dumps({"scores": on_test_set(model, collages).scores}))
        priors[key] = NewVersion(model, "xpressweed-prior", {"job": key, "source": collages.about.source}, False)
    return {name: priors[job.workspace.name] for name, job in jobs.items()}


def scores_on_leaves(prior: SavedModel | None) -> dict[str, Any] | None:
    return json.loads(path.read_bytes())["scores"] if prior and (path := prior.folder / PRIOR_SCORES).exists() else None


def learn_leaf_textures(recipe: XpressweedRecipe, **inputs: Any) -> dict[str, SavedModel | NewVersion]:
    recipes = {"model": recipe} if len(inputs["collages"]) or inputs["named"] else {}
    return priors_for(recipes, share=recipe.prior_share, **inputs)


def learn_field_weeds(
    patches: Manifest,
    unlabelled: Manifest,
    collages: Manifest,
    priors: Models,
    recipe: XpressweedRecipe,
    base: SavedModel | None,
    **run: Unpack[RunSettings],
) -> Path:
    """Train the segmenter. With unlabelled images, a first one labels those for it."""
    from weedsight.methods import few_shot, self_training

    share, prior = 1 - recipe.prior_share * bool(len(collages)), priors.get("model")
    if len(unlabelled):
        settings = recipe.self_training
        first = new_job(patches, recipe, None, run, share / (1 + settings.longer), prior)
        teacher = kept_model(first, few_shot.train, "teacher")
        patches = self_training.with_model_labels(patches, unlabelled, teacher, settings)
        recipe = recipe.for_student(teacher.progress("best")["step"])
        share *= settings.longer / (1 + settings.longer)
    with run["output"].staging() as folder, tracking.watching_the_machine("adapt"):
        few_shot.train(new_job(patches, recipe, base, run, share, prior), folder, tracking.log_scores)
    return folder


def evaluate(patches: Manifest, unlabelled: Manifest, priors: Models, folder: Path) -> Scored:
    result = on_test_set(model := SavedModel.open(folder), patches)
    scores: dict[str, Any] = {"test": result.scores, "val": model.card.networks["best"].validation}
    if count := len(unlabelled):
        scores["model_labelled"] = count
        also = f"The model also learned from {count} images without labels, which a first one labelled."
        result = result._replace(method=f"{result.method} {also}")
    sections = score_sections("Test scores", {"Test": result}, model)
    tracking.log_scores({"test": result.scores})
    if prior := priors.get("model"):
        scores["prior"] = {"model": prior.name, "test": (on_leaves := scores_on_leaves(prior))}
        sections += score_sections(prior.name, {"Held-out leaves": Evaluation(on_leaves)}, prior) if on_leaves else []
    return scores, sections


def with_patches(name: str, with_gan: bool) -> TrainingGraph:
    graph = TrainingGraph(name, with_gan, outlined=True)
    inputs = {"leaves": "leaf_photos", "prior": "prior_model", "base": "base_model", **params("seed")}
    collages = bound(make_collages, for_comparison=name != "xpressweed")
    graph.add(collages, "leaf_collages", split=SPLIT, recipe="params:xpressweed", settings="params:split", **inputs)
    settings = {"shape": "params:xpressweed.patch", "rehearse": "params:xpressweed.rehearse"}
    graph.add(cut_patches, "patches", split=SPLIT, base="base_model", **settings)
    return graph


def create_pipeline(with_gan: bool = False) -> Pipeline:
    graph, priors = with_patches("xpressweed", with_gan), "leaf_texture_model"
    graph.add(learn_leaf_textures, priors, recipe="params:xpressweed", **PRIOR_INPUTS, **graph.run_settings)
    inputs = {"recipe": "params:xpressweed", "base": "base_model"}
    graph.add(read_unlabelled, "unlabelled_images", source="source_images", split=SPLIT, **inputs)
    inputs |= {"unlabelled": "unlabelled_images", "collages": "leaf_collages", "priors": priors}
    graph.add(learn_field_weeds, "model", patches=graph.with_copies("patches"), **inputs, **graph.run_settings)
    graph.add(evaluate, SCORES, patches="patches", unlabelled="unlabelled_images", priors=priors, folder="model")
    return graph.registering("model", images="patches")


def learn_priors(ablation: XpressweedAblation, shared: XpressweedRecipe, **inputs: Any) -> dict[str, Any]:
    recipes = {name: recipe for name, recipe in ablation.recipes(shared).items() if recipe.needs_prior}
    if recipes and not (len(inputs["collages"]) or inputs["named"]):
        raise ParameterError(f"The arm '{next(iter(recipes))}' starts from a texture prior. Give leaves=DIR.")
    return priors_for(recipes, **inputs)


def train_arms(
    patches: Manifest,
    priors: Models,
    ablation: XpressweedAblation,
    shared: XpressweedRecipe,
    base: SavedModel | None,
    **more: Any,
) -> Scored:
    """Train each arm on each number of patches. `more` has the run's settings, and the GAN where it is on."""
    from weedsight.methods import few_shot

    run = RunSettings(minutes=more.pop("minutes"), seed=more.pop("seed"), output=more.pop("output"))
    tables, gan = dict[str, Any](), more
    for count in ablation.patches:
        chosen, arms = limit_patches(patches, count, run["seed"]), tables.setdefault(str(count), {})
        images = add_copies(chosen, **gan) if gan else chosen
        for name, recipe in ablation.recipes(shared).items():
            job = new_job(images, recipe, base, run, prior=priors.get(name))
            on_leaves = scores_on_leaves(priors.get(name))
            figures = {"patches": len(chosen.part("train")), "prior_miou": on_leaves and on_leaves["miou"]}
            arms[name] = arm_result(f"{name}.{count}", job, few_shot.train) | figures
    return table_scores(tables), list(map(few_shot_section, tables.values()))


def create_ablation(with_gan: bool = False) -> Pipeline:
    graph, priors = with_patches("xpressweed_ablation", with_gan), "leaf_texture_model"
    inputs = {"ablation": "params:xpressweed_ablation", "shared": "params:xpressweed", **RUN_SETTINGS}
    graph.add(learn_priors, priors, **PRIOR_INPUTS, **inputs)
    graph.add(train_arms, SCORES, patches="patches", priors=priors, base="base_model", **inputs, **graph.gan)
    return graph.comparing("XpressWeed's comparison", images="patches")
