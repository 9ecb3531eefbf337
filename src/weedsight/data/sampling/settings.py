"""These settings say how images are split, sampled, cleaned and augmented."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from weedsight.core.schema import Schema, Share


class SplitSettings(Schema):
    """These settings give the share of the images for each held-out set that the source does not give itself."""

    val: float = Field(gt=0, lt=0.5)
    test: float = Field(gt=0, lt=0.5)
    most_lost: float = Field(ge=0, le=1, description="the share of training that leaks may cost before a new split")


class AugmentSettings(Schema):
    """These settings control every recipe's augmentation (see docs/training.md). All but `flips` are off by default."""

    flips: Literal["none", "across", "both", "turns"] = "turns"
    warp: Share = 0
    turn: float = Field(180, ge=0, le=180)
    zoom: float = Field(1, ge=1, le=4)
    grow: float = Field(1, ge=1, le=8)
    stretch: float = Field(1, ge=1, le=4)
    crowd: Share = 0
    blur: Share = 0
    light: Share = 0
    contrast: Share = 0.6
    colour: Share = 0
    hue: float = Field(0, ge=0, le=0.5)
    saturation: Share = 0
    shadow: Share = 0
    noise: Share = 0
    splice: Share = 0
    paste: Share = 0
    mixes: NonNegativeInt = 1
    feather: NonNegativeInt = 0
    shake: Share = 0


class CollageSettings(Schema):
    count: PositiveInt
    side: int = Field(ge=64, le=2048)
    leaves: PositiveInt


class EpisodeSettings(Schema):
    """These settings give an episode's number of classes, and the support and query patches of each."""

    ways: PositiveInt
    support: PositiveInt
    query: PositiveInt


class CleaningSettings(Schema):
    least_sharp: Share
    most_lost: Share
    most_alike: Share
