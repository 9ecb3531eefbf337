"""Which runs are using an `output`. Each holds a lock of its own, which ends with its process."""

import uuid

from filelock import BaseFileLock, FileLock, Timeout

from weedsight.app.parameters import Parameters


def announce(parameters: Parameters) -> BaseFileLock:
    (folder := parameters.work / "runs").mkdir(parents=True, exist_ok=True)
    (lock := FileLock(folder / f"{uuid.uuid4().hex}.lock")).acquire()
    return lock


def count(parameters: Parameters) -> int:
    held = 0
    for path in parameters.work.glob("runs/*.lock"):
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            held += 1
    return held
