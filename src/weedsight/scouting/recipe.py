"""These settings say what a flight is to learn from. docs/scout.md explains them."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from weedsight.tasks.segmentation.recipe import SegmenterRecipe

Crop = Literal["rows", "none", "marks"]


class ScoutRecipe(SegmenterRecipe):
    """`tiles` is the size of the sample that is learned from, and `base_rate` the learning rate from a base."""

    tiles: PositiveInt
    base_rate: PositiveFloat
