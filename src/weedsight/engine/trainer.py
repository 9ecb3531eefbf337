"""The one training loop has mixed precision, a schedule by steps or by the clock, validation and resumption."""

import copy
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm.auto import tqdm

from weedsight.core.files import atomic_write
from weedsight.core.hardware import autocast, cores, flushing_denormals, half_precision, keep_freed_memory
from weedsight.engine.settings import Logger, TrainingSettings
from weedsight.engine.threads import SharedCores
from weedsight.errors import TrainingError, first_line

SAVE_SECONDS, AVERAGE_EVERY, COMPILE_FROM_STEPS = 60, 4, 5000
log = logging.getLogger(__name__)
Batch = tuple[Tensor, ...]


class Objective(Protocol):
    """An objective gives batches and a loss. A batch depends on its step alone, so a resumed run sees the same data.

    A loss that `takes_gradients` of its own can be neither compiled nor computed in float16.
    """

    steps_per_epoch: float
    takes_gradients: bool

    def load(self, step: int) -> Batch: ...
    def augment(self, batch: Batch, step: int) -> Batch: ...
    def loss(self, network: Any, batch: Batch) -> Tensor: ...
    def validate(self, network: Any) -> dict[str, float]:
        """Return validation scores, of which the first picks the checkpoint. With none, the last one stays."""


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    done: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_score: float = -math.inf
    best_round: int = 0


