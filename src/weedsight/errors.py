"""Faults that a user can mend. A run ends with their message, and no traceback."""

from collections.abc import Iterable


class WeedsightError(Exception):
    """The message names the cause and the mend."""


class ParameterError(WeedsightError):
    """A run parameter is unknown or has an impossible value."""


class DataError(WeedsightError):
    """The source cannot be used as it is."""


class BadFilesError(DataError):
    """Every file of a source that cannot be used, each with its cause."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = sorted(set(problems))
        count = f"{len(self.problems)} problem{'s' * (len(self.problems) != 1)}"
        super().__init__("\n  ".join([f"The source has {count} to mend:", *self.problems]))


class ModelError(WeedsightError):
    """A model is missing, unreadable or unfit for the data."""


class TrainingError(WeedsightError):
    """Training gave no usable model."""


class FlightError(WeedsightError):
    """A flight is unlike anything that the model learned from."""


class PrescriptionError(WeedsightError):
    """No safe prescription can be written."""
