"""Every pipeline that trains begins and ends with these nodes."""

import logging
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.app.registry import NewVersion
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import PURE_PLOTS, SavedModel
from weedsight.core.classes import require_roles, with_new_classes
from weedsight.data.sampling.settings import SplitSettings
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import with_test_set
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.errors import TrainingError
from weedsight.pipelines.gan import add_copies, train_gan
from weedsight.pipelines.wiring import LABELLED, REPORT, Graph, Models, Reported, bound, params
from weedsight.reports.comparisons import comparison_decision
from weedsight.reports.data import data_report
from weedsight.reports.fitness import mapper_of, scores_of_mapper, training_decision
from weedsight.reports.page import Decision, render
from weedsight.reports.scores import headline
from weedsight.reports.training import training_section
from weedsight.tasks.evaluation import held_out
from weedsight.tasks.loading import task_of

SPLIT, RUN_SETTINGS = "train_val_test_sets", params("minutes", "seed", "output")
log = logging.getLogger(__name__)


def read_images(
    source: Source,
    test: Source | None,
    base: SavedModel | None,
    outlined: bool,
    pixel_size: float | None,
    **options: Any,
) -> Manifest:
    """Decode the labelled images. A segmenter needs them `outlined`; others may have a class for each whole image."""

    def read(one: Source, **more: Any) -> Manifest:
        found = one.read(whole_images=not outlined, **options, **more)
        return found.outlined() if outlined else found

    images = read(source, pixel_size=pixel_size)
    if images.kind != "tag":
        require_roles(with_new_classes(base.card.classes if base else [], images.about.classes), images.about.source)
    return with_test_set(images, read(test, known=images.about.classes)) if test else images


def split_images(images: Manifest, base: SavedModel | None, settings: SplitSettings, seed: int) -> Manifest:
    return split(images, settings, seed, base.card.learned_from if base else ())


def report_data(split: Manifest) -> str:
    sizes = ", ".join(f"{count} {name}" for name, count in split.table["split"].value_counts().items())
    about = split.about
    log.info("\n".join([f"Images: {sizes}; {len(about.left_out)} left out.", *about.notes, *about.warnings]))
    tracking.log_input(about.source, split.fingerprint(), "training")
    return data_report(split)


def trained_models(**folders: Path) -> Models:
    """Open models by their role. A folder is empty where the labels give nothing to train its model on."""
    return {role: SavedModel.open(folder) for role, folder in folders.items() if any(folder.iterdir())}


def require_weeds(model: SavedModel) -> None:
    if model.card.networks["best"].validation.get("weeds_found") == 0:
        cause = "The model finds none of the weeds in the validation images, so it is not kept."
        raise TrainingError(f"{cause} Train for longer, and check the labels in the data report.")


def register(scores: dict[str, Any], pipeline: str, **folders: Path) -> dict[str, NewVersion]:
    """Name and tag each model. The catalog adds it to the registry."""
    versions = {}
    for role, model in trained_models(**folders).items():
        require_weeds(model)
        test, main_scores = scores["test"].get(role, scores["test"]), task_of(model.card.task).main_scores
        tags = {f"test.{key}": test[key] for key in main_scores} | {"source": model.card.sources[0]}
        tags |= {"prior": scores["prior"]["model"]} if "prior" in scores else {}
        versions[role] = NewVersion(model, pipeline if role == "model" else f"{pipeline}-{role}", tags)
    return versions


def write_report(
    images: Manifest,
    scores: dict[str, Any],
    title: str,
    gan_scores: Any = None,
    decisions: Sequence[Decision] = (),
    **parts: Any,
) -> Reported:
    """Put a report together from its `parts`, which are lists of sections. Without `decisions`, it compares arms."""
    about = images.about
    metrics: dict[str, Any] = {"synthetic": about.synthetic, "warnings": about.warnings} | scores
    decisions, sections = decisions or [comparison_decision(scores["test"])], list(chain(*parts.values()))
    page = render(f"{title} on {about.source}", decisions, sections, about.synthetic, metrics["warnings"])
    return page, metrics | ({"gan": gan_scores["scores"]} if gan_scores else {})


def report_models(images: Manifest, scores: dict[str, Any], models: Models, **parts: Any) -> Reported:
    """Report on registered models: their verdicts first, and their training last."""
    decisions = []
    for role, model in models.items():
        warnings = held_out(images, model.card).about.warnings + [PURE_PLOTS] * model.card.pure_plots
        decisions.append(training_decision(model, test := scores_of_mapper(model, role, scores)))
        log.info("%s on the test set: %s.", model.name, headline(test, mapper_of(model)[0]))
    names = {role: model.name for role, model in models.items()}
    verdicts = {role: verdict_on(model).model_dump() for role, model in models.items()}
    named = {"model": names["model"]} if "model" in names else {"models": names}
    scores = named | {"warnings": warnings, "verdict": verdicts.get("model", verdicts)} | scores
    title, training = " and ".join(names.values()), map(training_section, models.values())
    return write_report(images, scores, title, decisions=decisions, **parts, training=training)


class TrainingGraph(Graph):
    """It puts one method's nodes between the shared ones. `gan_scales` name the parameter that has the GAN's scales."""

    def __init__(self, name: str, with_gan: bool, outlined: bool, gan_scales: str = "gan", **reading: str) -> None:
        super().__init__(name)
        self.run_settings, self.gan, self._parts = RUN_SETTINGS, dict[str, str](), {"main": "score_sections"}
        reading |= LABELLED | params("pixel_size")
        self.add(bound(read_images, outlined=outlined), "images", base="base_model", **reading)
        self.add(split_images, SPLIT, images="images", base="base_model", settings="params:split", **params("seed"))
        self.add(report_data, "data_report", split=SPLIT)
        if with_gan:
            self.add_gan(train_gan, scales=f"params:{gan_scales}")
            self.gan = {"gan": "image_sharpener", "recipe": "params:restorer", "scales": f"params:{gan_scales}"}
            self.run_settings = RUN_SETTINGS | {"minutes": "minutes_left"}

    def add_gan(self, function: Callable[..., Any], **inputs: str) -> None:
        outputs = ["image_sharpener", "sharpening_scores", "gan_sections", "minutes_left"]
        self.add(function, outputs, "train_gan", split=SPLIT, recipe="params:restorer", **inputs, **RUN_SETTINGS)
        self._parts |= {"gan_scores": "sharpening_scores", "gan": "gan_sections"}

    def with_copies(self, images: str, result: str = "training_images") -> str:
        """Name the dataset to train on: the images themselves, or those with the GAN's copies."""
        if self.gan:
            self.add(add_copies, result, f"add_copies_to_{result}", images=images, **self.gan)
        return result if self.gan else images

    def registering(self, *roles: str, images: str = SPLIT, **parts: str) -> Pipeline:
        """Finish by registering the models with these roles, and reporting on them."""
        self.add(bound(register, pipeline=self.name), "model_version", scores="scores", **{one: one for one in roles})
        inputs = {"images": images, "scores": "scores", "models": "model_version"} | self._parts | parts
        return self.add(report_models, REPORT, "write_report", **inputs).pipeline()

    def comparing(self, title: str, images: str = SPLIT, **parts: str) -> Pipeline:
        """Finish by reporting on a comparison."""
        report = bound(write_report, title=title)
        return self.add(report, REPORT, images=images, scores="scores", **self._parts, **parts).pipeline()
