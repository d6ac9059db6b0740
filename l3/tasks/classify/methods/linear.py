"""The classifiers that end as one linear layer on a backbone's global feature.

All hold the same tensors, so a checkpoint of one can be adapted by another.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.core.framing import Framing
from l3.data.inputs import Inputs
from l3.methods.base import Portable
from l3.nets import pretrained
from l3.nets.optimiser import optimise
from l3.resuming import Stateful
from l3.tasks.classify.methods.base import Classifier
from l3.tasks.classify.nets.features import Feed, Frozen, Tuned
from l3.tasks.classify.nets.logistic import Linear
from l3.tasks.classify.nets.network import FEWEST_IMAGES, Network
from l3.tasks.classify.nets.summary import poolable
from l3.tasks.classify.settings import LinearClassifierSettings
from l3.workspace import Workspace

S = TypeVar("S", bound=LinearClassifierSettings)
Loss = Callable[[Tensor], Tensor]

LABEL_SMOOTHING = 0.1


class LinearClassifier(Classifier[S]):
    """`source-only`: it predicts with the summary's probe, and trains `network` for later use."""

    def __init__(self, settings: S, classes: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, classes, built_with)
        self.network = Network(self.width, classes)
        self.readout = Linear.zeros(self.width, classes)
        self.learnt_from: list[int] = []
        """The size of each dataset that `network` has learnt from since the model was built."""
        self.encoder: pretrained.Encoder | None = None
        if settings.finetune:
            self.encoder = copy.deepcopy(self.pretrained(torch.device("cpu")).encode)
            self.encoder.requires_grad_(True)

    def pretrained(self, device: torch.device) -> pretrained.Pretrained:
        """The backbone, with this model's weights if it is fine-tuned."""
        frozen = self.backbone.load(device)
        return frozen if self.encoder is None else replace(frozen, encode=self.encoder)

    def feed(self, inputs: Inputs, workspace: Workspace) -> Feed:
        if self.encoder is None:
            return Frozen(super().features(inputs, workspace))
        return Tuned(self.pretrained(workspace.device), inputs, workspace)

    def features(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return self.feed(inputs, workspace).whole()

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return self.readout(self.features(inputs, workspace)).cpu()

    def portable(self) -> Portable:
        if self.body:
            return self.body.spec.pixels.framing, [self.body.stage(), self.readout]
        backbone = self.pretrained(torch.device("cpu"))

        def logits(frames: Tensor) -> Tensor:
            pooled = backbone.encode.eval()(backbone.normalised(frames))[0]
            return self.readout(F.normalize(pooled if self.encoder else pooled.half().float()))

        return Framing.whole(self.input_size, "bicubic"), [logits]

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        feed, labels = self.feed(source, workspace), supervision.to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            return errors(self.network(feed.batch(batch)), labels[batch]).mean()

        self.learn(feed, labels, loss, workspace)

    def conceal(self) -> None:
        if any(images < FEWEST_IMAGES for images in self.learnt_from):
            self.network.clear()

    def trained_readout(self) -> Linear:
        return self.summary.probe

    def learn(
        self,
        source: Feed,
        labels: Tensor,
        loss: Loss,
        workspace: Workspace,
        helpers: Iterable[nn.Parameter] = (),
        kept: Sequence[Stateful] = (),
    ) -> None:
        """Train on the source. `helpers` learn too, and are not kept."""
        pooled = poolable(labels.bincount())[labels]
        self.network.standardise(source.whole()[pooled] if pooled.any() else source.whole())
        parameters = [*self.network.parameters(), *helpers]
        steps, rate = self.settings.steps, self.settings.learning_rate
        self.run(self.network, parameters, loss, source, steps, rate, "Training", workspace, kept)
        self.summary.fit(source.whole(), labels, self.settings.penalty, self.image_weights)
        self.readout.become(self.trained_readout())

    def run(
        self,
        network: Network,
        parameters: Iterable[nn.Parameter],
        loss: Loss,
        feed: Feed,
        steps: int,
        learning_rate: float,
        stage: str,
        workspace: Workspace,
        kept: Sequence[Stateful] = (),
    ) -> None:
        """Optimise these parameters, and the backbone if it is what feeds them."""
        tuned = self.encoder if self.encoder and isinstance(feed, Tuned) else nn.Identity()
        if network is self.network:
            self.learnt_from.append(len(feed))
        network.train()
        optimise(
            parameters,
            loss,
            len(feed),
            steps=steps,
            batch_size=self.settings.batch_size,
            learning_rate=learning_rate,
            stage=stage,
            workspace=workspace,
            slower=(tuned.parameters(), self.settings.backbone_learning_rate),
            whole_batches=True,
            kept=[network, tuned, *kept],
        )
        network.eval()


class Erm(LinearClassifier[S]):
    """The papers' baseline: their network with cross-entropy alone, and DCDAN's uniform twin."""

    def trained_readout(self) -> Linear:
        return self.network.folded()


def errors(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING, reduction="none")
