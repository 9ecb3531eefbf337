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
import shutil
import subprocess
import sys
import tarfile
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


def create_venv():
    """Make .venv with the Python of .python-version, in place of one that has another."""
    version, settings = (ROOT / ".python-version").read_text().strip(), VENV / "pyvenv.cfg"
    if settings.exists() and f"version = {version}." in settings.read_text():
        return
    python = [sys.executable] if sys.version.startswith(f"{version}.") else None
    python = python or (["py", f"-{version}"] if os.name == "nt" else [f"python{version}"])
    if not shutil.which(python[0]) or subprocess.call([*python, "-m", "venv", "--clear", VENV], cwd=ROOT):
        sys.exit(f"Install Python {version}. Ray and ONNX Runtime have no build for a later one.")


def install():
    changed = max((ROOT / name).stat().st_mtime for name in (".python-version", "pyproject.toml", "constraints.txt"))
    if INSTALLED.exists() and INSTALLED.stat().st_mtime >= changed:
        return
    create_venv()
    pip("install", "--constraint=constraints.txt", "--editable", ".[dev,detr,onnx,ray,viz]")
    # These two are references for tests. They come without their requirements, which would hold NumPy back.
    # learn2learn does not install on a current Python, so the three files of its MAML are taken from its source.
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