class Trainer:
    def __init__(
        self, network: nn.Module, objective: Objective, settings: TrainingSettings, device: torch.device
    ) -> None:
        keep_freed_memory()
        torch.backends.cudnn.benchmark = True
        self.network, self.objective, self.settings, self.device = network.to(device), objective, settings, device
        self._set_training_mode()
        encoder = {id(parameter) for parameter in getattr(network, "encoder", nn.Module()).parameters()}
        encoder_rate = settings.rate if settings.encoder_rate is None else settings.encoder_rate
        pretrained = [parameter for parameter in network.parameters() if id(parameter) in encoder]
        others = [parameter for parameter in network.parameters() if id(parameter) not in encoder]
        groups = [{"params": pretrained, "peak": encoder_rate}, {"params": others, "peak": settings.rate}]
        decay: dict[str, Any] = {"weight_decay": settings.weight_decay, "decoupled_weight_decay": settings.decoupled}
        self.optimiser = torch.optim.Adam(groups, betas=settings.betas, fused=True, **decay)
        self.averaged = copy.deepcopy(network).requires_grad_(False) if settings.average else network
        self.compiled_loss: Callable[[nn.Module, Batch], Tensor] | None = None
        is_scaled = half_precision(device) == torch.float16 and not objective.takes_gradients
        self.scaler, self.progress = torch.amp.GradScaler(device.type, enabled=is_scaled), Progress()
        self.best: dict[str, Tensor] = {}

    def _set_training_mode(self) -> None:
        for module in self.network.modules():
            module.training = not (self.settings.frozen_norms and isinstance(module, nn.BatchNorm2d))

    def compile(self) -> None:
        """Compile the loss, which takes minutes. CUDA graphs remove the kernel launches that bound a GPU's steps."""
        if not self.objective.takes_gradients:  # A CUDA graph's next replay would overwrite accumulated gradients.
            mode = "reduce-overhead" if self.settings.accumulate == 1 else None
            self.compiled_loss = torch.compile(self.objective.loss, mode=mode)

    def _add_gradients(self, batch: Batch) -> Tensor:
        try:
            with autocast(self.device, self.objective.takes_gradients):
                loss = (self.compiled_loss or self.objective.loss)(self.network, batch)
            self.scaler.scale(loss / self.settings.accumulate).backward()
        except Exception as error:  # No Triton, no C compiler, or an operation that the compiler lacks.
            if not self.compiled_loss:
                raise
            log.warning("The network does not compile here (%s), so it trains more slowly.", first_line(error))
            self.compiled_loss = None
            self.optimiser.zero_grad()
            return self._add_gradients(batch)
        return loss.detach()

    def step(self, batch: Batch) -> Tensor:
        """Learn from one batch, at the current point of the schedule."""
        loss = self._add_gradients(batch)
        self.progress.step += 1
        if self.progress.step % self.settings.accumulate == 0:
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak"] * self.settings.share_of_rate(self.progress.done)
            if self.settings.clip:
                self.scaler.unscale_(self.optimiser)
                nn.utils.clip_grad_norm_(
                    self.network.parameters(), self.settings.clip, foreach=self.device.type != "mps"
                )
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.optimiser.zero_grad()
        if self.settings.average and self.progress.step % AVERAGE_EVERY == 0:
            keep = max(1 - AVERAGE_EVERY / (self.settings.average * self.progress.step), 0)
            get_ema_multi_avg_fn(keep)(_floats(self.averaged), _floats(self.network), 0)
        return loss

    def batches(self) -> Iterator[Batch]:
        """Yield augmented batches, which spare cores prefetch while a GPU trains. A CPU has none to spare."""
        ahead = 0 if self.device.type == "cpu" else cores()
        with ThreadPoolExecutor(max(ahead, 1)) as pool:
            pending = deque(pool.submit(self.objective.load, self.progress.step + early) for early in range(ahead))
            for step in count(self.progress.step):
                if ahead:
                    pending.append(pool.submit(self.objective.load, step + ahead))
                batch = pending.popleft().result() if ahead else self.objective.load(step)
                yield self.objective.augment(tuple(part.to(self.device, non_blocking=True) for part in batch), step)

    def fit(self, steps: int, seconds: float | None, checkpoint: Path, logger: Logger, name: str) -> Progress:
        """Train until the steps or the seconds are spent, and leave the network at its best validated weights."""
        if checkpoint.exists():
            self._resume(checkpoint)
            log.info("Going on from step %d of an interrupted run.", self.progress.step)
        if pays_to_compile(self.device, steps, seconds):
            self.compile()
        progress, rounds, losses, batches = self.progress, self.settings.validations, [], self.batches()
        started, saved = time.monotonic() - progress.seconds, time.monotonic()
        shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        bar = tqdm(desc=name, total=1.0, initial=progress.done, bar_format=shape, mininterval=1, smoothing=0)
        with bar, flushing_denormals(), SharedCores() as threads:
            while progress.done < 1:
                if self.device.type == "cpu":
                    threads.adjust()
                losses.append(self.step(next(batches)).clone())
                progress.seconds, before = time.monotonic() - started, progress.done
                # The clock leads only where the steps would not fit, so a run within its budget is repeatable.
                by_clock = (progress.seconds / seconds - 0.03) / 0.97 if seconds else 0
                progress.done = min(max(progress.step / steps, by_clock), 1)
                bar.update(min(progress.done - before, 1 - bar.n))
                if int(progress.done * rounds) > int(before * rounds):
                    scores = self._validate(torch.stack(losses).mean().item())
                    logger(scores, progress.step)
                    bar.set_postfix({key: f"{value:.3f}" for key, value in list(scores.items())[:2]})
                    losses, saved = [], -math.inf
                if time.monotonic() - saved > SAVE_SECONDS and progress.step % self.settings.accumulate == 0:
                    self._save(checkpoint)
                    saved = time.monotonic()
        self.network.load_state_dict(self.best)
        return progress

    def _validate(self, loss: float) -> dict[str, float]:
        progress, patience = self.progress, self.settings.patience
        if not math.isfinite(loss):
            raise TrainingError(f"The loss became {loss} by step {progress.step}. Lower the learning rates.")
        scores = self.objective.validate(self.averaged.eval())
        self._set_training_mode()
        progress.history.append({"step": progress.step, "loss": loss, **scores})
        if (score := next(iter(scores.values()), 0)) >= progress.best_score - self.settings.tolerance:
            progress.best_score, progress.best_round = max(score, progress.best_score), len(progress.history)
            self.best = copy.deepcopy(self.averaged.state_dict())
        elif patience and len(progress.history) - progress.best_round >= patience:
            log.info("Stopping early: validation has been worse for %d rounds.", patience)
            progress.done = 1
        return {"loss": loss, **{f"val.{name}": value for name, value in scores.items()}}

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"network": self.network, "averaged": self.averaged, "optimiser": self.optimiser}

    def _save(self, checkpoint: Path) -> None:
        state: dict[str, Any] = {name: part.state_dict() for name, part in self._parts().items()}
        state |= {"best": self.best, "progress": asdict(self.progress), "random": torch.get_rng_state()}
        with atomic_write(checkpoint) as path, path.open("wb") as file:  # Given a path, torch hides why a write failed.
            torch.save(state, file)

    def _resume(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.best, self.progress = state["best"], Progress(**state["progress"])
        torch.set_rng_state(state["random"])


def pays_to_compile(device: torch.device, steps: int, seconds: float | None) -> bool:
    return device.type == "cuda" and steps >= COMPILE_FROM_STEPS and (seconds or math.inf) >= 1200


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
