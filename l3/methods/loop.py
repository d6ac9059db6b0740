"""The one training loop."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor

from l3.errors import TrainingDiverged
from l3.methods.settings import Training
from l3.workspace import Workspace

WARM_UP = 0.05
COOL_DOWN = 0.3


def learn(
    parameters: Iterable[Tensor],
    loss_of_batch: Callable[[Tensor], Tensor],
    count: int,
    settings: Training,
    workspace: Workspace,
    weight_decay: float = 0.0,
) -> None:
    """`optimise` on the source's schedule."""
    optimise(
        parameters,
        loss_of_batch,
        count,
        steps=settings.steps,
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        stage="Training",
        workspace=workspace,
        weight_decay=weight_decay,
    )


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
) -> None:
    """Run Adam on `parameters`, and on the `slower` ones at their own rate, and on nothing else.

    `loss_of_batch` takes int64 indices below `count`, on the CPU. Their order follows torch's
    global seed. An epoch's last batch may hold one index: BatchNorm needs `whole_batches`.
    """
    rates = (learning_rate, slower[1])
    groups = [{"params": list(tensors)} for tensors in (parameters, slower[0])]
    trained = [tensor for group in groups for tensor in group["params"]]
    optimiser = torch.optim.AdamW(groups, learning_rate, weight_decay=weight_decay, fused=True)
    for step, batch in enumerate(islice(_batches(count, batch_size, whole_batches), steps)):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * _rate_share(step, steps)
        loss = loss_of_batch(batch)
        if not loss.isfinite():
            raise _diverged(stage, step + 1, learning_rate)
        loss.backward(inputs=trained)
        optimiser.step()
        optimiser.zero_grad()
        workspace.progress(stage, step + 1, steps)
    if not all(tensor.isfinite().all() for tensor in trained):
        raise _diverged(stage, steps, learning_rate)


def _batches(count: int, batch_size: int, whole: bool) -> Iterator[Tensor]:
    used = count - count % batch_size if whole and count > batch_size else count
    while True:
        yield from torch.randperm(count)[:used].split(batch_size)


def _rate_share(step: int, steps: int) -> float:
    """Rise, hold, then fall to nothing, so that the last step is a good one to keep."""
    return min(1.0, (step + 1) / (WARM_UP * steps), (steps - step) / (COOL_DOWN * steps))


def _diverged(stage: str, step: int, learning_rate: float) -> TrainingDiverged:
    return TrainingDiverged(
        f"The loss of stage {stage!r} stopped being a finite number at step {step}. "
        f"Try a learning rate below {learning_rate:g}."
    )
