"""The settings of each network. They are kept apart from the networks so that reading them needs no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from weedsight.schema import Schema

GRID = 64
"""Every network takes inputs whose sides are multiples of this."""


class SwnetSettings(Schema):
    """The defaults are the published network."""

    kind: Literal["swnet"] = "swnet"
    encoder: str = "pvt_v2_b2"
    encoder_options: dict[str, Any] = {}
    widths: tuple[PositiveInt, ...] = Field((64, 128, 256, 512), min_length=2, max_length=4)
    residuals: NonNegativeInt = 2
    norm: Literal["instance", "batch"] = "instance"
    gates: Literal["global", "local"] = "global"
    cbam: bool = True
    edge: bool = True
    nir_stream: bool = True
    nir_in_visible: bool = False
    detail: NonNegativeInt = 0
    shrink: Literal[1, 2] = 1


class BaselineSettings(Schema):
    """Any architecture of segmentation_models.pytorch on a timm encoder."""

    kind: Literal["baseline"]
    name: str
    encoder: str


Architecture = Annotated[SwnetSettings | BaselineSettings, Field(discriminator="kind")]
