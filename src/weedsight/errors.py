"""These are the faults that a user can mend. A run ends with their message, and no traceback."""

import re
from collections import defaultdict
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
    """It gives each cause once, with a count and an example. `problems` has a line for every file, as `path: cause`."""

    def __init__(self, problems: Iterable[str], mend: str = "") -> None:
        self.problems, by_cause = sorted(set(problems)), defaultdict(list)
        for line in self.problems:  # Numbers and quoted names differ from file to file.
            by_cause[re.sub(r"'[^']*'|\[[^]]*]|[\d.,]+", "", line.partition(": ")[2] or line)].append(line)
        lines = [f"{len(same):,} files, such as " * (len(same) > 1) + same[0] for same in by_cause.values()]
        count = f"{len(lines)} problem{'s' * (len(lines) != 1)}"
        super().__init__("\n  ".join([f"The source has {count} to mend:", *lines]) + f"\n{mend}" * bool(mend))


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
        except BadFilesError as error:
            self.lines += error.problems
        except DataError as error:
            self.lines.append(f"{path}: {error}")
        except SkippedError:
            pass

    def check(self, mend: str = "") -> None:
        if self.lines:
            raise BadFilesError(self.lines, mend)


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


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
