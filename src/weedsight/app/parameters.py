"""Every run parameter is checked before any work starts. conf/base/parameters*.yml holds and explains the defaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from weedsight.app.places import absolute
from weedsight.core.card import Quality
from weedsight.core.files import resolved
from weedsight.core.schema import explain, merged
from weedsight.data import s3
from weedsight.data.sampling.settings import SplitSettings
from weedsight.engine.settings import ModelRecipe
from weedsight.errors import ParameterError
from weedsight.methods.recipes import (
    CcnnAblation,
    CcnnRecipe,
    ExportSettings,
    RestorerRecipe,
    Scales,
    SwnetAblation,
    UavAblation,
    UavRecipe,
    XpressweedAblation,
    XpressweedRecipe,
)
from weedsight.scouting.recipe import Crop, ScoutRecipe
from weedsight.spraying.settings import PrescriptionSettings
from weedsight.tasks.segmentation.recipe import SegmenterRecipe
from weedsight.trials.settings import TrialSettings

DEVICE = r"^(cpu|mps|(cuda|xpu)(:\d{1,2})?)$"
Place = Annotated[str, AfterValidator(absolute)]
"""It is an absolute path, or an `s3://` address."""


class Parameters(PrescriptionSettings, TrialSettings):
    source: Place | None
    test: Place | None
    before: Place | None
    output: Path
    model: str | None
    base: str | None
    leaves: Place | None
    prior: str | None
    minutes: PositiveFloat | None
    quality: Quality | None
    seed: NonNegativeInt
    device: str | None = Field(pattern=DEVICE)
    overrule: bool
    keep: PositiveInt
    pixel_size: float | None = Field(gt=0, le=1)
    tile_size: int = Field(ge=64, le=8192)
    label_format: Literal["labelme", "labelimg"] | None
    pick: PositiveInt
    margin: float = Field(ge=0, lt=0.5)
    cluster: str | None
    repository: str
    crop: Crop
    row_spacing: float | None = Field(ge=0.08, le=3, description="metres")
    marks: Path | None
    least_weed: float = Field(ge=0, le=1, description="metres")
    scout: ScoutRecipe
    gan: Scales | None
    restorer: RestorerRecipe
    split: SplitSettings
    swnet: SegmenterRecipe
    swnet_ablation: SwnetAblation
    xpressweed: XpressweedRecipe
    xpressweed_ablation: XpressweedAblation
    ccnn: CcnnRecipe
    ccnn_ablation: CcnnAblation
    export: ExportSettings
    uav: UavRecipe
    uav_ablation: UavAblation

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, content: dict[str, Any]) -> dict[str, Any]:
        for name in ("output", "boundary", "no_spray", "marks", "heading", "plots", "prescription"):
            if s3.SCHEME in str(content.get(name)):
                raise ValueError(f"{name} must lie on this machine")
        return content if content.get("gan") is None else merged(content, {"uav": {"gan": content["gan"]}})

    @field_validator("output", "boundary", "marks", "plots", "prescription")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and resolved(path)

    @field_validator("no_spray")
    @classmethod
    def _each_absolute(cls, paths: list[Path] | None) -> list[Path] | None:
        return paths and [resolved(path) for path in paths]

    @field_validator("label_format", "crop", "device", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> Any:
        return name.casefold() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _sources_stay_untouched(self) -> Self:
        if "!" in str(self.output):
            raise ValueError(
                f"output: the map library takes the `!` in {self.output} for an archive's end; choose another"
            )
        for source in filter(None, (self.source, self.test, self.leaves, self.before)):
            if self.output.is_relative_to(source):
                raise ValueError(f"output: {self.output} lies in {source}, which is never written to; choose another")
        return self

    @classmethod
    def checked(cls, content: dict[str, Any]) -> Parameters:
        try:
            (parameters := cls.model_validate(content)).recipes()
        except ValidationError as error:
            raise ParameterError(f"Check the parameters. {explain(error)}") from error
        return parameters

    def recipes(self) -> dict[str, Sequence[ModelRecipe]]:
        """List the recipes that each pipeline may train with."""
        few_shot = self.xpressweed_ablation.recipes(self.xpressweed).values()
        return {
            "swnet": [self.swnet],
            "scout": [] if self.crop == "none" else [self.scout],
            "swnet_ablation": list(self.swnet_ablation.recipes(self.swnet).values()),
            "xpressweed": [self.xpressweed.for_field, self.xpressweed.for_prior],
            "xpressweed_ablation": [arm.for_prior for arm in few_shot],
            "ccnn": [self.ccnn.for_plants, self.ccnn.dense],
            "ccnn_ablation": list(self.ccnn_ablation.recipes(self.ccnn.classifier).values()),
            **dict.fromkeys(["uav", "uav_ablation"], (self.uav.classifier, self.uav.detector)),
        }
