"""What other machines would do, as far as this one can show it: no GPU, no compiler, float16, and Windows' files."""

import logging
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from gpu.bundle import LIMIT, ON_THE_MACHINE, bundle, needed

from servers import BIN, Guard
from sown import sow, straight
from support import TINY, card_of, kedro_process, run
from weedsight.core import hardware
from weedsight.engine import runtimes, trainer
from weedsight.engine.settings import TrainingSettings
from weedsight.errors import DataError
from weedsight.tasks.loading import in_fastest_runtime
from weedsight.tasks.segmentation.predictor import SegmentationPredictor

CPU = torch.device("cpu")
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a GPU that does not work")


@pytest.fixture(autouse=True)
def _no_choice():
    hardware.choose_device(None)
    yield
    hardware.choose_device(None)
    hardware._working_device.cache_clear()


@without_gpu
def test_a_gpu_that_cannot_run_costs_one_line_unless_it_was_asked_for(monkeypatch, caplog, tmp_path):
    hardware._working_device.cache_clear()
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    assert (hardware.best_device(), hardware.best_device()) == (CPU, CPU)
    assert [message.endswith("so the CPU is used.") for message in caplog.messages] == [True]
    assert "give device=cpu" in run("swnet", tmp_path, device="CUDA:1").stderr
    assert "device" in run("swnet", tmp_path, device="fastest").stderr
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_conversion_from_the_cpu_does_not_keep_a_model_there(model, cache, monkeypatch):
    sample = np.zeros((64, 64, 4), np.uint8)
    assert in_fastest_runtime(model, "fast", cache, sample).runtime.name == "OpenVINO on cpu"
    monkeypatch.setattr(runtimes, "may_use_gpu", lambda: True)
    monkeypatch.setattr(runtimes, "best_device", lambda: torch.device("meta"))
    monkeypatch.setattr(
        "weedsight.engine.torch_runtime.TorchRuntime.__call__", lambda *_: np.zeros((1, 3, 64, 64), np.uint8)
    )
    assert in_fastest_runtime(model, "fast", cache, sample).runtime.name == "PyTorch on meta"


def line_fitter(scale=1, **settings):
    """A trainer whose network must learn to double its input. `scale` shrinks the loss, and so its gradients."""
    torch.manual_seed(0)
    objective = SimpleNamespace(
        takes_gradients=False, loss=lambda net, batch: (net(batch[0]).float() - 2).square().mean() * scale
    )
    settings = TrainingSettings(batch=1, epochs=1, rate=0.1, validations=1, schedule="constant", **settings)
    return trainer.Trainer(torch.nn.Linear(1, 1, bias=False), objective, settings, CPU)


def fitted(fitter):
    for _ in range(200):
        fitter.step((torch.ones(4, 1),))
    return fitter.network.weight.item()


def test_in_float16_small_gradients_do_not_vanish(monkeypatch):
    for module in (hardware, trainer):
        monkeypatch.setattr(module, "half_precision", lambda _: torch.float16)
    with hardware.autocast(CPU):
        assert torch.nn.Linear(1, 1)(torch.ones(1)).dtype == torch.float16
    with hardware.autocast(CPU, takes_gradients=True):
        assert torch.nn.Linear(1, 1)(torch.ones(1)).dtype == torch.float32
    assert fitted(line_fitter(2e-8, clip=1)) == pytest.approx(2, abs=0.3)
    (unscaled := line_fitter(2e-8)).scaler = torch.amp.GradScaler(enabled=False)
    assert fitted(unscaled) < 1


@pytest.mark.slow
def test_a_missing_compiler_costs_one_line(monkeypatch, caplog, tmp_path):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    (fitter := line_fitter(accumulate=2)).compile()
    with config.patch({"cpp.cxx": ("no-such-compiler",)}), caplog.at_level(logging.WARNING):
        assert fitted(fitter) == fitted(line_fitter(accumulate=2))
    assert sum("does not compile here" in message for message in caplog.messages) == 1


