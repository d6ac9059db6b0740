"""These functions run the training loop with the schedule that a method's settings give."""

from collections.abc import Callable, Iterable, Sequence

from torch import Tensor

from l3.methods.settings import AdaptationSettings, Training
from l3.nets.optimiser import optimise
from l3.resuming import Stateful
from l3.workspace import Workspace

DECODER_STEPS, DECODER_BATCH = 1000, 16


def learn(
    parameters: Iterable[Tensor],
    loss_of_batch: Callable[[Tensor], Tensor],
    count: int,
    settings: Training,
    workspace: Workspace,
    weight_decay: float = 0.0,
    whole_batches: bool = False,
    kept: Sequence[Stateful] = (),
) -> None:
    """Run `optimise` with the steps and learning rate that the settings give for the source."""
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
        whole_batches=whole_batches,
        kept=kept,
    )


def learn_on_target(
    parameters: Iterable[Tensor],
    loss_of_batch: Callable[[Tensor], Tensor],
    count: int,
    settings: AdaptationSettings,
    workspace: Workspace,
    batch_size: int | None = None,
    kept: Sequence[Stateful] = (),
) -> None:
    """Run `optimise` with the steps and learning rate that the settings give for adaptation."""
    optimise(
        parameters,
        loss_of_batch,
        count,
        steps=settings.adapt_steps,
        batch_size=batch_size or settings.batch_size,
        learning_rate=settings.adapt_learning_rate,
        stage="Adapting",
        workspace=workspace,
        kept=kept,
    )


def learn_decoder(
    parameters: Iterable[Tensor],
    loss_of_batch: Callable[[Tensor], Tensor],
    count: int,
    settings: Training,
    workspace: Workspace,
) -> None:
    """Run `optimise` on a short schedule, which is enough for a decoder of fixed latents."""
    optimise(
        parameters,
        loss_of_batch,
        count,
        steps=min(settings.steps, DECODER_STEPS),
        batch_size=DECODER_BATCH,
        learning_rate=settings.learning_rate,
        stage="Learning a decoder",
        workspace=workspace,
    )
