"""The package as users install it, in a new environment and an empty folder."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from servers import Guard
from support import QUICK, ROOT, results_of

pytestmark = pytest.mark.slow


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the present files, with a user's secret in it."""
    root = tmp_path_factory.mktemp("checkout")
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, root)
    (root / "conf/local/credentials.yml").write_text("key: secret")
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        call("git", *command.split(), cwd=root)
    return root


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_command_trains_with_the_users_settings_on_top(checkout, photos, tmp_path, origin):
    """The environment borrows this one's dependencies, which would be gigabytes to install again."""
    wanted = f"git+{checkout.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", checkout, cwd=tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
        assert not [name for name in zipfile.ZipFile(wanted).namelist() if "local" in name or "credentials" in name]
    venv.create(environment := tmp_path / "environment", with_pip=True)
    call(environment / "bin/python", "-m", "pip", "install", "--no-deps", wanted, cwd=tmp_path)
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    (local := tmp_path / "farm/conf/local").mkdir(parents=True)
    (local / "parameters.yml").write_text("swnet: {flips: false, light: null, training: {steps: 40}}")
    guard, command = Guard(tmp_path / "home"), [environment / "bin/weedsight", "--pipeline=swnet"]
    options = {"cwd": tmp_path / "farm", "env": guard.env, "capture_output": True, "text": True, "check": False}
    result = results_of(tmp_path, subprocess.run([*command, f"--params=source={photos},{QUICK}"], **options))
    assert json.loads((result.path("Model") / "best.history.json").read_bytes())["step"] == 40
    assert result.path("Report").is_relative_to(tmp_path / "farm/data")
    assert (guard.attempts, "Warning" in result.stderr) == ([], False)
    assert str(packages) in call(
        environment / "bin/python", "-Ic", "import weedsight as w; print(w.PACKAGED_CONF)", cwd=local
    )
