"""The index, which stores all that a scan learns about a dataset as arrays in one file."""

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
    """The index of N files, in order of name.

    Identical files share their split, labels and masks.
    """

    digest: str
    images_digest: str
    levels: dict[str, list[str]]
    """Each label column's values."""
    labelled_by_folders: bool
    has_pairs: bool
    has_own_masks: bool
    names: NDArray[np.uint8]
    name_spans: NDArray[np.int64]
    """The start and end of each UTF-8 name in `names`, of shape (N, 2)."""
    digests: NDArray[np.uint8]
    """Each file's SHA-256, of shape (N, 32)."""
    content: NDArray[np.int32]
    """Each file's content number, which is the rank of its digest among the distinct ones."""
    sizes: NDArray[np.int32]
    """Each image's upright width and height, of shape (N, 2)."""
    held_out: NDArray[np.bool_]
    codes: NDArray[np.int32]
    """Indices into `levels`, or `BLANK`, of shape (N, columns)."""
    pairs: NDArray[np.int32]
    """Pairs of `content` numbers, of shape (P, 2)."""
    mask_spans: NDArray[np.int64]
    """The start and end of each distinct image's record in `masks`. It is empty without masks."""
    masks: Any
    """The bytes of `Masks` records. After `load` they stay on disk, and only slicing works."""
    graph: list[list[str]] | None = None
    """The true graph as [cause, effect] pairs of columns, if it is known."""
    has_own_split: bool = False
    question_strings: list[str] | None = None
    question_codes: NDArray[np.int32] | None = None
    """The two parts of `Questions`, whose images are `content` numbers."""
    absent_questions: int = 0
    """The number of questions that were left out because the dataset lacks their images."""
    question_fault: str | None = None
    """Why the questions of a dataset that has other labels could not be read."""
    feature_width: int = 0
    """The length of a region's feature vector, or 0 for a dataset of images."""
    record_spans: NDArray[np.int64] | None = None
    """The start and end of each image's features in their file, of shape (N, 2)."""
    class_column: str | None = "label"
    """The column of classes, if `levels` has it."""
    has_derived_label: bool = False
    """Whether `label` only restates one-hot columns."""
    classes_are_inferred: bool = False
    """Whether the class column was only inferred, so that it may hold something else."""
    label_fault: str | None = None
    """Why no labels could be read."""
    class_fault: str | None = None
    """Why no classes could be read."""
    never_trained: NDArray[np.bool_] | None = None
    """Flags for the held-out files that are not trained on even if their class is small."""
    fingerprints: Any = None
    """Each distinct image's fingerprint. After `load` they stay on disk, and only slicing works."""
    pixels: Pixels = FORMAT_1_PIXELS
    depends_on_pixels: bool = True
    """Whether some image is deep or has pages, so that `pixels` matters."""
    options: ReadOptions = NO_OPTIONS
    reading: Reading = field(default_factory=Reading)

    def among(self, other: "Index") -> NDArray[np.bool_]:
        """Return for each file whether the other index has an identical file."""
        return np.isin(self.digests.view("V32")[:, 0], other.digests.view("V32")[:, 0])

    def where(self, kept: NDArray[np.bool_]) -> Self:
        """Return an index of only these files. It keeps the whole dataset's digests."""
        by_row = ("name_spans", "digests", "content", "sizes", "held_out", "codes", "record_spans")
        arrays = {name: getattr(self, name) for name in (*by_row, "never_trained")}
        return replace(self, **{k: array[kept] for k, array in arrays.items() if array is not None})

    def save(self, path: Path) -> None:
        """Write the index atomically."""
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
