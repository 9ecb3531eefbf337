"""The commands and programs that the manual shows, run in its order on a small farm. Chromium opens their reports."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import yaml

from servers import BIN, Guard
from support import ROOT, UTM, command_line, write_image, write_raster
from weedsight.data import sample

PAGES = [
    "scout",
    "review",
    "swnet",
    "data",
    "labelling",
    "tracking",
    "spraying",
    "trials",
    "scaling",
    "python",
    "xpressweed",
    "ccnn",
    "export",
    "uav",
]
ELSEWHERE = {
    "make ": ".ci/run and `sample_run`",
    "pip install ": "test_install.py",
    "weedsight --pipeline=swnet": "test_install.py",
    "run --params=source=field.tif": "test_scouting.py",
    "--pipeline=scout": "test_scouting.py",
    "weedsight review": "test_review.py",
    "--pipeline=fetch": "test_fetch.py",
    "cluster=auto": "test_scaling.py",
    "s3://": "test_scaling.py",
    "ray start": "servers.py",
    "ray get-auth-token": "servers.py",
    "ray_bootstrap": "servers.py",
    "RAY_": "servers.py",
    "kedro viz ": "test_browser.py",
    "kedro mlflow ui": "test_browser.py",
    "MLFLOW_TRACKING_URI": "test_serving.py",
    "mlflow models serve": "test_serving.py",
}
"""What needs a server or an installation, and where its like is run."""


def brief(steps, **more):
    return {"pretrained": False, "steps": steps, "validations": 1, "encoder_rate": 3e-3} | more


def small_settings():
    segmenter, named = {"crop": 64, "flips": False}, {"resize": 32, "flips": False, "training": brief(8, batch=8)}
    named["network"] = {"kind": "timm", "encoder": "test_resnet"}
    swnet = yaml.safe_load((ROOT / "conf/base/parameters_swnet.yml").read_bytes())["swnet"]["network"]
    return {
        "margin": 0.49,
        "overrule": True,
        "tile_size": 128,
        "export": {"most_loss": 0.3},
        "swnet": segmenter
        | {"resize": None, "network": swnet, "training": brief(60, batch=6, rate=3e-3), "light": None},
        "swnet_ablation": {"tables": {"Spectra and baselines": ["Vis"], "Modules": ["Edge"]}},
        "restorer": {"widths": [8, 8], "training": brief(2)},
        "xpressweed": {
            "patch": [64, 64],
            "collages": {"count": 8, "side": 64, "leaves": 3},
            "segmenter": segmenter | {"training": brief(30)},
            "for_fcn": {"network": {"widths": [8, 8, 16, 16, 16, 16]}},
            "meta": {"steps": 2, "episode": {"support": 2, "query": 1}, "training": {"steps": 3, "validations": 1}},
        },
        "xpressweed_ablation": {"patches": [4], "tables": {"arms": ["ImageNet and prior"]}},
        "ccnn": {"classifier": named | {"training": brief(40)}, "dense_share": 0},
        "ccnn_ablation": {"trained": ["Default"], "measured": ["CCNN"]},
        "uav": {
            "classifier": named | {"training": brief(40)},
            "detector": {
                "network": {"kind": "pyramid", "encoder": "test_resnet", "width": 32},
                "crop": 128,
                "resize": None,
                "training": brief(100, rate=3e-3, accumulate=1),
            },
        },
        "uav_ablation": {"tables": {"classifier": ["Original"], "detector": ["Original"]}},
    }


def coloured(shape, seed):
    """A sample scene as a colour picture, in which the weeds can be told at once."""
    pixels, labels = sample.scene(shape, 0.4, np.random.default_rng(seed))
    pixels[labels == sample.WEED, 2] += 110
    return pixels[..., :3], sample.MASK_COLOURS[labels]


@pytest.fixture
def farm(tmp_path, monkeypatch):
    """Every place that the manual names. The networks are tiny and short of training, under `paper` too."""
    monkeypatch.chdir(tmp_path)
    for env in ("local", "paper"):
        (tmp_path / "conf" / env).mkdir(parents=True)
        Path(f"conf/{env}/parameters.yml").write_text(yaml.safe_dump(small_settings()))
    description = yaml.safe_dump({"classes": sample.CLASSES, "pixel_size": 0.0025}, sort_keys=False)
    for seed, part in enumerate(["DIR/train"] * 6 + ["DIR/val"] * 2 + ["DIR/test"] * 5 + ["later"] * 2):
        for folder, layer in zip(("images", "masks"), coloured((128, 128), seed), strict=True):
            write_image(tmp_path / part / folder / f"p{seed}.png", layer)
    for folder in ("DIR", "later"):
        Path(folder, "dataset.yml").write_text(description)
    for name in ("my_photos", "early", "data/01_raw/potato-uav"):
        shutil.copytree("DIR", name)
    grid = rasterio.Affine(0.0025, 0, 500_000, 0, -0.0025, 5_500_000)
    for seed, name in enumerate(("field.tif", "flights/north.tif", "flights/south.tif"), 100):
        write_raster(tmp_path / name, coloured((384, 512), seed)[0], transform=grid)
    for name in ("may.tif", "june.tif"):
        shutil.copy("field.tif", name)
    plots = gpd.GeoSeries([shapely.box(0, 0, 250, 384), shapely.box(260, 0, 512, 384)], crs=UTM)
    treatments = {"herbicide": ["untreated", "new"]}
    gpd.GeoDataFrame(treatments, geometry=plots.affine_transform(grid.to_shapely())).to_file("plots.geojson")
    write_image(tmp_path / "plant.jpg", coloured((100, 120), 200)[0])
    sample.write_leaves(tmp_path / "LEAVES", 0, 6, 64)
    Path("LEAVES/dataset.yml").unlink()
    return tmp_path


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_every_link_and_page_of_the_manual_is_there():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert {page.stem for page in pages if blocks(page)} == {"README", "architecture", *PAGES}
    for page in pages:
        assert page.name == "README.md" or f"(docs/{page.name})" in pages[0].read_text("utf-8")
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists()
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], page.name


@pytest.mark.slow
def test_the_commands_run_and_their_reports_open(farm, browser):
    pages, guard = {}, Guard(farm / "home")
    for page in (ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in PAGES)):
        for language, text in blocks(page):
            if language == "python":
                subprocess.run([sys.executable, "-c", text], env=guard.env, check=True)
                continue
            for line in text.splitlines():
                if any(sign in line for sign in ELSEWHERE):
                    continue
                program, verb, *arguments = shlex.split(line, comments=True)
                assert (program, verb) == ("kedro", "run")
                result = command_line(farm / "data", *arguments)
                assert result.exit_code == 0, f"{line}\n{result.stderr}"
                pages |= {f"{arguments[0].partition('=')[2]}-{path.stem}": path for path in _html(result)}
                for folder in result.paths("Labels"):
                    shutil.copytree(folder, "LABELS")
                for folder in result.paths("ONNX"):
                    shutil.copytree(folder, farm, dirs_exist_ok=True)
    assert guard.attempts == []

    requests, faults = [], []
    browser.page.on("request", lambda request: requests.append(request.url))
    browser.page.on("console", lambda message: faults.append(message.text))
    for name, path in pages.items():
        browser.page.goto(path.as_uri())
        assert browser.page.locator("h1").inner_text()
        assert browser.page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), name
        assert browser.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert not re.search(r"\b(nan|None)\b", browser.page.locator("body").inner_text()), name
        browser.screenshot(name)
    assert ([url for url in requests if not url.startswith("data:")], faults) == (
        [p.as_uri() for p in pages.values()],
        [],
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["uav", "xpressweed", "ccnn"])
def test_no_method_calls_out(farm, method):
    guard, given = Guard(farm / "home"), "--params=source=DIR,gan=1" + ",leaves=LEAVES" * (method == "xpressweed")
    subprocess.run([BIN / "weedsight", f"--pipeline={method}", given], env=guard.env, check=True)
    assert (guard.attempts, "torch" in guard.modules) == ([], True)


def _html(result):
    sheets = [sheet for folder in result.paths("Prescription") for sheet in folder.rglob("*.html")]
    return result.paths("Report") + result.paths("Data report") + sheets
