"""The method `l3` predicts values from a token for each role."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.methods.loop import learn
from l3.methods.roles.model import RoleModel, TokenAugmentation, token_mlp
from l3.methods.roles.moments import WIDTH
from l3.methods.rows import RowTable, map_batches
from l3.nets.transfer import take
from l3.tasks.regress.settings import TokenRegressorSettings
from l3.workspace import Workspace


class TokenRegressor(RoleModel[TokenRegressorSettings]):
    def __init__(
        self, settings: TokenRegressorSettings, width: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, width, built_with)
        self.head = token_mlp(settings.roles * WIDTH, width)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        self.find_roles(source, workspace)
        table = RowTable(self._rows(source, workspace), len(source), workspace)
        augment = TokenAugmentation(self.reader.source, workspace.device)
        wanted = supervision.to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            read = self.head(augment(*table[batch]).flatten(1))
            return F.smooth_l1_loss(read, take(wanted, batch), beta=0.02)

        learn(self.head.parameters(), loss, len(source), self.settings, workspace)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.adapt_roles(target, workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        def values(tokens: Tensor, present: Tensor) -> Tensor:
            return self.head((tokens * present).flatten(1))

        return map_batches(values, self._rows(inputs, workspace), workspace)
