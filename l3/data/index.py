"""All that a scan learns about a dataset, as flat arrays in one versioned file."""

import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from l3.core.atomic import write_atomically
from l3.core.outcomes import Reading
from l3.core.pixels import FORMAT_1_PIXELS, Pixels
from l3.data.options import NO_OPTIONS, ReadOptions
from l3.errors import InvalidDataset

INDEX_VERSION = 2
BLANK = -1
"""The code of a missing label."""
_ON_DISK = ("masks", "fingerprints")
_MODELS = {"pixels": Pixels, "options": ReadOptions, "reading": Reading}


@dataclass(frozen=True)
class Index:
    """N files in order of name. Copies of one image share their split, labels and masks."""

    digest: str
    images_digest: str
    levels: dict[str, list[str]]
    """Each label column's values."""
    labelled_by_folders: bool
    has_pairs: bool
    has_own_masks: bool
    names: NDArray[np.uint8]
    name_spans: NDArray[np.int64]
    """(N, 2): where each UTF-8 name starts and ends in `names`."""
    digests: NDArray[np.uint8]
    """(N, 32)."""
    content: NDArray[np.int32]
    """(N,): the rank of each file's digest among the distinct ones."""
    sizes: NDArray[np.int32]
    """(N, 2): upright width and height."""
    held_out: NDArray[np.bool_]
    codes: NDArray[np.int32]
    """(N, columns): places in `levels`, or `BLANK`."""
    pairs: NDArray[np.int32]
    """(P, 2), in `content` numbers."""
    mask_spans: NDArray[np.int64]
    """(distinct images, 2) into `masks`; no rows for a dataset without masks."""
    masks: Any
    """Bytes of `Masks` records. After `load` they stay on disk, and only slicing works."""
    graph: list[list[str]] | None = None
    """The true causal graph's [cause, effect] columns, if it is known."""
    has_own_split: bool = False
    question_strings: list[str] | None = None
    question_codes: NDArray[np.int32] | None = None
    """The two parts of `Questions`, whose images are `content` numbers."""
    absent_questions: int = 0
    """How many more are about images that the dataset lacks."""
    question_fault: str | None = None
    """Why the questions of a dataset that has other labels could not be read."""
    feature_width: int = 0
    """Of a dataset that has precomputed features in place of images."""
    record_spans: NDArray[np.int64] | None = None
    """(N, 2): where each image's features lie in their file."""
    class_column: str | None = "label"
    """The column of classes, if `levels` has it."""
    has_derived_label: bool = False
    """Whether `label` only restates one-hot columns."""
    classes_are_inferred: bool = False
    """Whether nothing calls that column's values classes, so that they may be something else."""
    label_fault: str | None = None
    class_fault: str | None = None
    """Why no labels could be read, or no classes."""
    never_trained: NDArray[np.bool_] | None = None
    """(N,): the held-out files that not even a small class is trained on."""
    fingerprints: Any = None
    """A row for each distinct image. After `load` they stay on disk, and only slicing works."""
    pixels: Pixels = FORMAT_1_PIXELS
    depends_on_pixels: bool = True
    """Whether some image is deep or has pages, so that `pixels` matters."""
    options: ReadOptions = NO_OPTIONS
    reading: Reading = field(default_factory=Reading)

    def among(self, other: "Index") -> NDArray[np.bool_]:
        """For each file, whether the other has one with its bytes."""
        return np.isin(self.digests.view("V32")[:, 0], other.digests.view("V32")[:, 0])

    def where(self, kept: NDArray[np.bool_]) -> Self:
        """Only these files. Its digests stay those of the whole."""
        by_row = ("name_spans", "digests", "content", "sizes", "held_out", "codes", "record_spans")
        arrays = {name: getattr(self, name) for name in (*by_row, "never_trained")}
        return replace(self, **{k: array[kept] for k, array in arrays.items() if array is not None})

    def save(self, path: Path) -> None:
        """Write the file whole or not at all."""
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        values |= {name: values[name][:] for name in _ON_DISK if values[name] is not None}
        values |= {name: values[name].model_dump(mode="json") for name in _MODELS}
        arrays = {
            name: np.ascontiguousarray(value)
            for name, value in values.items()
            if isinstance(value, np.ndarray)
        }
        facts = json.dumps({name: values[name] for name in values if name not in arrays})
        arrays["facts"] = np.frombuffer(facts.encode(), np.uint8)
        write_atomically(path, save(arrays, {"l3_index": str(INDEX_VERSION)}))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            file = safe_open(path, framework="numpy")
            version = int((file.metadata() or {})["l3_index"])
            if version > INDEX_VERSION:
                raise InvalidDataset(
                    f"The dataset's index has format {version}, and this release reads up to "
                    f"{INDEX_VERSION}. Upgrade l3."
                )
            facts = json.loads(file.get_tensor("facts").tobytes())
            facts |= {k: model(**facts[k]) for k, model in _MODELS.items() if k in facts}
            for name in set(file.keys()) - {"facts"}:
                stays = name in _ON_DISK and file.get_slice(name).get_shape()[0]
                facts[name] = file.get_slice(name) if stays else file.get_tensor(name)
            return cls(**facts)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError):
            raise InvalidDataset(
                "The dataset's index is missing or damaged. Import the dataset again."
            ) from None
