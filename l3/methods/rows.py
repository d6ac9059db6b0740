"""This holds per-image tensors that are computed once and read in batches, in bounded memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from l3.data.inputs import Inputs
from l3.nets.pipeline import prefetched, threads_for
from l3.nets.transfer import send
from l3.workspace import Workspace

Row = tuple[Tensor, ...]
"""A row is the tensors that a method keeps of one image, or of one batch."""

LARGEST_IN_MEMORY = 256 * 2**20
PREDICTION_BATCH = 64
LEAST_DECODED = 160
"""Decoding at a smaller size than this saves little more time."""


class RowTable:
    """This holds a row for each image. A large column lies in an unnamed temporary file."""

    def __init__(self, rows: Iterable[Row], count: int, workspace: Workspace) -> None:
        self._device = workspace.device
        self.columns: list[Tensor] = []
        for index, row in enumerate(rows):
            self.columns = self.columns or [_column(cell, count, workspace) for cell in row]
            for column, cell in zip(self.columns, row, strict=True):
                column[index] = cell

    def __getitem__(self, indices: Tensor) -> Row:
        """Return those rows as a batch, on the workspace's device."""
        return tuple(send(column[indices], self._device) for column in self.columns)


def _column(cell: Tensor, count: int, workspace: Workspace) -> Tensor:
    shape = (count, *cell.shape)
    if count * cell.nbytes <= LARGEST_IN_MEMORY:
        return cell.new_empty(shape)
    if workspace.cache:
        workspace.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=workspace.cache) as file:
        return torch.from_numpy(np.memmap(file, cell.numpy().dtype, "w+", shape=shape))


@torch.no_grad()
def map_batches(
    function: Callable[..., Tensor], rows: Iterable[Row], workspace: Workspace
) -> Tensor:
    """Call `function` with each batch's columns, and join the results on the CPU."""
    results, remaining = [], iter(rows)
    while batch := list(islice(remaining, PREDICTION_BATCH)):
        columns = (torch.stack(cells).to(workspace.device) for cells in zip(*batch, strict=True))
        results.append(function(*columns).cpu())
    return torch.cat(results)


def frames(
    inputs: Inputs,
    size: int,
    workspace: Workspace,
    how: Image.Resampling = Image.Resampling.BILINEAR,
) -> Iterator[Tensor]:
    """Yield each whole image, resized to (size, size, 3) uint8. They are decoded in parallel."""
    read = partial(inputs.frame, side=size, how=how, least=max(size, LEAST_DECODED))
    made = prefetched(read, range(len(inputs)), threads_for(workspace.device))
    for done, frame in enumerate(made, 1):
        workspace.progress("Reading frames", done, len(inputs))
        yield torch.from_numpy(frame)