def test_databricks_is_refused_before_any_work(tmp_path):
    env = Guard(tmp_path / "home").env | {"MLFLOW_TRACKING_URI": "databricks"}
    process = kedro_process("run", "--pipeline=swnet", f"--params=output={tmp_path / 'out'}", env=env)
    assert ("pointed at Databricks" in process.stderr, "Traceback" in process.stderr) == (True, False)


def test_more_classes_and_pixels_than_the_memory_holds_are_refused(monkeypatch):
    card = card_of("segment", {"kind": "tiny"}, classes=[{"name": str(n), "role": "weed"} for n in range(250)])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=7e9))
    with pytest.raises(DataError, match="250 classes on 20 megapixels need 10 GB"):
        SegmentationPredictor(None, card, "best").probabilities(np.empty((4000, 5000, 3), np.uint8))


AS_ON_WINDOWS = """
import contextlib, os, sys
def in_use():
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if not os.path.isdir(link := f"/proc/self/fd/{number}"):
                yield os.readlink(link)
    with open("/proc/self/maps") as mapped:
        yield from (line.split(None, 5)[-1].strip() for line in mapped)
def refuse_what_is_in_use(event, arguments):
    if event in ("os.rename", "os.remove") and "filelock" not in sys._getframe(1).f_code.co_filename:
        count = 1 + (event == "os.rename")
        for path, folder in zip(arguments[:count], arguments[count:]):
            within = "" if folder in (-1, None) else f"/proc/self/fd/{folder}"
            path = os.path.realpath(os.path.join(within, os.fsdecode(path)))
            if path.startswith(os.getcwd()) and any((one + "/").startswith(path + "/") for one in in_use()):
                note(f"{event} {path}")
                raise PermissionError(13, "It is in use", path)
sys.addaudithook(refuse_what_is_in_use)
"""
"""filelock has its own code for Windows."""


@pytest.mark.slow
def test_no_open_or_mapped_file_is_renamed_or_deleted(tmp_path):
    guard, model = Guard(tmp_path / "home"), "model=sample-swnet/1,overrule=true"
    with (tmp_path / "home/sitecustomize.py").open("a") as file:
        file.write(AS_ON_WINDOWS)
    sow(straight(1024)).write(tmp_path / "field.tif")
    commands = [
        f"swnet {TINY.replace('steps=6', 'steps=120')}",
        f"map {model}",
        "prescribe overrule=true",
        f"predict {model},label_format=labelme",
        "scout source=field.tif,scout.training.steps=20,scout.tiles=4,overrule=true",
        "compare source=field.tif,before=field.tif",
        "export model=sample-swnet/1,export.most_loss=0.9",
        "prune keep=1",
    ]
    for pipeline, given in map(str.split, commands):
        command = [BIN / "weedsight", f"--pipeline={pipeline}", f"--params={given}"]
        process = subprocess.run(command, env=guard.env, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (guard.attempts, process.returncode) == ([], 0), process.stderr
    control = "import os; file = open('held', 'w'); os.rename('held', 'moved')"
    assert subprocess.run([sys.executable, "-c", control], env=guard.env, cwd=tmp_path, check=False).returncode


def bare_python(folder):
    """A Python with only the packages of a PyTorch image."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for package in needed(ON_THE_MACHINE).values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__", *os.listdir(packages)}:  # noqa: PTH208
            (packages / name).symlink_to(Path(package.locate_file(name)))
    return folder / "bin/python"


@pytest.mark.slow
def test_the_gpu_check_rehearses_from_its_bundle_on_a_bare_machine(tmp_path):
    bundle(tmp_path / "check.zip", "{}.{}".format(*sys.version_info))
    assert (tmp_path / "check.zip").stat().st_size < LIMIT
    zipfile.ZipFile(tmp_path / "check.zip").extractall(tmp_path)
    command = [bare_python(tmp_path / "python"), tmp_path / "gpu-check/tests/gpu/check.py", "--rehearse"]
    guard, checks = Guard(tmp_path / "home"), ["tiny-compiled", "resume-and-map", "sample-field"]
    said = subprocess.run([*command, *checks], env=guard.env, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (said.stdout.splitlines()[-1], guard.attempts) == ("2 ok, 1 left out", []), said.stdout
    assert "it needs geopandas" in said.stdout
