"""These are the faults that a user can mend. A run ends with their message, and no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class WeedsightError(Exception):
    """The message names the cause and the mend."""


class ParameterError(WeedsightError):
    """A run parameter is unknown or has an impossible value."""


class DataError(WeedsightError):
    """The source cannot be used as it is."""


class BadFilesError(DataError):
    """It lists every file of a source that cannot be used, each with its cause."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = sorted(set(problems))
        count = f"{len(self.problems)} problem{'s' * (len(self.problems) != 1)}"
        super().__init__("\n  ".join([f"The source has {count} to mend:", *self.problems]))


class SkippedError(Exception):
    """Work is given up over a bad file that is already noted."""


class Problems:
    """It collects bad files, so that one error can list them all."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    @contextmanager
    def noting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (PermissionError, FileNotFoundError) as error:
            self.lines.append(f"{error.filename or path}: {error.strerror}")
        except DataError as error:
            self.lines.append(f"{path}: {error}")
        except SkippedError:
            pass

    def check(self) -> None:
        if self.lines:
            raise BadFilesError(self.lines)


class ModelError(WeedsightError):
    """A model is missing, unreadable or unfit for the data."""


class WeightsError(ModelError):
    """An encoder, or its pretrained weights, cannot be had."""


class TrainingError(WeedsightError):
    """Training gave no usable model."""


class FlightError(WeedsightError):
    """A flight is unlike anything that the model learned from. `doubts` say how."""

    def __init__(self, message: str, doubts: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.doubts = list(doubts)


class ScoutingError(WeedsightError):
    """A flight cannot label itself."""


class PrescriptionError(WeedsightError):
    """No safe prescription can be written."""


class ClusterError(WeedsightError):
    """A Ray cluster cannot be reached, or cannot do the work."""


class MissingExtraError(WeedsightError):
    """A feature needs packages that a plain installation leaves out."""


@contextmanager
def needing_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{feature} needs the extra `{extra}`, since {error.name} is not installed. "
            f"In weedsight's folder, run: pip install '.[{extra}]'"
        ) from error
