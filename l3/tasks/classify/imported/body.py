"""The body is an imported classifier up to its last linear layer. It is stored frozen."""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.nets.features import Record, cached_records
from l3.nets.onnx import graphs
from l3.nets.pipeline import Frame, FrozenNetwork
from l3.tasks.classify.imported.building import built
from l3.tasks.classify.imported.frames import framed, normalised
from l3.tasks.classify.imported.spec import Imported, InputFormat
from l3.workspace import Workspace


class Body(nn.Module):
    stored: Tensor
    """These bytes are a safetensors file of the user's weights, or an ONNX graph."""

    def __init__(self, spec: Imported) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("stored", torch.empty(spec.stored_bytes, dtype=torch.uint8))
        self._ready: dict[Any, Any] = {}

    def features(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        """Return the last layer's input for each image, on the workspace's device."""

        device, framing = workspace.device, self.spec.pixels.framing

        # Images are decoded whole and read in float32, so that answers are the user's own model's.
        def frame_of(index: int) -> Frame:
            return framed(inputs.image(index), framing).numpy()

        def compute(indices: Iterable[int]) -> Iterator[Record]:
            rows = self._network(device).map(frame_of, indices)
            return ((row.float().numpy().tobytes(),) for row in rows)

        found = cached_records(lambda: [self._key()], inputs, workspace, compute)
        rows = [torch.frombuffer(bytearray(record), dtype=torch.float32) for (record,) in found]
        return torch.stack(rows).to(workspace.device)

    def stage(self) -> nn.Module | bytes:
        """Return the module or ONNX graph that maps uint8 frames to features."""
        if self.spec.architecture is None:
            return self._bytes()
        network = built(self.spec.architecture, self.spec.classes, load(self._bytes())).network
        return UpToHead(network, self.spec.head, self.spec.pixels)

    def _network(self, device: torch.device) -> FrozenNetwork:
        if device not in self._ready:
            stage = self.stage()
            run = (
                graphs.runner(stage, threads=1 if device.type == "cpu" else None)
                if isinstance(stage, bytes)
                else stage.to(device)
            )
            self._ready[device] = FrozenNetwork(run, device, self.spec.pixels.framing.size)
        return self._ready[device]

    def _key(self) -> str:
        unread: dict[str, Any] = {"notes": True}
        if self.spec.architecture and not self.spec.architecture.head:
            unread["architecture"] = {"head"}
        digest = hashlib.sha256(self.spec.model_dump_json(exclude=unread).encode())
        digest.update(self.stored.cpu().numpy().data)
        return digest.hexdigest()[:24]

    def _bytes(self) -> bytes:
        return self.stored.cpu().numpy().tobytes()


class UpToHead(nn.Module):
    """This runs a whole network, and returns the input of its last linear layer."""

    def __init__(self, network: nn.Module, head: str, pixels: InputFormat) -> None:
        super().__init__()
        self.network, self._head, self._pixels = network, head, pixels

    def forward(self, frames: Tensor) -> Tensor:
        read: list[Tensor] = []
        head, thread = self.network.get_submodule(self._head), threading.current_thread()

        def keep(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            if threading.current_thread() is thread:  # Other threads run the network meanwhile.
                read.append(inputs[0])

        with head.register_forward_pre_hook(keep):
            self.network(normalised(frames, self._pixels))
        return read[-1].flatten(1)
