import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from test_training import Fitting, fit

from weedsight.engine import threads
from weedsight.engine.threads import WINDOW_SECONDS, Load, read_load


@pytest.fixture
def threads_used(tmp_path, monkeypatch):
    """Trains on four threads of four cores. Each step takes `seconds`, while others keep the given cores busy."""
    load, before = [Load(0, 0, 4)], torch.get_num_threads()
    monkeypatch.setattr(threads, "read_load", lambda: load[-1])
    monkeypatch.setattr(threads, "time", SimpleNamespace(perf_counter=lambda: load[-1].clock))
    monkeypatch.delenv("OMP_DYNAMIC", raising=False)
    torch.set_num_threads(4)

    def threads_used(busy_cores, seconds=WINDOW_SECONDS):
        def at_step(step):
            used.append(torch.get_num_threads())
            load.append(Load(load[-1].clock + seconds, load[-1].others + seconds * busy_cores[step], 4))

        used = []
        fit(Fitting(at_step=at_step), tmp_path / "checkpoint.pt", len(busy_cores))
        return used

    yield threads_used
    torch.set_num_threads(before)


def test_training_gives_busy_cores_up_and_takes_them_back(threads_used):
    assert threads_used([0, 0.5, 2, 9, 0.2, 2, 2]) == [4, 4, 3, 2, 1, 4, 2]
    assert torch.get_num_threads() == 4


def test_a_brief_disturbance_leaves_the_threads_alone(threads_used):
    assert set(threads_used([0, 0, 2, 0, 0, 0] * 3, WINDOW_SECONDS / 6)) == {4}


def test_free_cores_do_not_add_threads_to_those_asked_for(threads_used):
    torch.set_num_threads(2)
    assert threads_used([0, 2, 3, 0, 0]) == [2, 2, 2, 1, 2]


def test_the_number_of_threads_can_be_fixed(threads_used, monkeypatch):
    monkeypatch.setenv("OMP_DYNAMIC", "FALSE")
    assert threads_used([3, 3, 3]) == [4, 4, 4]


def test_the_load_holds_the_work_of_other_programs():
    before = read_load()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.5: pass"], check=True)
    assert read_load().others - before.others > 0.3


def test_the_load_leaves_out_this_programs_own_work(monkeypatch):
    monkeypatch.setattr(
        threads.psutil, "cpu_times", lambda percpu: [SimpleNamespace(user=time.process_time(), system=0)]
    )
    assert read_load().others == pytest.approx(0, abs=0.1)
