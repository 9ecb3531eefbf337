"""Registered models behind a real `mlflow models serve`, and a real `mlflow server` as the store."""

import base64
import io
import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from PIL import Image

from servers import BIN, QUIET_MLFLOW, Guard, free_port, mlflow_server, running
from support import ROOT, TINY, kedro_process, register, results_of, run, soil, write_image
from weedsight.app import store
from weedsight.app.places import tracking_uri
from weedsight.data import sample


def test_every_kind_of_model_loads_as_a_pyfunc_and_answers_as_predict_does(tmp_path):
    """One of each task."""
    shutil.unpack_archive(ROOT / "tests/stored/format-2.tar.xz", tmp_path, filter="data")
    photo, output = write_image(tmp_path / "photos/a.png", soil(75, 131)), tmp_path / "out"
    for kind in ("fcn", "timm", "pyramid"):
        register(output, kind, tmp_path / kind)
        with store.opened(output):
            served = mlflow.pyfunc.load_model(f"models:/{kind}@champion")
        answer = served.predict(pd.DataFrame({"image": [photo.read_bytes()]})).iloc[0]
        folder = run("predict", output, source=photo, model=kind).path("Predictions")
        assert list(answer.index) == served.metadata.signature.outputs.input_names()
        if kind == "fcn":
            assert answer["classes"] == (folder / "classes/a.png").read_bytes()
        elif kind == "timm":
            assert answer["confidence"] == pd.read_csv(folder / "plants.csv")["confidence"][0]
        else:
            assert [box["left"] for box in json.loads(answer["plants"])] == list(
                pd.read_csv(folder / "plants.csv")["left"]
            )


def test_a_model_asks_for_this_installation_and_not_for_a_name_in_an_index(sample_run):
    (requirements,) = sample_run.output.glob("mlflow/artifacts/models/*/artifacts/requirements.txt")
    assert f"weedsight @ {ROOT.as_uri()}" in requirements.read_text()


@pytest.mark.slow
def test_a_served_model_answers_as_predict_does_at_any_size(sample_run, tmp_path):
    guard, port = Guard(tmp_path / "home", loopback=True), free_port()
    command = [BIN / "mlflow", "models", "serve", "-m", "models:/sample-swnet@champion", "--env-manager=local"]
    env = guard.env | QUIET_MLFLOW | {"MLFLOW_TRACKING_URI": tracking_uri(sample_run.output)}
    sizes = {"tiny": (40, 33), "odd": (301, 437), "large": (500, 1700)}
    for name, size in sizes.items():
        pixels = sample.scene(size, 0.5, np.random.default_rng(1))[0]
        write_image(tmp_path / f"photos/{name}.jpg", pixels[..., :3])
        write_image(tmp_path / f"photos/{name}_nir.png", pixels[..., 3])
    (tmp_path / "photos/dataset.yml").write_text("synthetic: true\npixel_size: 0.004")
    predicted = run("predict", sample_run.output, source=tmp_path / "photos").path("Predictions")

    def ask(image, nir):
        record = {"image": base64.b64encode(image).decode(), "nir": base64.b64encode(nir).decode()}
        body = {"dataframe_records": [record], "params": {"pixel_size": 0.004}}
        return requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)

    with running([*command, f"--port={port}"], env, port, cwd=tmp_path):
        assert "truncated" in (refusal := ask(b"half", b"a file")).text
        assert refusal.status_code == 400
        for name in sizes:
            files = ((tmp_path / f"photos/{name}{ending}").read_bytes() for ending in (".jpg", "_nir.png"))
            (answer,) = ask(*files).json()["predictions"]
            classes = Image.open(io.BytesIO(base64.b64decode(answer["classes"])))
            np.testing.assert_array_equal(classes, Image.open(predicted / f"classes/{name}.png"))
    assert guard.attempts == []


@pytest.mark.slow
def test_a_teams_server_takes_runs_models_and_promotions(model, tmp_path):
    guard, output = Guard(tmp_path / "home", loopback=True), tmp_path / "out"
    with mlflow_server(guard, f"sqlite:///{tmp_path}/team.db", tmp_path / "artefacts") as address:

        def tracked(pipeline, given):
            command = "run", f"--pipeline={pipeline}", f"--params=output={output},{given}"
            return results_of(output, kedro_process(*command, env=guard.env | {"MLFLOW_TRACKING_URI": address})).metrics

        for _ in range(2):
            tracked("swnet", f"base={model.folder},{TINY}")
        assert tracked("promote", "seed=0")["promoted"]
        assert tracked("predict", "seed=0")["model"] == "sample-swnet/2"
    assert len(list(tmp_path.glob("artefacts/**/card.json"))) == 2
    assert not list(output.glob("mlflow/*.db"))
    assert guard.attempts == []
