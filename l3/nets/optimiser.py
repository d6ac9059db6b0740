"""This is the one training loop, which reports progress and can be resumed."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor

from l3.core.tuning import one_thread
from l3.errors import Paused, TrainingDiverged
from l3.nets.solvers import AdamW
from l3.resuming import Attributes, Stateful
from l3.workspace import Workspace

WARM_UP = 0.05
COOL_DOWN = 0.3
SMALL_STEP_BYTES = 64 * 2**20
"""A step that saves no more than this for its gradients runs on one thread of a CPU.

Its operations are so short that more threads gain little, and lose a lot on a busy machine.
"""
READ_STEPS, READ_SECONDS = 50, 1.0
"""On a GPU, losses are read after this many steps or seconds, whichever comes first."""


def optimise(
    parameters: Iterable[Tensor],
    loss_of_batch: Callable[[Tensor], Tensor],
    count: int,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    stage: str,
    workspace: Workspace,
    weight_decay: float = 0.0,
    slower: tuple[Iterable[Tensor], float] = ((), 0.0),
    whole_batches: bool = False,
    kept: Sequence[Stateful] = (),
) -> None:
    """Run AdamW on `parameters`.

    `slower` gives further parameters and their own learning rate.

    `loss_of_batch` takes int64 indices below `count`, on the CPU. Their order follows torch's
    global seed. An epoch's last batch may hold a single index, so BatchNorm needs `whole_batches`.
    `kept` is any other state that a step changes, which must be saved for the loop to be resumed.
    """
    rates = (learning_rate, slower[1])
    groups = [{"params": list(tensors)} for tensors in (parameters, slower[0])]
    trained = [tensor for group in groups for tensor in group["params"]]
    optimiser = AdamW(groups, learning_rate, weight_decay=weight_decay, fused=True)
    batches = _Batches(count, batch_size, whole_batches)
    state = _LoopState(stage, trained, [optimiser, batches, *kept], workspace)
    first = state.restore()
    losses = _Losses(stage, first, steps, learning_rate, workspace)

    def check_finite() -> None:
        losses.read()
        if not torch.stack([tensor.isfinite().all() for tensor in trained]).all():
            raise _diverged(stage, losses.done, learning_rate)

    with ExitStack() as threads:
        if state.small_steps is not False:
            threads.enter_context(one_thread())
        for step in range(first, steps):
            batch = next(batches)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * _rate_share(step, steps)
            try:
                loss = loss_of_batch(batch)
            except (RuntimeError, ValueError, IndexError):
                losses.read()  # If an earlier step diverged, that is the cause to report.
                raise
            if state.small_steps is None:
                state.small_steps = _saved_bytes(loss) <= SMALL_STEP_BYTES
                if not state.small_steps:
                    threads.close()
            losses.add(loss)
            loss.backward(inputs=trained)
            optimiser.step()
            optimiser.zero_grad()
            losses.read_if_due()
            state.save_if_due(step + 1, check_finite)
    check_finite()


class _Losses:
    """A loop's losses, which are read in batches because each read makes the CPU wait for a GPU."""

    def __init__(
        self, stage: str, done: int, steps: int, learning_rate: float, workspace: Workspace
    ) -> None:
        self._stage, self._steps, self._learning_rate = stage, steps, learning_rate
        self._workspace, self.done = workspace, done
        self._unread: list[Tensor] = []
        self._read_at = time.monotonic()

    def add(self, loss: Tensor) -> None:
        self._unread.append(loss.detach().reshape(()))

    def read_if_due(self) -> None:
        is_late = time.monotonic() - self._read_at >= READ_SECONDS
        is_full = len(self._unread) >= min(READ_STEPS, self._steps - self.done)
        if self._unread[0].is_cpu or is_late or is_full:
            self.read()

    def read(self) -> None:
        """Report each unread step's loss and progress, or raise if a loss is not finite."""
        unread, self._unread = self._unread, []
        for loss in torch.stack(unread).tolist() if unread else ():
            self.done += 1
            if not math.isfinite(loss):
                raise _diverged(self._stage, self.done, self._learning_rate)
            self._workspace.losses(loss)
            self._workspace.progress(self._stage, self.done, self._steps)
        self._read_at = time.monotonic()


class _Batches(Attributes):
    def __init__(self, count: int, size: int, whole: bool) -> None:
        super().__init__(self, "left")
        self._count, self._size, self.left = count, size, torch.empty(0)
        self._used = count - count % size if whole and count > size else count

    def __next__(self) -> Tensor:
        if not len(self.left):
            self.left = torch.randperm(self._count)[: self._used]
        batch, self.left = self.left[: self._size], self.left[self._size :]
        return batch


class _LoopState:
    """This saves and restores one loop's whole state, in a file of the workspace."""

    def __init__(
        self, stage: str, trained: list[Tensor], kept: list[Stateful], workspace: Workspace
    ) -> None:
        self._trained, self._kept = trained, kept
        self._resume, self._device = workspace.resume, workspace.device
        self._file = self._resume.next_file(stage) if self._resume else Path()
        self._saved_at = time.monotonic()
        self.small_steps = None if self._device.type == "cpu" else False
        """The first step decides this. It is saved, since the number of threads affects results."""

    def restore(self) -> int:
        """Load any saved state, and return the number of steps that are done."""
        if not (self._resume and (state := self._resume.load(self._file, self._device))):
            return 0
        for tensor, saved in zip(self._trained, state["trained"], strict=True):
            tensor.data.copy_(saved)
        for part, saved in zip(self._kept, state["kept"], strict=True):
            part.load_state_dict(saved)
        torch.set_rng_state(state["random"])
        if self._device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda_random"], self._device)
        self.small_steps = state.get("small_steps", self.small_steps)
        return state["done"]

    def save_if_due(self, done: int, check: Callable[[], None]) -> None:
        """Save the state if it is time to, unless `check` raises."""
        if not self._resume:
            return
        pausing = self._resume.should_pause()
        if pausing or time.monotonic() - self._saved_at >= self._resume.seconds:
            check()
            state = {
                "done": done,
                "small_steps": self.small_steps,
                "trained": [tensor.detach() for tensor in self._trained],
                "kept": [part.state_dict() for part in self._kept],
                "random": torch.get_rng_state(),
            }
            if self._device.type == "cuda":
                state["cuda_random"] = torch.cuda.get_rng_state(self._device)
            self._resume.save(self._file, state)
            self._saved_at = time.monotonic()
        if pausing:
            raise Paused


def _saved_bytes(loss: Tensor) -> int:
    """Return the size of the tensors that the backward pass will read, which measures a step."""
    total, seen, nodes = 0, set(), [loss.grad_fn]
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += (earlier for earlier, _ in node.next_functions)
            saved = (getattr(node, name) for name in dir(node) if name.startswith("_saved_"))
            total += sum(value.nbytes for value in saved if isinstance(value, Tensor))
    return total


def _rate_share(step: int, steps: int) -> float:
    """Warm up, hold, then decay to zero, so that the last step is a good one to keep."""
    return min(1.0, (step + 1) / (WARM_UP * steps), (steps - step) / (COOL_DOWN * steps))


def _diverged(stage: str, step: int, learning_rate: float) -> TrainingDiverged:
    return TrainingDiverged(
        f"The loss of stage {stage!r} stopped being a finite number at step {step}. "
        f"Try a learning rate below {learning_rate:g}."
    )
