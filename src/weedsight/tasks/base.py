"""Every task has this interface, and nothing outside a task's own package asks which task it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from weedsight.checks.evidence import Evidence
from weedsight.core.boxes import Boxes
from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.classes import weed_indices
from weedsight.core.hardware import thread_map
from weedsight.data.imagery.photos import resized
from weedsight.data.model_images import ModelImages
from weedsight.data.model_input import Photo
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.job import Job
from weedsight.engine.outlines import Plant
from weedsight.engine.runtimes import Runtime
from weedsight.engine.settings import Logger
from weedsight.engine.tiling import TILE, padded
from weedsight.errors import DataError
from weedsight.metrics.paired import Score
from weedsight.tasks.examples import Gallery
from weedsight.tasks.prediction import Prediction

if TYPE_CHECKING:
    from torch import Tensor


class Evaluation(NamedTuple):
    """This holds `scores`, overall or by class, which `method` explains. `curves` are each class's x and y."""

    scores: dict[str, Any]
    method: str = ""
    curves: Mapping[str, Any] = {}
    curve_axes: tuple[str, str] = ("", "")
    galleries: Sequence[Gallery] = ()


class MappedWindow(NamedTuple):
    """This is a mapped window: two 8-bit layers that cover it, and its `plants` or `boxes` in the field's pixels."""

    classes: np.ndarray
    weed_probability: np.ndarray
    plants: Sequence[Plant] = ()
    boxes: Boxes | None = None


class Prior(Protocol):
    """A prior is what is known of a field besides its pixels, such as its rows. `key` changes whenever it does."""

    @property
    def key(self) -> str: ...

    def __call__(self, probabilities: np.ndarray, corner: tuple[int, int]) -> np.ndarray:
        """Correct the 8-bit class probabilities of the window whose top left is `corner`."""


class Truth(NamedTuple):
    """Two models are compared on these labels. `indices` turn one model's class indices into those of the labels."""

    images: ModelImages
    weeds: list[int]
    indices: np.ndarray


class Task(ABC):
    """An instance is a trained model that is ready to run. Its class trains such models, and describes them.

    Attributes:
        main_scores: The scores that sum a model up. An export is judged by the first. Higher must be better.
        summary_name: What `Prediction.summary` gives, such as `cover`.
        served_columns: The MLflow type of each column that a served model answers with.
        onnx_outputs: The names of an exported graph's outputs.
        finds_plants: Whether it finds plants on open ground, and so can map a field.
        batch: The number of images that its network gets at once.
    """

    main_scores: ClassVar[tuple[str, ...]]
    summary_name: ClassVar[str]
    served_columns: ClassVar[dict[str, str]]
    onnx_outputs: ClassVar[list[str]]
    finds_plants: ClassVar[bool] = True
    batch: ClassVar[int] = 1

    def __init__(self, model: SavedModel, quality: Quality, runtime_of: Callable[[SavedModel], Runtime]) -> None:
        self.model, self.card, self.runtime = model, model.card, runtime_of(model)
        self.threshold, self.weeds = model.card.networks[quality].threshold, weed_indices(model.card.classes)

    @classmethod
    def train(cls, job: Job[Any], folder: Path, logger: Logger) -> SavedModel:
        """Train a model into a folder, by the task's own `training.py`. That needs torch, so it is imported late."""
        package = cls.__module__.rpartition(".")[0]
        return import_module(f"{package}.training").train(job, folder, logger)

    @staticmethod
    def scorable(images: Manifest, card: Card) -> Manifest:
        """Give labelled images the form that such a model is scored on."""
        if images.kind == "tag":
            source = images.about.source
            raise DataError(f"{source} has a class for each whole image, which can score only a classifier.")
        return images

    @abstractmethod
    def predict(self, photo: Photo, relight: bool = True) -> Prediction:
        """Predict one photo. With `relight`, bring it to the model's light first."""

    def predict_all(self, images: ModelImages) -> Iterator[tuple[Prediction, list[Evidence]]]:
        """Predict and check each image, in order. A few are worked on at once."""

        def checked(index: int) -> tuple[Prediction, list[Evidence]]:
            prediction = self.predict(photo := images.photo(index))
            return prediction, prediction.check(photo)

        return thread_map(checked, range(len(images)))

    @abstractmethod
    def score(self, images: ModelImages) -> Evaluation:
        """Score the model on labelled images."""

    def explain(self, images: ModelImages) -> list[Gallery]:
        """Show what a new model goes by, if the task has a way to."""
        return []

    @abstractmethod
    def compare(self, images: ModelImages, truth: Truth) -> dict[str, Score]:
        """Return scores that can be resampled by image, so that two models can be compared. Higher is better."""

    def map_window(
        self, pixels: np.ndarray, seen: np.ndarray, corner: tuple[int, int], margin: int, prior: Prior | None = None
    ) -> MappedWindow:
        """Map the window of a field whose top left is `corner`. Its `pixels` reach past it by `margin`.

        Only a segmenter is given a `prior`.
        """
        raise NotImplementedError

    def join_windows(self, boxes: Boxes, windows: np.ndarray) -> list[Plant]:
        """Turn the boxes of all windows into plants. `windows` has the bounds of the one that each box was found in."""
        raise NotImplementedError

    @classmethod
    def probe(cls, card: Card, sample: np.ndarray) -> np.ndarray:
        """Make a batch that the network takes, on which to check a runtime."""
        image = resized(sample, (card.resize,) * 2) if card.resize else padded(sample[:TILE, :TILE])
        return np.stack([np.rot90(image, turns) for turns in range(cls.batch)])

    @staticmethod
    def disagreement(ours: np.ndarray, theirs: np.ndarray) -> float:
        """Measure how much two runtimes' answers differ, as a mean difference in probability."""
        return float(np.abs(ours - theirs).max(1).mean())

    @staticmethod
    @abstractmethod
    def to_onnx(answer: Tensor, width: int, height: int, card: Card) -> tuple[Tensor, ...]:
        """Turn a network's answer into the `onnx_outputs` for images of the given size."""

    @staticmethod
    @abstractmethod
    def from_onnx(outputs: list[np.ndarray]) -> np.ndarray:
        """Turn the `onnx_outputs` back into a network's answer."""

    @staticmethod
    def onnx_metadata(names: list[str], threshold: float) -> dict[str, object]:
        """Tell the user of an exported graph how to read its outputs."""
        return {"classes": names, "threshold": threshold}
