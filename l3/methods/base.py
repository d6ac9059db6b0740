"""What every method is, and all that it may see of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from l3.core.framing import Framing
from l3.core.settings import Settings
from l3.data.inputs import Inputs
from l3.workspace import Workspace

S = TypeVar("S", bound=Settings)
Portable = tuple[Framing, list[Callable[[Tensor], Tensor] | bytes]]
"""A framing, and the stages from (B, H, W, 3) uint8 frames to outputs: torch, or an ONNX graph."""


class Model(nn.Module, ABC, Generic[S]):
    """A method's networks and source statistics: its `state_dict` is what a checkpoint holds.

    The constructor alone fixes the shape of every tensor, and downloads nothing when
    `built_with` is given, but for a backbone that it fine-tunes. The engine seeds torch and moves
    the model to its device.
    """

    input_size: int
    image_weights: Tensor | None = None
    """What `fit` made each source image count for, if it weighs them."""
    has_decoder = True
    """False once `decoder_parts` are dropped, and while they are untrained."""

    def __init__(self, settings: S, width: int, built_with: dict[str, Any] | None) -> None:
        """`width` is the task's: see `TaskModule.width`. `built_with` is None for a new model."""
        super().__init__()
        self.settings = settings
        self.built_with: dict[str, Any] = built_with or {}

    @abstractmethod
    def fit(self, source: Inputs, supervision: Any, workspace: Workspace) -> None:
        """Train on the source. `supervision` is what the task's `TaskModule.supervision` gives."""

    def fit_beside(
        self, source: Inputs, supervision: Any, target: Inputs, workspace: Workspace
    ) -> None:
        """In place of `fit`, for a method that `trains_with_target`."""
        raise NotImplementedError

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        """Move to the target's domain, in place."""
        raise NotImplementedError

    def adapt_beside(self, target: Inputs, source: Inputs, workspace: Workspace) -> None:
        """In place of `adapt`, for a method that `adapts_with_source`."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        """Return float32 outputs on the CPU, with a row for each image or question of one batch.

        An image's result does not depend on the others, and the model does not change.
        """

    def portable(self) -> Portable:
        """`predict` as it can be exported, for a method that is `portable`."""
        raise NotImplementedError

    def unknown_words(self, question: str) -> list[str]:
        """Those that it cannot read, for a model that answers questions."""
        raise NotImplementedError

    def conceal(self) -> None:
        """Clear what prediction does not need, if it has just learnt from too few images."""

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        """The names of the modules and buffers that can draw what the model was trained on."""
        return ()

    def drop_decoder(self) -> None:
        for name in self.decoder_parts:
            owner, _, part = name.rpartition(".")
            setattr(self.get_submodule(owner), part, None)
        self.has_decoder = False

    def take_over(self, trained: "Model") -> None:
        """Copy a trained model's tensors. A decoder that it lacks stays as it is here."""
        self.load_state_dict(trained.state_dict(), strict=trained.has_decoder)
        self.has_decoder = trained.has_decoder

    def learn_decoder(self, inputs: Inputs, workspace: Workspace) -> None:
        """Fit what `decode` needs to these images, and leave the latents as they are."""
        raise NotImplementedError

    def decode(self, latents: Tensor) -> Tensor | None:
        """(N, 3, H, W) in [0, 1]: the images that these latents stand for, if it can draw any."""
        return None

    @torch.no_grad()
    def reconstruct(self, inputs: Inputs, workspace: Workspace) -> Tensor | None:
        if not self.has_decoder:
            return None
        decoded = self.decode(self.predict(inputs, workspace).to(workspace.device))
        return None if decoded is None else decoded.cpu()
