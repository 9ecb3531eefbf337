"""Packs check.py with the source and the packages that it needs, for a Linux machine with no network.

usage: bundle.py ZIP [PYTHON_VERSION]      There: python -m zipfile -e ZIP . && python gpu-check/tests/gpu/check.py
"""

import ast
import platform
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT, LIMIT = Path(__file__).resolve().parents[2], 64 << 20
RUNNING = "{}.{}".format(*sys.version_info)
ON_THE_MACHINE = ["torch", "torchvision", "numpy", "scipy", "pandas", "pyarrow", "opencv-python-headless", "pillow"]
ON_THE_MACHINE += ["scikit-learn", "matplotlib"]
"""These come with the usual PyTorch images, and together are many times the limit."""
LEFT_OUT = ["openvino", "rasterio", "pyogrio", "pyproj", "geopandas", "nicegui", "skops", "aiohttp"]
"""These do not fit, or serve nothing that is checked."""


def needed(names, without=()):
    """The installed distributions that some names require, and those names."""
    found, waiting = {}, list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found and name not in without:
            try:
                found[name] = distribution(name)
            except PackageNotFoundError:
                continue
            wanted = map(Requirement, found[name].requires or ())
            waiting += [one.name for one in wanted if not one.marker or one.marker.evaluate({"extra": ""})]
    return found


def files_of(package, python, scratch):
    """A package's files by their place among the packages. Compiled ones for another Python are downloaded."""
    own = {file.as_posix(): file.locate() for file in package.files if ".." not in file.parts and file.suffix != ".pyc"}
    if python == RUNNING or not any(name.endswith(".so") for name in own):
        return {name: path for name, path in own.items() if not name.startswith("mlflow/server/js/")}
    target, tags = scratch / package.name, ("2_28", "2_27", "2_24", "2_17")
    options = [f"--python-version={python}", *(f"--platform=manylinux_{tag}_{platform.machine()}" for tag in tags)]
    options += [
        f"--platform=manylinux2014_{platform.machine()}",
        "--only-binary=:all:",
        "--no-compile",
        f"--target={target}",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-qq", "--no-deps", *options, f"{package.name}=={package.version}"],
        check=True,
    )
    return {path.relative_to(target).as_posix(): path for path in target.rglob("*") if path.is_file()}


def for_older_python(source):
    """Source without what Python 3.14 brought: lazy annotations, `except` without brackets, and a strict `map`."""
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "map":
            node.keywords = []
    module.body.insert(ast.get_docstring(module) is not None, ast.parse("from __future__ import annotations").body[0])
    return ast.unparse(module)


def bundle(path, python):
    packages = needed(["weedsight"], {*needed(ON_THE_MACHINE), *LEFT_OUT})
    own = [
        file
        for folder in ("src", "conf/base", "conf/paper", "tests/gpu", "benchmarks")
        for file in (ROOT / folder).rglob("*")
    ]
    files = {
        file.relative_to(ROOT).as_posix(): file
        for file in (*own, ROOT / "conf/logging.yml")
        if file.is_file() and file.suffix != ".pyc"
    }
    if (yardstick := ROOT.parent / "shared/yardsticks/plain_swnet.py").exists():
        files["shared/yardsticks/plain_swnet.py"] = yardstick
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for package in packages.values():
            files |= {f"packages/{name}": file for name, file in files_of(package, python, Path(scratch)).items()}
        for name, file in files.items():
            if not name.startswith("packages/") and file.suffix == ".py" and python != RUNNING:
                archive.writestr(f"gpu-check/{name}", for_older_python(file.read_bytes()))
            else:
                archive.write(file, f"gpu-check/{name}")
    if (size := path.stat().st_size) > LIMIT:
        sys.exit(f"{path} has {size >> 20} MiB, and the limit is {LIMIT >> 20}.")
    print(f"{path}: {size >> 20} MiB, with {len(packages)} packages for Python {python}.")
    print(f"The machine must have {', '.join(ON_THE_MACHINE)}. Left out: {', '.join(LEFT_OUT)}.")


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else RUNNING)
