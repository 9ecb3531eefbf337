"""A job is one run of training, whatever its task."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from weedsight.core.card import SavedModel
from weedsight.core.files import fingerprint
from weedsight.data.sources.manifest import Manifest


@dataclass(frozen=True)
class Job[Recipe]:
    """This holds a run's inputs. Only equal jobs share checkpoints, so only the same command resumes a killed run."""

    manifest: Manifest
    recipe: Recipe
    seed: int
    minutes: float | None
    base: SavedModel | None
    checkpoints: Path
    prior: SavedModel | None = None

    @cached_property
    def workspace(self) -> Path:
        origins = [model.fingerprint("best") for model in (self.base, self.prior) if model]
        key = fingerprint(self.manifest.fingerprint(), self.recipe, self.seed, self.minutes, origins)
        return self.checkpoints / key

    def forget(self) -> None:
        with suppress(Timeout), self.lock(blocking=False):  # Unless an equal job is using them.
            shutil.rmtree(self.workspace, ignore_errors=True)

    def lock(self, blocking: bool = True) -> BaseFileLock:
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        return FileLock(self.workspace.with_suffix(".lock"), blocking=blocking)
