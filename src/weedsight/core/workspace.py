"""A workspace is the folder `output`, with the parts of it that lie outside the catalog."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from weedsight.core.files import resolved


class Workspace:
    """`work` holds unfinished work, such as checkpoints. A run that succeeds calls its `cleanups`."""

    def __init__(self, root: str | Path) -> None:
        self.root = resolved(root)
        self.raw, self.cache = self.root / "01_raw", self.root / "02_intermediate" / "cache"
        self.misfits, self.work = self.root / "08_reporting" / "misfits", self.root / ".work"
        self.cleanups: list[Callable[[], None]] = []

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a new folder for a node to fill and return. An error removes it."""
        (folder := self.work / f"staged-{uuid.uuid4().hex}").mkdir(parents=True)
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder)
            raise

    def announce_run(self) -> BaseFileLock:
        """Take a lock that tells others of this run, and that ends with its process."""
        (folder := self.work / "runs").mkdir(parents=True, exist_ok=True)
        (lock := FileLock(folder / f"{uuid.uuid4().hex}.lock")).acquire()
        return lock

    def count_runs(self) -> int:
        held = 0
        for path in self.work.glob("runs/*.lock"):
            try:
                with FileLock(path, blocking=False):
                    pass  # Windows deletes no file that is open.
                path.unlink(missing_ok=True)
            except Timeout:
                held += 1
        return held
