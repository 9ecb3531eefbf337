"""How images are split and augmented."""

from pydantic import Field, NonNegativeInt

from weedsight.schema import Schema, Share


class SplitSettings(Schema):
    """Shares of the images, for the sets that the source does not give itself."""

    val: float = Field(gt=0, lt=0.5)
    test: float = Field(gt=0, lt=0.5)
    most_lost: float = Field(ge=0, le=1, description="the share of training that leaks may cost before a new split")


class AugmentSettings(Schema):
    warp: Share
    zoom: float = Field(ge=1, le=4)
    blur: Share
    light: Share
    colour: Share
    splice: Share
    paste: Share
    mixes: NonNegativeInt
    feather: NonNegativeInt
    shake: Share
