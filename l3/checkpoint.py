"""A trained model with all that it needs to predict and adapt, as one .safetensors file."""

import hashlib
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from torch import Tensor

from l3 import bundles, catalog
from l3.errors import InvalidCheckpoint, InvalidSettings
from l3.folders import write_whole
from l3.manifest import HEADER_KEY, Manifest, read_manifest
from l3.methods.base import Model
from l3.settings import Settings
from l3.tasks.base import TaskModule

Hashes = NDArray[np.int64]


def short_hashes(digests: Iterable[str]) -> Hashes:
    """60 bits of each digest: enough to know a file again, and nothing of what it shows."""
    return np.array([int(digest[:15], 16) for digest in digests], np.int64)


def weights_digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].cpu().numpy().tobytes())
    return digest.hexdigest()


def build_task(task: str, levels: dict[str, list[str]], settings: Settings) -> TaskModule:
    return pkgutil.resolve_name(catalog.find_task(task).module)(levels, settings)


def model_class(task: str, method: str) -> type[Model]:
    return pkgutil.resolve_name(catalog.find_method(task, method).model)


@dataclass
class Checkpoint:
    manifest: Manifest
    model: Model
    task: TaskModule
    trained_on: Hashes
    adapted_on: Hashes = field(default_factory=lambda: short_hashes([]))
    """With `trained_on`, the files that evaluation must not take for unseen ones."""
    student: dict[str, Tensor] = field(default_factory=dict)
    """The weights of a distilled segmenter, if the checkpoint predicts with one."""
    image_weights: Tensor | None = None
    """What each of `trained_on` counted for, where 1 is the mean, if the method weighs them."""
    bundled: dict[str, Tensor] = field(default_factory=dict)
    """The bytes of the pretrained models' files, in a bundle: see `l3.bundles`."""

    def save(self, path: Path | str) -> None:
        """Write the file whole or not at all."""
        path = Path(path)
        parts = {
            "model": self.model.state_dict(),
            "task": self.task.state_dict(),
            "student": self.student,
            "bundled": self.bundled,
            "images": {} if self.image_weights is None else {"weights": self.image_weights},
            "hashes": {
                "trained_on": torch.from_numpy(self.trained_on),
                "adapted_on": torch.from_numpy(self.adapted_on),
            },
        }
        tensors = {
            f"{part}.{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        # safetensors' own writer ignores the umask, and makes a file that only its owner reads.
        write_whole(path, save(tensors, {HEADER_KEY: self.manifest.model_dump_json()}))

    @classmethod
    def load(cls, path: Path | str, segmenter_weights: Path | str | None = None) -> Self:
        """`segmenter_weights` says where the SAM file that it was made with lies now."""
        path = Path(path)
        manifest = read_manifest(path)
        if segmenter_weights:
            if not (manifest.segmenter and manifest.segmenter.weights_path):
                raise InvalidSettings(f"{path.name} was not made with a segmenter file of yours.")
            manifest.segmenter.weights_path = str(segmenter_weights)
        tensors = load_file(path)

        def part(prefix: str) -> dict[str, Tensor]:
            return {
                name.partition(".")[2]: tensor
                for name, tensor in tensors.items()
                if name.partition(".")[0] == prefix
            }

        bundles.unpack({name: file.numpy() for name, file in part("bundled").items()})
        try:
            settings = catalog.train_settings(manifest.task, manifest.method, manifest.settings)
            task = build_task(manifest.task, manifest.labels, settings)
            task.load_state_dict(part("task"))
            build = model_class(manifest.task, manifest.method)
            model = build(settings, task.width, manifest.built_with)
            if not manifest.keeps_decoder:
                model.drop_decoder()
            model.load_state_dict(part("model"))
            hashes = {name: part("hashes")[name].numpy() for name in ("trained_on", "adapted_on")}
        except (InvalidSettings, RuntimeError, KeyError, ValueError) as error:
            raise InvalidCheckpoint(f"{path.name} does not match its manifest: {error}") from None
        return cls(
            manifest,
            model.eval(),
            task.eval(),
            student=part("student"),
            image_weights=part("images").get("weights"),
            bundled=part("bundled"),
            **hashes,
        )
