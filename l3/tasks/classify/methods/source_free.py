"""`shot` and `aad` adapt a classifier without the source's images."""

from l3.data.inputs import Inputs
from l3.tasks.classify.methods.adapting import AdaptingClassifier
from l3.tasks.classify.nets import source_free
from l3.tasks.classify.settings import SourceFreeSettings
from l3.workspace import Workspace


class ShotClassifier(AdaptingClassifier[SourceFreeSettings]):
    """This adapts with SHOT's loss, and folds the adapted network into one linear layer."""

    LOSS: type[source_free.SourceFreeLoss] = source_free.ShotLoss

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.distil_head(data := self.feature_source(target, workspace), workspace)
        self.self_train(self.network, self.LOSS, data, target.class_shares, workspace)
        self.readout.copy_from(self.network.folded())


class AadClassifier(ShotClassifier):
    """This adapts as `ShotClassifier` does, with AaD's loss."""

    LOSS = source_free.AadLoss
