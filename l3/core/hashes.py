"""The hashes that identify images and weights in a checkpoint."""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Hashes = NDArray[np.int64]


def short_hashes(digests: Iterable[str]) -> Hashes:
    """Return 60 bits of each digest, which recognise a file but reveal nothing of its content."""
    return np.array([int(digest[:15], 16) for digest in digests], np.int64)


def weights_digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].cpu().numpy().tobytes())
    return digest.hexdigest()
