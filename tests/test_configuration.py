"""The user's configuration on top of the package's, and a network that is one new file."""

import pytest

import weedsight
from support import ROOT, parameters, run
from weedsight import models, settings
from weedsight.app.configuration import LayeredLoader
from weedsight.app.parameters import Parameters
from weedsight.errors import ModelError, ParameterError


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
        ("rate: 050", None, "line 1: YAML reads 050 as 40"),
        ("cell: yes", None, "cell: takes no yes or no"),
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


def test_one_rule_merges_a_network_in_a_layer_and_in_an_arm(tmp_path):
    change = "{network: {kind: swnet, cbam: false}}"
    write(tmp_path / "local/parameters.yml", f"swnet_ablation: {{arms: {{Edge: {change}}}}}")
    arm = (read := loaded(tmp_path)).swnet_ablation.recipes(read.swnet)["Edge"].network
    write(tmp_path / "local/parameters.yml", f"swnet: {change}")
    assert arm == loaded(tmp_path).swnet.network
    assert (arm.arguments["encoder"], arm.arguments["cbam"]) == ("resnet18.tv_in1k", False)


def test_values_are_read_as_people_mean_them():
    read = parameters("rate=050,0100,rate_steps=.05,seed=010,overrule=yes,targets=no,1.10,buffer=1e-1")
    assert (read.rate, read.seed, read.overrule, read.targets, read.buffer) == (
        [50, 100],
        10,
        True,
        ["no", "1.10"],
        0.1,
    )


@pytest.mark.parametrize(
    ("pipeline", "given", "cause"),
    [
        ("prescribe", "cell=yes", "cell: Input should be a valid number"),
        ("prescribe", "cell=true", "cell: takes no yes or no"),
        ("prescribe", "rate=1:30", "valid number"),
        ("prescribe", "rate=[100,200", "cannot be read"),
        ("prescribe", "rate=100,rate=200", "`rate` is given twice"),
        ("prescribe", "model=swnet/3", "does not use `model`"),
        ("map", "no_spray=ponds.shp", "`no_spray`, which is for prescribe"),
        ("__default__", "model=swnet/3", "does not use `model`"),
        ("swnet", "uav.tile=512", "does not use `uav`"),
        ("swnet", "swnet.network.kind=nothing", "no network of the kind 'nothing'"),
        ("swnet", "swnet.network.kind=detr", "for another task"),
        ("swnet", "swnet.light.network.cbma=true", "cbma: unknown key"),
        ("swnet_ablation", "swnet_ablation.arms.Edge.network.norm=none", "norm: Input should be 'instance'"),
        ("swnt", "seed=1", "no pipeline `swnt`"),
    ],
)
def test_a_parameter_that_would_be_misread_or_passed_over_is_an_error(tmp_path, pipeline, given, cause):
    assert cause in run(pipeline, tmp_path, f"--params={given}").stderr
    assert not list(tmp_path.glob("0*"))
