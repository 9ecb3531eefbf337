"""Every pipeline that trains begins and ends with these nodes."""

import logging
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from weedsight.app import tracking
from weedsight.app.registry import NewVersion
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import PURE_PLOTS, TILE, SavedModel
from weedsight.core.classes import require_roles, with_new_classes
from weedsight.data.sampling.settings import SplitSettings
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import with_test_set
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import Source
from weedsight.errors import TrainingError
from weedsight.pipelines import gan
from weedsight.pipelines.wiring import REPORT, bound, namespaced, params
from weedsight.reports.data import data_report
from weedsight.reports.page import Section, render
from weedsight.reports.scores import headline
from weedsight.reports.training import training_section, verdict_section
from weedsight.tasks.evaluation import held_out
from weedsight.tasks.loading import task_of

SPLIT, BUDGET = "train_val_test_sets", params("minutes", "seed", "output")
log = logging.getLogger(__name__)


def read_images(
    source: Source,
    test: Source | None,
    base: SavedModel | None,
    pixel_size: float | None,
    outlined: bool,
    tile: int = TILE,
) -> Manifest:
    """Decode the labelled images. A segmenter needs them `outlined`; others may have a class for each whole image."""

    def read(one: Source, **options: Any) -> Manifest:
        found = one.read(whole_images=not outlined, tile=tile, **options)
        return found.outlined() if outlined else found

    images = read(source, pixel_size=pixel_size)
    if images.kind != "tag":
        require_roles(with_new_classes(base.card.classes if base else [], images.about.classes), images.about.source)
    return with_test_set(images, read(test, known=images.about.classes)) if test else images


def split_images(images: Manifest, base: SavedModel | None, settings: SplitSettings, seed: int) -> Manifest:
    return split(images, settings, seed, base.card.learned_from if base else ())


def report_data(split: Manifest) -> str:
    about, sizes = (
        split.about,
        ", ".join(f"{count} {name}" for name, count in split.table["split"].value_counts().items()),
    )
    log.info("\n".join([f"Images: {sizes}; {len(about.left_out)} left out.", *about.notes, *about.warnings]))
    tracking.log_input(about.source, split.fingerprint(), "training")
    return data_report(split)


def trained_models(**folders: Path) -> dict[str, SavedModel]:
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
    models: Mapping[str, SavedModel] | None = None,
    title: str = "",
    gan_scores: dict[str, Any] | None = None,
    **parts: list[Section],
) -> tuple[str, dict[str, Any]]:
    """Report on the registered `models`, or else on a comparison with a `title`."""
    about, models, warnings = images.about, models or {}, images.about.warnings
    for role, model in models.items():
        warnings = held_out(images, model.card).about.warnings + [PURE_PLOTS] * model.card.pure_plots
        log.info("%s on the test set: %s.", model.name, headline(scores["test"].get(role, scores["test"]), model))
    sections = [
        *map(verdict_section, models.values()),
        *chain(*parts.values()),
        *map(training_section, models.values()),
    ]
    names = {role: model.name for role, model in models.items()}
    verdicts = {role: verdict_on(model).model_dump() for role, model in models.items()}
    metrics: dict[str, Any] = {"model": names["model"]} if "model" in names else {"models": names} if names else {}
    metrics |= {"verdict": verdicts.get("model", verdicts)} if verdicts else {}
    metrics |= {"synthetic": about.synthetic, "warnings": warnings} | scores
    page = render(f"{title or ' and '.join(names.values())} on {about.source}", sections, about.synthetic, warnings)
    return page, metrics | ({"gan": gan_scores["scores"]} if gan_scores else {})


class TrainingGraph:
    """It wires one method's nodes between the shared ones. With `gan_scales`, the GAN's nodes are part of it."""

    def __init__(self, name: str, gan_scales: str | None, outlined: bool, **reading: str) -> None:
        self.name, self.budget, self.gan, self._parts = name, BUDGET, dict[str, str](), dict[str, str]()
        inputs = {"source": "source_images", "test": "test_images", "base": "base_model", **params("pixel_size")}
        self.nodes = [
            Node(bound(read_images, outlined=outlined), inputs | reading, "images", name="read_images"),
            Node(split_images, ["images", "base_model", "params:split", "params:seed"], SPLIT, name="split_images"),
            Node(report_data, SPLIT, "data_report", name="report_data"),
        ]
        if gan_scales:
            self.add_gan(gan.train_gan, scales=gan_scales)
            self.gan = {"gan": "image_sharpener", "recipe": "params:restorer", "scales": gan_scales}
            self.budget = BUDGET | {"minutes": "minutes_left"}

    def add(self, function: Callable[..., Any], outputs: str | list[str], **inputs: str) -> None:
        """Add a node that has its function's name."""
        self.nodes.append(Node(function, inputs, outputs, name=function.__name__))

    def add_gan(self, train_gan: Callable[..., Any], **inputs: str) -> None:
        outputs = ["image_sharpener", "sharpening_scores", "gan_sections", "minutes_left"]
        self.add(train_gan, outputs, split=SPLIT, recipe="params:restorer", **inputs, **BUDGET)
        self._parts = {"gan_scores": "sharpening_scores", "gan": "gan_sections"}

    def with_copies(self, images: str, result: str = "training_images") -> str:
        """Name the dataset to train on: the images themselves, or those with the GAN's copies."""
        if not self.gan:
            return images
        self.nodes.append(Node(gan.add_copies, {"images": images, **self.gan}, result, name=f"add_copies_to_{result}"))
        return result

    def registering(self, *roles: str, **report_inputs: str) -> Pipeline:
        """Finish by registering the models with these roles, and reporting on them."""
        self.add(bound(register, pipeline=self.name), "model_version", scores="scores", **{one: one for one in roles})
        return self.reporting("", models="model_version", **report_inputs)

    def reporting(self, title: str, **report_inputs: str) -> Pipeline:
        inputs = {"images": SPLIT, "scores": "scores", "main": "score_sections"} | report_inputs | self._parts
        self.add(bound(write_report, title=title), REPORT, **inputs)
        return namespaced(self.name, self.nodes)
