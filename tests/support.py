"""Helpers that run the product as users do, and write files as users have them."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import mlflow
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project

from weedsight import settings
from weedsight.app import cli, places, registry, store
from weedsight.app.configuration import LayeredLoader
from weedsight.app.parameters import Parameters
from weedsight.core.card import Card, SavedModel

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
KEDRO = str(Path(sys.executable).with_name("kedro"))
QUICK = "swnet.training.pretrained=false,swnet.crop=128,swnet.training.validations=3,swnet.training.encoder_rate=2e-3"
TINY = f"{QUICK},swnet.training.steps=6,swnet.training.batch=2,swnet.flips=false"
TINY_GAN = (
    "restorer.widths=8,8,restorer.training.pretrained=false,restorer.training.steps=4,restorer.training.validations=1"
)
TINY_CLASSIFIER = ("network.encoder=test_resnet", "resize=32", "training.pretrained=false", "training.steps=80")
TINY_CLASSIFIER += ("training.encoder_rate=3e-3", "training.validations=2")
TINY_CCNN = ",".join(f"ccnn.classifier.{setting}" for setting in TINY_CLASSIFIER)
NETWORK_KINDS = {
    path.stem for path in ROOT.glob("src/weedsight/models/*.py") if "\nNETWORK = " in path.read_text("utf-8")
}
UTM = "EPSG:32632"
UTM_GRID = rasterio.Affine(0.005, 0, 500_000, 0, -0.005, 5_500_000)

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the folder of shared data is not beside the project")


@dataclass
class Results:
    output: Path
    stdout: str
    stderr: str = ""
    exit_code: int = 0

    def paths(self, title):
        assert self.exit_code == 0, self.stderr
        return [Path(line.split(": ", 1)[1]) for line in self.stdout.splitlines() if line.startswith(f"{title}: ")]

    def path(self, title):
        return self.paths(title)[0]

    @property
    def metrics(self):
        return json.loads(self.path("Metrics").read_bytes())

    @property
    def report(self):
        return self.path("Report").read_text("utf-8")


def kedro_process(*arguments, **options):
    return subprocess.run([KEDRO, *arguments], cwd=ROOT, capture_output=True, text=True, check=False, **options)


def results_of(output, process):
    return Results(output, process.stdout, process.stderr, process.returncode)


def run(pipeline, output, *arguments, extra="", **parameters):
    """Of a key that `extra` has twice, the later counts."""
    pairs = dict(item.split("=", 1) for item in re.split(r",(?=[\w.]+=)", extra) if item)
    given = ",".join(f"{key}={value}" for key, value in ({"output": output} | pairs | parameters).items())
    return command_line(
        output, f"--pipeline={pipeline}", f"--conf-source={ROOT / 'conf'}", f"--params={given}", *arguments
    )


def command_line(output, *arguments):
    """`kedro run` in this process. A traceback fails the test."""
    bootstrap_project(ROOT)
    result = CliRunner().invoke(cli.run, arguments, catch_exceptions=False)
    return Results(output, result.stdout, result.stderr, result.exit_code)


def parameters(text="seed=0", env="local"):
    given = cli.parse_parameters(None, None, (text,))
    loader = LayeredLoader(ROOT / "conf", env, given, **settings.CONFIG_LOADER_ARGS)
    return Parameters.checked(loader["parameters"])


def soil(height, width, seed=0):
    """A textured colour picture that resembles no other seed's."""
    rng = np.random.default_rng(seed)
    grey = cv2.GaussianBlur(rng.normal(0, 150, (height, width)), (0, 0), 1.5)
    return (grey[..., None] + [130, 110, 90]).clip(0, 255).astype(np.uint8)


def write_image(path, pixels, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels[..., ::-1] if pixels.ndim == 3 else pixels, options)[1])
    return path


def write_labelme(path, *shapes, **more):
    """Each shape is (label, points) or (label, points, other keys)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    drawn = [{"label": label, "points": points, **(rest[0] if rest else {})} for label, points, *rest in shapes]
    path.write_text(json.dumps({"shapes": drawn, "imagePath": "..\\moved\\old.jpg", "imageData": None, **more}))
    return path


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def write_raster(path, pixels, crs=UTM, transform=UTM_GRID, descriptions=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = np.atleast_3d(pixels).shape
    size = {"width": width, "height": height, "count": count, "dtype": pixels.dtype}
    with rasterio.open(path, "w", crs=crs, transform=transform if crs else None, **size, **options) as file:
        file.write(np.atleast_3d(pixels).transpose(2, 0, 1))
        if descriptions:
            file.descriptions = descriptions
    return path


def write_labelimg(path, *boxes, size=(0, 0)):
    """Each box is (label, left, top, right, bottom), and then perhaps whether it is difficult."""
    plants = "".join(
        f"<object><name>{label}</name><difficult>{sum(rest)}</difficult><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for label, left, top, right, bottom, *rest in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<annotation><filename>old.jpg</filename>{sides}{plants}</annotation>", "utf-8")
    return path


def plant_picture(colour, seed):
    pixels, rng = soil(48, 48, seed), np.random.default_rng(seed)
    return cv2.circle(pixels, rng.integers(18, 30, 2).tolist(), int(rng.integers(12, 18)), colour, -1)


def write_plant_folders(root, count=24):
    """A folder per class, of discs in its colour."""
    for kind, (name, colour) in enumerate(
        {"poppy": (220, 40, 40), "fat hen": (40, 200, 40), "=flax": (40, 40, 220)}.items()
    ):
        for n in range(count):
            write_image(
                root / ("test" if n < 4 else "train") / name / f"{n}.png", plant_picture(colour, kind * count + n)
            )
    return root


def card_of(task, architecture, **more):
    """A card for a colour model of a weed and a crop, to which any light is familiar."""
    light = dict.fromkeys(("brightness", "balance", "contrast"), [(0, 99)] * 3)
    fields = {
        "classes": [{"name": name, "role": name} for name in ("weed", "crop")],
        "bands": [{"name": name} for name in ("red", "green", "blue")],
        "networks": {"best": {"architecture": architecture}},
        "familiar": {"depths": ["uint8"] * 3, **light},
        "pixel_size": None,
        "image_side": 256,
    }
    return Card(task=task, synthetic=False, data_fingerprint="", learned_from=[], **fields | more)


def register(output, name, *folders):
    """Add model folders to the registry of `output`, as training does."""
    (output / places.STORE).mkdir(parents=True, exist_ok=True)
    store.make_ready(output)
    with store.opened(output):
        if not mlflow.get_experiment_by_name("weedsight"):
            mlflow.create_experiment("weedsight", places.artifact_root(output))
        with mlflow.start_run(experiment_id=mlflow.get_experiment_by_name("weedsight").experiment_id):
            return [registry.register(registry.NewVersion(SavedModel.open(folder), name, {})) for folder in folders]


def altered(model, folder, quality="best", **chosen):
    """A copy of a model with other choices for one network."""
    model.card.with_network(quality, **chosen).write(shutil.copytree(model.folder, folder))
    return folder
