"""kedro-viz and MLflow's UI in Chromium. test_manual.py opens the reports."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from servers import BIN, Guard, file_server, mlflow_server
from support import ROOT
from weedsight.app.places import tracking_uri

pytestmark = pytest.mark.slow


def test_kedro_viz_shows_layers_and_previews_and_imports_no_torch(sample_run, browser, tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "src").mkdir()
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    (tmp_path / "conf/local/globals.yml").write_text(json.dumps({"output": str(sample_run.output)}))
    env = (guard := Guard(tmp_path / "home")).env | {"GUARD_WATCHES": "torch"}  # A child process does the work.
    subprocess.run([BIN / "kedro", "viz", "build", "--include-previews"], cwd=tmp_path, env=env, check=True)
    assert guard.attempts == []
    for path in (tmp_path / "build/api/pipelines").iterdir():
        graph = json.loads(path.read_bytes())
        assert all(node["layer"] in graph["layers"] for node in graph["nodes"] if node["type"] == "data")

    nodes = {node["name"]: node["id"] for node in json.loads((tmp_path / "build/api/main").read_bytes())["nodes"]}
    previews = {
        "swnet.train_val_test_sets": "td",
        "swnet.model_version": "td",
        "swnet.metrics": "td",
        "swnet.model": "img",
        "map.weed_map": "img",
    }
    with file_server(tmp_path / "build") as address:
        for name, part in previews.items():
            browser.page.goto(f"{address}/?pid=__default__&expandAllPipelines=true&sid={nodes[name]}")
            expect(browser.page.locator(f".pipeline-metadata {part}").first).to_be_visible()
            browser.screenshot(f"viz-{name}")
        browser.page.goto(f"{address}/?pid=swnet&expandAllPipelines=true&sid={nodes['train']}")
        expect(panel := browser.page.locator(".pipeline-metadata")).to_contain_text("train_val_test_sets")
        browser.screenshot("viz-train")
        assert "base_model" in panel.inner_text()
        assert not re.search("restorer|no_spray|terminal", panel.inner_text())
        browser.page.goto(f"{address}/?pid=__default__&expandAllPipelines=true")
        for layer in ("Inputs", "Images", "Models", "Registry", "Results", "Reports"):
            expect(browser.page.locator(".pipeline-layer-name", has_text=layer)).to_have_count(1)


def test_a_map_leads_to_its_model_run_and_data_in_mlflows_ui(sample_run, browser, tmp_path):
    record, page = json.loads((sample_run.path("Weed map") / "map.json").read_bytes()), browser.page
    with mlflow_server(Guard(tmp_path / "home", True), tracking_uri(sample_run.output), tmp_path) as address:
        page.goto(f"{address}/#/models/{record['model'].replace('/', '/versions/')}")
        expect(page.get_by_text(record["model_data_fingerprint"]).first).to_be_attached()
        browser.screenshot("mlflow-version")
        page.goto(f"{address}/#/experiments/1/runs/{record['model_run']}")
        expect(page.get_by_text("swnet.training.steps").first).to_be_attached()
        browser.screenshot("mlflow-run")
        page.goto(address + re.search(r"/#/experiments\S+machine_learning", (ROOT / "docs/tracking.md").read_text())[0])
        expect(page.get_by_text("swnet+map+prescribe on the sample").first).to_be_visible()
        browser.screenshot("mlflow-experiment")
