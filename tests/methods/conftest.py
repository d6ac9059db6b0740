import pytest
import torch
from torch import nn

from l3.nets import pretrained
from l3.workspace import Workspace

TINY = "tests/tiny"


@pytest.fixture(autouse=True)
def _tiny_backbone(monkeypatch):
    """The name `tests/tiny` gives fixed random features of 4-pixel patches. Others are real."""
    patches = nn.Conv2d(3, 24, 4, stride=4, bias=False).requires_grad_(False)
    patches.weight.copy_(torch.randn(24, 3, 4, 4, generator=torch.Generator().manual_seed(0)) / 7)
    encoder = pretrained.Encoder(nn.Sequential(patches, nn.Tanh()))
    tiny, load = pretrained.Pretrained("0", 32, [0.5] * 3, [0.25] * 3, encoder), pretrained.load
    monkeypatch.setattr(
        pretrained, "load", lambda name, *rest: tiny if name == TINY else load(name, *rest)
    )


@pytest.fixture
def workspace():
    return Workspace(device=torch.device("cpu"))
