import time

import numpy as np
import pytest
import torch
from torch import nn

from support import parameters
from weedsight.engine.trainer import Trainer
from weedsight.errors import TrainingError

SETTINGS = parameters("swnet.training.rate=0.05,swnet.training.encoder_rate=0.05").swnet.training


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.head = nn.Linear(1, 8), nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.encoder(x))


class Fitting:
    """Learns y = 3x. `scores` stands in for validation, and `at_step` runs before each step."""

    takes_gradients = False

    def __init__(self, scores=None, at_step=lambda step: None):
        self.scores, self.at_step, self.validated = scores and iter(scores), at_step, []

    def load(self, step):
        self.at_step(step)
        return (torch.randn(16, 1, generator=torch.Generator().manual_seed(step)),)

    def augment(self, batch, step):
        return batch

    def loss(self, network, batch):
        return (network(batch[0]) - 3 * batch[0]).square().mean()

    def validate(self, network):
        self.validated.append(network(torch.ones(1, 1)).item())
        return {"score": next(self.scores) if self.scores else -abs(self.validated[-1] - 3)}


def fit(task, checkpoint, steps=200, seconds=None):
    network = Line()
    progress = Trainer(network, task, SETTINGS, torch.device("cpu")).fit(
        steps, seconds, checkpoint, lambda *_: None, ""
    )
    return network(torch.ones(1, 1)).item(), progress


def test_an_interrupted_run_ends_exactly_as_an_unbroken_one(tmp_path):
    def interrupt(step):
        if step == 130:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(Fitting(at_step=interrupt), tmp_path / "a.pt")
    steps = []
    resumed, unbroken = fit(Fitting(at_step=steps.append), tmp_path / "a.pt")[0], fit(Fitting(), tmp_path / "b.pt")[0]
    assert steps[0] == 120
    assert resumed == unbroken == pytest.approx(3, abs=0.05)


def test_validation_picks_the_checkpoint_and_stops_early(tmp_path):
    task = Fitting([0.1, 0.9, 0.5, 0.5, 0.5, 0.5, 1.0])
    result, progress = fit(task, tmp_path / "a.pt")
    assert (progress.step, result) == (120, task.validated[1])


def test_a_time_budget_runs_the_whole_schedule_in_fewer_steps(tmp_path, monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    _, progress = fit(
        Fitting(at_step=lambda step: clock.__setitem__(0, step + 1)), tmp_path / "a.pt", 10**6, seconds=100
    )
    assert (progress.step, len(progress.history)) == (100, SETTINGS.validations)


def test_a_loss_that_is_no_number_fails(tmp_path):
    task = Fitting()
    task.loss = lambda network, batch: network(batch[0]).mean() * torch.nan
    with pytest.raises(TrainingError, match="loss became nan"):
        fit(task, tmp_path / "a.pt")


def test_training_leaves_arithmetic_as_it_found_it(model):
    assert np.nextafter(0, 1) * 2 > 0
