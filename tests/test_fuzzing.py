"""Damaged label files and parameters give a result or a message. WEEDSIGHT_FUZZ_ROUNDS sets how many are tried."""

import json
import os
import random
import re
import shutil
from contextlib import suppress

import click
import cv2
import numpy as np
import pytest

from support import parameters, soil, write_image, write_raster
from weedsight.app.parameters import Parameters
from weedsight.data.sources.ingest import ingest
from weedsight.errors import WeedsightError

ROUNDS = int(os.environ.get("WEEDSIGHT_FUZZ_ROUNDS", "60"))
ODD = [
    "",
    " ",
    "0",
    "-1",
    "1e999",
    "1e-999",
    "1e30",
    "9" * 30,
    "nan",
    "NaN",
    "null",
    "true",
    "[]",
    "{}",
    "[[]]",
    '""',
    "0.5",
]
ODD += [
    "1,5",
    "é",
    "\0",
    "../x",
    "*a",
    "&a",
    "!!x",
    "${x}",
    "${",
    "(",
    "[1,",
    "'",
    "<a/>",
    "2026-13-01",
    "~x",
    "%s",
    "x" * 300,
]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
SHAPES = [("polygon", [[1, 2], [20, 3], [9, 18]]), ("rectangle", [[3, 3], [9, 9]]), ("circle", [[9, 9], [12, 9]])]
LABELME = [{"label": "weed", "shape_type": kind, "points": points, "group_id": 1} for kind, points in SHAPES]
LABELME.append({"label": "crop", "shape_type": "mask", "points": [[1, 1], [2, 2]], "mask": PNG})
PLANTS = [{"bbox": [1, 2, 9, 9], "attributes": {"rotation": 30}}, {"segmentation": [[1, 2, 20, 3, 9, 18]]}]
PLANTS += [{"segmentation": {"size": [24, 32], "counts": counts}} for counts in ([5, 3, 760], "53hg0")]
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 32, "height": 24}],
    "categories": [{"id": 1, "name": "weed"}],
    "annotations": [{"image_id": 1, "category_id": 1} | plant for plant in PLANTS],
}
RING = [[500000.01, 5499999.99], [500000.1, 5499999.99], [500000.1, 5499999.9], [500000.01, 5499999.99]]
FEATURE = {"type": "Feature", "properties": {"label": "weed"}, "geometry": {"type": "Polygon", "coordinates": [RING]}}
UTM_NAME = {"type": "name", "properties": {"name": "EPSG:32632"}}
FILES = {
    "LabelMe": {"a.json": json.dumps({"shapes": LABELME, "imageWidth": 32, "imageHeight": 24, "flags": {"a": False}})},
    "COCO": {"all.json": json.dumps(COCO)},
    "LabelImg": {
        "a.xml": "<annotation><size><width>32</width><height>24</height></size><object><name>weed</name><difficult>0"
        "</difficult><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object><object><name>"
        "crop</name><polygon><x1>1</x1><y1>2</y1><x2>9</x2><y2>3</y2><x3>4</x3><y3>9</y3></polygon></object><object>"
        "<name>weed</name><robndbox><cx>9</cx><cy>9</cy><w>4</w><h>6</h><angle>1</angle></robndbox></object></annotation>"
    },
    "CVAT": {
        "all.xml": '<annotations><image name="a.png" width="32" height="24"><box label="weed" xtl="1" ytl="2" xbr="9" '
        'ybr="9" rotation="5"/><polygon label="weed" points="1,2;9,3;4,9" z_order="1"/><mask label="crop" rle="1, 3" '
        'left="5" top="7" width="2" height="2"/><ellipse label="weed" cx="9" cy="9" rx="3" ry="2"/>'
        "</image></annotations>"
    },
    "YOLO": {"a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.2 0.5 0.8\n", "data.yaml": "names:\n  0: weed\n  1: crop\n"},
    "YOLO pose": {"a.txt": "0 0.5 0.5 0.2 0.2 0.5 0.5 2\n", "data.yaml": "kpt_shape: [1, 3]\nnames: [weed]\n"},
    "mask": {
        "a_mask.png": cv2.imencode(".png", np.eye(24, 32, dtype=np.uint8))[1].tobytes().decode("latin-1"),
        "dataset.yml": "classes:\n  weed: {role: weed, index: 1}\n"
        "  crop: {role: crop, colour: [0, 255, 0], includes: [x]}\n"
        "bands: [red, green, blue]\npixel_size: 0.01\nscale: 255\ngroup: a\ntest: b\npair: a\ndate: 2026-05-31\n",
    },
    "GeoJSON": {"a.geojson": json.dumps({"type": "FeatureCollection", "crs": UTM_NAME, "features": [FEATURE]})},
}


def damaged(content, rng):
    """Replace, drop or repeat a value, a bracketed part, or a stretch of characters."""
    pattern = rng.choice(
        [r"[\w.-]+"] * 3 + [r"(?<=[ \[>])[\d.]+"] * 3 + [r'"[^"]*"', r"\[[^\[\]]*]|\{[^{}]*}|<[^<>]*>", r"(?s).{1,9}"]
    )
    found = rng.choice([*re.finditer(pattern, content)] or [re.match("", content)])
    return content[: found.start()] + rng.choice([*ODD, found[0] * 2]) + content[found.end() :]


@pytest.mark.parametrize("kind", FILES)
def test_label_files(tmp_path, kind):
    source, results = tmp_path / "source", 0
    if kind == "GeoJSON":
        path = write_raster(source / "a.tif", soil(40, 40))
    else:
        path = write_image(source / "a.png", soil(24, 32)).parent
    for seed in range(ROUNDS):
        rng, files = random.Random(seed), dict(FILES[kind])
        for name in rng.choices([*files], k=rng.choice([1, 1, 2, 3]) if seed else 0):
            files[name] = damaged(files[name], rng)
        for name, content in files.items():
            (source / name).write_bytes(content.encode("latin-1" if name.endswith("png") else "utf-8"))
        try:
            results += len(ingest(path, tmp_path / "cache", whole_images=bool(seed % 2)))
        except WeedsightError:
            assert seed, "the undamaged files must be read"
        except Exception as error:
            raise AssertionError(f"{error!r} from seed {seed}: {files}") from error
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    assert 0 < results < ROUNDS


def test_parameters():
    keys = [
        *Parameters.model_fields,
        "swnet.training.steps",
        "swnet.network.kind",
        "rate.0",
        "swnet..x",
        "",
        "split.val.x",
    ]
    values = [
        *ODD,
        "200",
        "100,200",
        "[100,200",
        "1.5L/ha",
        "rows",
        "a.shp",
        "{a: 1}",
        "{kind: tiny}",
        "98%",
        "s3://a",
        "?",
    ]
    accepted = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        given = ",".join(f"{rng.choice(keys)}={rng.choice(values)}" for _ in range(rng.choice([1, 1, 1, 2, 4])))
        try:
            with suppress(WeedsightError, click.BadParameter):
                accepted += bool(parameters(given))
        except Exception as error:
            raise AssertionError(f"{error!r} from --params={given!r}") from error
    assert 0 < accepted < ROUNDS
