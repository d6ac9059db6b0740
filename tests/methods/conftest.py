import pytest
import torch
from torch.nn import functional as F

from l3.nets import pretrained
from l3.workspace import Workspace

TINY = "tests/tiny"


@pytest.fixture(autouse=True)
def _tiny_backbone(monkeypatch):
    """The name `tests/tiny` gives fixed random features of 4-pixel patches. Others are real."""
    kernel = torch.randn(24, 3, 4, 4, generator=torch.Generator().manual_seed(0)) / 7

    def encode(pixels):
        patches = F.conv2d(pixels, kernel, stride=4).tanh()
        return patches.mean((2, 3)), patches

    tiny, load = pretrained.Pretrained("0", 32, [0.5] * 3, [0.25] * 3, encode), pretrained.load
    monkeypatch.setattr(
        pretrained, "load", lambda name, *rest: tiny if name == TINY else load(name, *rest)
    )


@pytest.fixture
def workspace():
    return Workspace(device=torch.device("cpu"))
