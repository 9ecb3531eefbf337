"""MAML has an inner and an outer loop, each with its own settings."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from weedsight.core.schema import Schema
from weedsight.data.sampling.settings import EpisodeSettings
from weedsight.engine.settings import TrainingSettings


class MamlSettings(Schema):
    """This sets MAML's outer loop by `training`, and its inner loop by the rest. An epoch is `per_epoch` episodes."""

    order: Literal[1, 2]
    steps: PositiveInt
    rate: PositiveFloat
    clamp: PositiveFloat | None
    per_epoch: PositiveInt
    episode: EpisodeSettings
    training: TrainingSettings
