"""The user's configuration on top of the package's, and a network that is one new file."""

import pytest

import weedsight
from support import ROOT, parameters
from weedsight import models, settings
from weedsight.configuration import LayeredLoader
from weedsight.errors import ModelError, ParameterError
from weedsight.parameters import Parameters


def loaded(conf, env=None, **given):
    return Parameters.checked(LayeredLoader(conf, env, given, **settings.CONFIG_LOADER_ARGS)["parameters"])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_each_layer_changes_only_what_it_names(tmp_path):
    assert loaded(tmp_path / "none") == parameters()
    write(tmp_path / "local/globals.yml", f"output: {tmp_path / 'mine'}")
    write(tmp_path / "local/parameters.yml", "rate: 150\nswnet: {training: {batch: 3, rate: 0.5}}")
    write(tmp_path / "paper/parameters.yml", "swnet: {training: {batch: 2}}")
    ours, paper = loaded(tmp_path, rate=90), loaded(tmp_path, "paper")
    assert (ours.rate, ours.swnet.training.batch, ours.swnet.training.epochs) == ([90], 3, 60)
    assert (paper.rate, paper.output.name, paper.swnet.training.batch) == ([150], "mine", 2)
    assert paper.swnet.training.rate == 1e-4


@pytest.mark.parametrize(
    ("text", "env", "cause"),
    [
        ("seed: 1", "papr", "no environment `papr`"),
        ("seed: [1", None, "no valid YAML"),
        ("swnet: {network: {kind: nothing}}", None, "no network of the kind 'nothing'"),
        ("swnet: {network: {kind: detr}}", None, "for another task"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, env, cause):
    write(tmp_path / "local/parameters.yml", text)
    with pytest.raises(ParameterError, match=cause):
        loaded(tmp_path, env)


def test_the_manuals_new_network_is_one_file_and_a_line_of_yaml(tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    code, recipe = (page.split(f"```{language}\n")[1].split("```")[0] for language in ("python", "yaml"))
    write(tmp_path / "models/shallow.py", code)
    write(tmp_path / "conf/local/parameters.yml", recipe)
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(tmp_path / "models")])
    monkeypatch.chdir(tmp_path)
    quick = {"crop": 128, "flips": False, "training": {"steps": 80, "validations": 1, "encoder_rate": 0.01}}
    assert weedsight.run("swnet", swnet=quick).metrics["test"]["iou"]["crop"] > 0.3
    assert weedsight.run("map").metrics["stands"]["crop"]["plants"] > 100
    with pytest.raises(ModelError, match="wdith"):
        weedsight.run("swnet", swnet={"network": {"wdith": 8}})
