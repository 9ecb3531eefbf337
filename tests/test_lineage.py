"""The graph says what a run does, MLflow says what it used, and the newest results are easy to find."""

import filecmp
import re

import mlflow
import pytest

from support import command_line, run
from weedsight.app import newest
from weedsight.app.parameters import Parameters
from weedsight.app.places import tracking_uri
from weedsight.data import sample
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipeline_registry import register_pipelines
from weedsight.pipelines.wiring import parameters_of

PIPELINES = register_pipelines()


def inputs_of(pipeline, node):
    return set(PIPELINES[pipeline].only_nodes(node).inputs())


def test_training_takes_its_own_recipe_and_data_alone():
    budget = {"params:minutes", "params:seed", "params:output"}
    assert inputs_of("swnet", "swnet.train") == {"swnet.train_val_test_sets", "base_model", "params:swnet", *budget}
    assert not any("parameters" in pipeline.inputs() for pipeline in PIPELINES.values())


@pytest.mark.parametrize("method", ["swnet", "uav", "xpressweed", "ccnn"])
def test_the_graph_runs_from_the_users_images_to_the_registry_and_has_a_gan_only_where_that_is_on(method):
    for start in ("source_images", "base_model"):
        assert f"{method}.model_version" in PIPELINES[method].from_inputs(start).all_outputs()
    assert not [name for name in PIPELINES[method].datasets() if "gan" in name or "restorer" in name]
    assert f"{method}.model_version" in PIPELINES[f"{method}_with_gan"].from_nodes(f"{method}.train_gan").all_outputs()


def test_every_parameter_is_in_a_graph():
    used = {name.partition(".")[0] for pipeline in PIPELINES.values() for name in parameters_of(pipeline)}
    assert used == set(Parameters.model_fields) - {"device"}  # That is of the machine, and of no result.


def test_a_run_is_named_and_lists_its_data_and_the_settings_that_it_used(sample_run):
    client = mlflow.MlflowClient(tracking_uri(sample_run.output))
    whole = client.get_run(client.get_model_version("sample-swnet", "1").run_id)
    assert whole.info.run_name == "swnet+map+prescribe on the sample"
    digests = {one.tags[0].value: one.dataset.digest for one in whole.inputs.dataset_inputs}
    record = WeedMap(sample_run.path("Weed map")).record()
    assert digests == {"training": record.model_data_fingerprint, "mapping": record.source_fingerprint}
    assert client.get_experiment(whole.info.experiment_id).tags["mlflow.experimentKind"] == "custom_model_development"

    chosen = run("prescribe", sample_run.output, cell=0.5).metrics
    (last,) = client.search_runs([whole.info.experiment_id], max_results=1)
    assert last.info.run_name == "prescribe on the sample"
    expected = {"rate": "200", "cell": "0.5", "targets": "weed", "model": "sample-swnet/1", "unit": "L/ha"}
    assert expected.items() | {("threshold", f"{chosen['threshold']:g}")} <= last.data.params.items()
    assert not [key for key in last.data.params if key.startswith(("swnet", "parameters"))]


def same_files(first, second):
    names = [path.relative_to(first) for path in first.rglob("*") if path.is_file()]
    return bool(names) and filecmp.cmpfiles(first, second, names, shallow=False)[0] == names


def test_a_field_and_a_model_have_a_plain_folder_with_their_newest_results(model, sample_run, tmp_path):
    assert same_files(sample_run.path("Model"), sample_run.output / "models/sample-swnet/model")
    assert "Verdict" in (sample_run.output / "models/sample-swnet/model/report.html").read_text("utf-8")
    sample.write_field(tmp_path / "North farm", 0, (300, 400))
    given, field = {"source": tmp_path / "North farm/field.tif"}, tmp_path / "out/fields/North_farm_field"
    mapped = run("map", tmp_path / "out", model=model.folder, **given)
    assert (mapped.paths("Newest results"), same_files(mapped.path("Weed map"), field / "map")) == ([field], True)
    for rate in (100, 120):
        assert same_files(
            run("prescribe", tmp_path / "out", rate=rate, **given).path("Prescription"), field / "prescription"
        )
    assert sorted(path.name for path in field.iterdir()) == ["map", "prescription", "source.txt"]

    (field / "map/mine.qgz").write_text("a project of the user's")
    run("map", tmp_path / "out", model=model.folder, **given).path("Weed map")
    assert not (field / "prescription").exists()
    assert [path.read_text() for path in field.glob("outdated map */mine.qgz")] == ["a project of the user's"]


def test_flights_with_the_same_name_get_folders_of_their_own(tmp_path):
    sources = ["/2026/north/field.tif", "/2027/north/field.tif", "/2026/north/field.tif"]
    assert [newest.field_folder(tmp_path, one).name for one in sources] == [
        "north_field",
        "north_field_2",
        "north_field",
    ]


def test_the_help_begins_with_the_three_commands_of_a_new_user(tmp_path):
    first = command_line(tmp_path, "--help").stdout.partition("Usage")[0]
    assert re.findall(r"--pipeline=(\w+)", first) == ["swnet", "map", "prescribe"]


@pytest.mark.parametrize("method", ["swnet", "uav", "uav_ablation", "xpressweed", "ccnn"])
def test_every_method_takes_gan(method, tmp_path):
    assert "does not exist" in run(method, tmp_path / "out", source=tmp_path / "nowhere", gan=1).stderr
