"""The project's commands, for any system: python make.py COMMAND. Each first sets up .venv, if it must.

run         Train on the sample field, map it and write its prescription.
test        Lint, types and tests.
test-slow   Kills, clusters, servers, browsers and installs.
test-gpu    Train, resume, map and time on the GPU.
gpu-bundle  Pack that for a machine with no network. Its Python's version may follow, such as 3.12.
bench       Time everything that users call, beside its yardstick.
lint, install
"""

import os
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN, INSTALLED = VENV / ("Scripts" if os.name == "nt" else "bin"), VENV / "installed"
ONE_THREAD, SIDE_BY_SIDE = {"OMP_NUM_THREADS": "1"}, ("--numprocesses=2", "--dist=loadfile")
MAML_FILES = ("algorithms/maml.py", "algorithms/base_learner.py", "utils/__init__.py")


def call(program, *arguments, env=None):
    print(program, *arguments, flush=True)
    if status := subprocess.call([BIN / program, *arguments], cwd=ROOT, env=os.environ | (env or {})):
        sys.exit(status)


def pip(verb, *arguments):
    call("python", "-m", "pip", verb, "--quiet", *arguments)


def install():
    changed = max((ROOT / name).stat().st_mtime for name in ("pyproject.toml", "constraints.txt"))
    if INSTALLED.exists() and INSTALLED.stat().st_mtime >= changed:
        return
    if not (VENV / "pyvenv.cfg").exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip("install", "--constraint=constraints.txt", "--editable", ".[dev,detr,onnx,ray,viz]")
    # These two are references for tests. They come without their requirements, which would hold NumPy back.
    # learn2learn does not install on Python 3.11, so the three files of its MAML are taken from its source archive.
    pip("install", "--constraint=constraints.txt", "--no-deps", "pysodmetrics")
    pip("download", "--no-deps", "--dest", VENV, "learn2learn==0.2.0")
    with tarfile.open(VENV / "learn2learn-0.2.0.tar.gz") as archive:
        packages = next(VENV.glob("lib/python*/site-packages"), VENV / "Lib/site-packages")
        for name in MAML_FILES:
            (path := packages / "learn2learn" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(f"learn2learn-0.2.0/learn2learn/{name}").read())
    INSTALLED.touch()


def lint():
    for command in ("ruff check .", "ruff format --check .", "mypy", "lint-imports"):
        call(*command.split())


def test(*more):
    lint()
    call("pytest", "-m", "not slow", *SIDE_BY_SIDE, *more, env=ONE_THREAD)


COMMANDS = {
    "run": lambda *more: call("kedro", "run", *more),
    "test": test,
    "test-slow": lambda *more: call("pytest", "-m", "slow", *SIDE_BY_SIDE, *more, env=ONE_THREAD),
    "test-gpu": lambda *more: call("python", "tests/gpu/check.py", *more),
    "gpu-bundle": lambda *more: call("python", "tests/gpu/bundle.py", "build/gpu-check.zip", *more),
    "bench": lambda *more: call("python", "benchmarks/bench.py", "data/bench", *more),
    "lint": lint,
    "install": lambda: None,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    install()
    COMMANDS[sys.argv[1]](*sys.argv[2:])
