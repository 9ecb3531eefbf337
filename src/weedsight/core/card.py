"""A saved model is a folder: `card.json`, and safetensors weights for each of its networks. It holds no code."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, ValidationError, model_validator

from weedsight.core.bands import Band
from weedsight.core.classes import PlantClass
from weedsight.core.files import file_fingerprint, in_folder
from weedsight.core.schema import Schema, explain
from weedsight.errors import ModelError

FORMAT = 3
GRID = 64
"""Every network takes inputs whose sides are multiples of this."""
TILE = 512
"""A labelled orthomosaic is usually cut into tiles of this side. A model recognises its own by their pixels."""
BY_COLOUR = "colour"
"""An architecture of this kind is no network: it takes every green plant for a weed."""
Quality = Literal["best", "fast"]
Range = tuple[float, float]
PURE_PLOTS = (
    "The model learned from plots of only crop or only weeds. In mixed stands it misses many more weeds than "
    "its validation shows. Label some mixed stands to mend that."
)


class Architecture(Schema):
    """This describes a network: `kind` names its file in `models`, and the other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    kind: str

    @model_validator(mode="after")
    def _loads_no_other_file(self) -> Self:
        loading = {"checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}
        if given := [key for key in loading if key in str(self.arguments.get("encoder_options"))]:
            raise ValueError(f"an encoder's options may name no file, as `{min(given)}` does")
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}


class Network(Schema):
    """This records one of a model's networks, with its validation scores and the settings that validation chose.

    `threshold` is the least probability of a weed, the least confidence of a box, or the most strangeness
    (out-of-distribution score) of a known plant.
    """

    architecture: Architecture
    flips: bool = False
    threshold: float = 0.5
    validation: dict[str, float] = {}
    validation_weeds: int | None = None


class Colour(Schema):
    """This holds each band's range in the training images: as a share of full scale, and relative to other bands."""

    brightness: list[Range]
    balance: list[Range]


class KnownPlants(Schema):
    """This describes the plants of the training images, as their colour alone shows them.

    `green_share` of all labelled ground is green, `weeds_green_share` of the weeds', and `labelled_share` of the
    leaves is labelled. `traits` describe points on the leaves. In units of `spread`, one lies a `usual_distance` from
    the nearest in another image.
    """

    green_share: float
    weeds_green_share: float
    labelled_share: float
    traits: list[list[float]] = []
    spread: list[float] = []
    usual_distance: float = 0


class Familiar(Colour):
    """This is the light of whole training images. Classifiers and cards before format 3 lack `soil` and `plants`."""

    depths: list[str]
    contrast: list[Range]
    soil: Colour | None = None
    plants: KnownPlants | None = None


class Card(Schema):
    format: int = FORMAT
    task: str = "segment"
    classes: list[PlantClass]
    bands: list[Band]
    pixel_size: float | None
    image_side: int
    resize: int | None = None
    keep_shape: bool = False
    second_stage: bool = False
    networks: dict[Quality, Network]
    fast_finds_as_well: bool = False
    pure_plots: bool = False
    partly_labelled: bool = False
    taught_by: list[str] = []  # What stood in for labels, such as `rows`. No figure then shows its accuracy.
    familiar: Familiar
    synthetic: bool
    data_fingerprint: str
    learned_from: list[str]
    tile: int = TILE
    sources: tuple[str | None, str | None] = (None, None)

    @property
    def band_names(self) -> list[str]:
        return [band.name for band in self.bands]

    @property
    def scales(self) -> list[float]:
        return [band.scale for band in self.bands]

    @property
    def window(self) -> int | None:
        """Return the side of the ground that is shrunk to `resize`, for a model that sees its images whole."""
        return self.image_side if self.resize else None

    def with_network(self, quality: Quality, **chosen: Any) -> Card:
        changed = self.networks[quality].model_copy(update=chosen)
        return self.model_copy(update={"networks": self.networks | {quality: changed}})

    def write(self, folder: Path) -> None:
        (folder / "card.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")


@dataclass(frozen=True)
class SavedModel:
    """This is a saved model. `name` is its version (`swnet/3`) or else its folder; the tracked `run` registered it."""

    folder: Path
    card: Card
    name: str
    run: str | None = None
    second_stage_folder, dense_folder = in_folder("classifier"), in_folder("dense")
    small_classifier_folder = in_folder("small_classifier")

    @classmethod
    def open(cls, folder: Path, name: str | None = None, run: str | None = None) -> SavedModel:
        try:
            content = json.loads((folder / "card.json").read_bytes())
            if content["format"] > FORMAT:
                raise ModelError(f"{folder} has model format {content['format']}. Upgrade weedsight to read it.")
            return cls(folder, Card.model_validate(content), name or str(folder), run)
        except ValidationError as error:
            raise ModelError(f"The card of {folder} is damaged: {explain(error)}") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{folder} is no model folder: its card.json is missing or damaged.") from error

    @property
    def is_registered(self) -> bool:
        return self.name != str(self.folder)

    @property
    def dense_form(self) -> SavedModel | None:
        """Open the segmenter that maps fields for a classifier, if it has one."""
        return SavedModel.open(self.dense_folder, self.name, self.run) if self.dense_folder.exists() else None

    @property
    def second_stage(self) -> list[SavedModel]:
        """Open the classifiers that name a detector's boxes: a small one if it has that, and then the full one."""
        small = [self.small_classifier_folder] * self.small_classifier_folder.exists()
        return list(map(SavedModel.open, [*small, self.second_stage_folder])) if self.card.second_stage else []

    def without_flips(self, quality: Quality) -> SavedModel:
        """Return a model that passes each image through its network once."""
        return replace(self, card=self.card.with_network(quality, flips=False))

    def weights(self, quality: Quality) -> Path:
        return self.folder / f"{quality}.safetensors"

    def fingerprint(self, quality: Quality) -> str:
        """Return the hash of a network's weights file."""
        if not self.weights(quality).exists():
            raise ModelError(f"{self.weights(quality)} is missing.")
        return file_fingerprint(self.weights(quality))

    def holdout(self, quality: Quality) -> Path:
        """Return the path of the table of labelled and predicted weeds in the validation images."""
        return self.folder / f"{quality}.holdout.parquet"

    def progress(self, quality: Quality) -> dict[str, Any]:
        """Read how a network's training went: its last `step`, its `seconds` and its `history`."""
        return json.loads(self.history(quality).read_bytes())

    def history(self, quality: Quality) -> Path:
        return self.folder / f"{quality}.history.json"

    def quality(self, asked: Quality | None, prefer_fast: bool = False) -> Quality:
        if asked and asked not in self.card.networks:
            raise ModelError(f"{self.name} has no `{asked}` network. Leave `quality` out.")
        return asked or ("fast" if prefer_fast and self.card.fast_finds_as_well else "best")
