"""What the source imports is declared, and a plain installation does without the extras."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT, TINY_CCNN, write_plant_folders

WITHOUT = "import sys; sys.modules.update(dict.fromkeys({!r})); from weedsight.app.api import main; main()"
LEFT_OUT = ["transformers", "onnx", "onnxruntime", "onnxscript", "skimage"]


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    nodes = [node for path in ROOT.glob("src/**/*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"weedsight"}
    providers = packages_distributions()
    assert [name for name in imported if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


def test_a_plain_installation_trains_and_predicts_and_names_the_extra_that_a_feature_needs(tmp_path):
    def weedsight(pipeline, given, *more):
        command = [sys.executable, "-c", WITHOUT.format(LEFT_OUT), f"--pipeline={pipeline}", f"--params={given}", *more]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    source = f"source={write_plant_folders(tmp_path / 'plants')}"
    for process in (weedsight("ccnn", f"{source},{TINY_CCNN}"), weedsight("predict", f"{source}/test,model=ccnn/1")):
        assert process.returncode == 0, process.stderr
    assert "pip install '.[onnx]'" in weedsight("export", "model=ccnn/1").stderr
    refusal = weedsight("uav", source, "--env=paper").stderr
    assert "pip install '.[detr]'" in refusal
    assert "read_images" not in refusal
