"""Every run parameter, checked before any work starts. conf/base/parameters*.yml holds and explains the defaults."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from weedsight.app.api import CACHE, MISFITS
from weedsight.core.card import Quality
from weedsight.core.schema import explain
from weedsight.data import s3
from weedsight.data.sampling.settings import SplitSettings
from weedsight.errors import ParameterError
from weedsight.methods.gan.recipe import RestorerRecipe
from weedsight.methods.recipes import (
    Ablation,
    CcnnAblation,
    CcnnRecipe,
    ExportSettings,
    Scales,
    UavAblation,
    UavRecipe,
    XpressweedAblation,
    XpressweedRecipe,
    changed,
)
from weedsight.spraying.settings import PrescriptionSettings
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

SOURCES = ("source", "test", "leaves")


class Parameters(PrescriptionSettings):
    source: Path | None
    test: Path | None
    output: Path
    model: str | None
    base: str | None
    leaves: Path | None
    prior: str | None
    minutes: PositiveFloat | None
    quality: Quality | None
    seed: NonNegativeInt
    overrule: bool
    keep: PositiveInt
    pixel_size: float | None = Field(gt=0, le=1)
    tile_size: int = Field(ge=64, le=8192)
    label_format: Literal["labelme", "labelimg"] | None
    pick: PositiveInt
    margin: float = Field(ge=0, lt=0.5)
    cluster: str | None
    repository: str
    gan: Scales | None
    restorer: RestorerRecipe
    split: SplitSettings
    swnet: SegmenterRecipe
    swnet_ablation: Ablation[dict[str, Any]]
    xpressweed: XpressweedRecipe
    xpressweed_ablation: XpressweedAblation
    ccnn: CcnnRecipe
    ccnn_ablation: CcnnAblation
    export: ExportSettings
    uav: UavRecipe
    uav_ablation: UavAblation

    @model_validator(mode="before")
    @classmethod
    def _in_the_mirror(cls, content: dict[str, Any]) -> dict[str, Any]:
        """Nodes see an `s3://` source as its place in the mirror."""
        for name in ("output", "boundary", "no_spray"):
            if s3.SCHEME in str(content.get(name)):
                raise ValueError(f"{name} must lie on this machine")
        cache = Path(str(content.get("output"))).expanduser().resolve() / CACHE
        return content | {
            name: s3.located(content[name], cache) for name in SOURCES if s3.is_address(content.get(name))
        }

    @field_validator(*SOURCES, "output", "boundary")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("no_spray")
    @classmethod
    def _each_absolute(cls, paths: list[Path] | None) -> list[Path] | None:
        return paths and [path.expanduser().resolve() for path in paths]

    @field_serializer(*SOURCES)
    def _as_given(self, path: Path | None) -> str | None:
        return s3.named(path) if path else None

    @field_validator("label_format", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> Any:
        return name.casefold() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _sources_stay_untouched(self) -> Self:
        for source in filter(None, (self.source, self.test, self.leaves)):
            if self.output.is_relative_to(source):
                raise ValueError(f"output: {self.output} lies in {source}, which is never written to; choose another")
        return self

    @classmethod
    def checked(cls, content: dict[str, Any]) -> "Parameters":
        try:
            parameters = cls.model_validate(content)
            for arm in parameters.swnet_ablation.arms:
                parameters.arm(arm)
            for arm in parameters.ccnn_ablation.arms:
                parameters.ccnn_ablation.recipe(arm, parameters.ccnn.classifier)
            for changes in parameters.xpressweed_ablation.arms.values():
                changed(parameters.xpressweed, changes)
        except ValidationError as error:
            raise ParameterError(f"Check the parameters. {explain(error)}") from error
        return parameters

    def arm(self, name: str) -> SegmenterRecipe:
        return changed(self.swnet, {"light": None} | self.swnet_ablation.arms[name])

    def scales(self, pipeline: str) -> list[int]:
        """Those of the GAN's copies, for a pipeline that trains."""
        if pipeline == "uav_ablation":
            arms = [self.uav_ablation.arms[name] for name in self.uav_ablation.named]
            return sorted({scale for arm in arms if not arm.bicubic for scale in arm.gan})
        return sorted(set(self.gan if self.gan is not None else self.uav.gan * (pipeline == "uav")))

    def minutes_for(self, pipeline: str, share: float = 1) -> float | None:
        """A share of the time that the GAN leaves."""
        trains_gan = self.scales(pipeline) and self.restorer.trains
        return self.minutes and self.minutes * share * (1 - self.restorer.share if trains_gan else 1)

    @property
    def cache(self) -> Path:
        return self.output / CACHE

    @property
    def misfits(self) -> Path:
        """Where close-ups go when a model does not fit its input."""
        return self.output / MISFITS

    @property
    def work(self) -> Path:
        """Unfinished work: checkpoints, a map's parts, and folders on their way into the catalog."""
        return self.output / ".work"
