"""A checked folder of images with optional labels and masks, identified by its content."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from l3.core.pixels import FORMAT_1_PIXELS, OWN_PIXELS, Pixels
from l3.core.progress import Progress, silent
from l3.core.scratch import unpacking_folder
from l3.data.duplicates.copy_names import named_copies
from l3.data.duplicates.fingerprints import FINGERPRINT_BYTES, Fingerprints, fingerprint
from l3.data.duplicates.near_duplicates import near
from l3.data.formats.archive import Limits
from l3.data.formats.layout import Layout, LooseImages
from l3.data.formats.own_masks import grid_of
from l3.data.formats.packed import as_folder
from l3.data.formats.regions import Regions, read_record, read_regions
from l3.data.images import read_file, read_image
from l3.data.index import BLANK, Index
from l3.data.masks import Masks
from l3.data.options import NO_OPTIONS, ReadOptions
from l3.data.questions import Questions
from l3.data.scan import scan
from l3.errors import InvalidDataset

Rows = Sequence[int] | NDArray[np.integer]


@dataclass(frozen=True, slots=True)
class Sample:
    file_name: str
    """Relative to the dataset's root, with `/`."""
    digest: str
    """SHA-256 of the file."""
    width: int
    height: int
    held_out: bool


class Samples:
    """A dataset's samples by row, each made when it is asked for."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def __len__(self) -> int:
        return len(self._index.content)

    def __getitem__(self, row: int) -> Sample:
        index = self._index
        start, end = index.name_spans[row].tolist()
        width, height = index.sizes[row].tolist()
        name, digest = index.names[start:end].tobytes().decode(), index.digests[row].tobytes().hex()
        return Sample(name, digest, width, height, bool(index.held_out[row]))

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))


class Dataset:
    """Rows are files in order of name."""

    def __init__(self, root: Path, index: Index, left_out: Sequence[str] = ()) -> None:
        self.root = root
        self.index = index
        self.left_out = left_out
        """The digests of the images that `without` took out."""
        self.samples = Samples(index)

    @classmethod
    def scan(cls, path: Path | str, progress: Progress = silent, **options: Any) -> Self:
        """Read and check every file. `InvalidDataset` names what cannot be used.

        The options are those of `ReadOptions`. What is not a folder of images is unpacked, for as
        long as this program runs.
        """
        reading = ReadOptions.parse(**options)
        with unpacking_folder() as folder:
            root, reading = as_folder(Path(path), folder, Limits(), progress, reading)
            return cls(root, scan(Layout(root), progress, reading))

    @classmethod
    def of(cls, data: "Self | Path | str", pixels: Pixels = OWN_PIXELS) -> Self:
        """The dataset, scanned if need be. `pixels` is the reading of the model that it is for."""
        if isinstance(data, Path | str):
            data = cls.scan(data, **dict(NO_OPTIONS.for_model(pixels)))
        own = data.index.pixels
        is_imposed = pixels.range and not data.index.options.pixel_range
        wanted = Pixels(
            range=pixels.range if is_imposed else own.range, pages=own.pages or pixels.pages
        )
        if wanted == own:
            return data
        return cls(data.root, replace(data.index, pixels=wanted), data.left_out)

    @classmethod
    def of_images(
        cls, paths: Iterable[Path], progress: Progress = silent, options: ReadOptions = NO_OPTIONS
    ) -> Self:
        """These files alone, checked, with no labels or masks. Each is named by its path."""
        layout = LooseImages(paths)
        return cls(layout.root, scan(layout, progress, options))

    @classmethod
    def open(cls, root: Path, index_path: Path) -> Self:
        """A dataset that was scanned before. No image is read."""
        return cls(root, Index.load(index_path))

    def save_index(self, path: Path) -> None:
        self.index.save(path)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def digest(self) -> str:
        """Of images, labels, pairs, split and masks; not of file names."""
        return self.index.digest

    @property
    def images_digest(self) -> str:
        """Of the distinct images alone."""
        return self.index.images_digest

    @property
    def cache_suffix(self) -> str:
        """Ends the name of a cache of its images' masks or features, which follow its `pixels`."""
        index = self.index
        if not index.depends_on_pixels or index.pixels == FORMAT_1_PIXELS:
            return ""
        return "-" + hashlib.sha256(index.pixels.model_dump_json().encode()).hexdigest()[:12]

    @property
    def columns(self) -> list[str]:
        return [*self.index.levels, *(["question", "answer"] if self.questions else [])]

    @property
    def labelled(self) -> bool:
        """Whether there is anything to score against. Pairs alone are not labels."""
        return bool(self.columns)

    @property
    def questions(self) -> Questions | None:
        strings, codes = self.index.question_strings, self.index.question_codes
        return Questions(strings, codes) if strings and codes is not None else None

    @property
    def has_own_masks(self) -> bool:
        return self.index.has_own_masks

    def image(self, row: int) -> Image.Image:
        """The upright RGB image, if its file is still the one that was scanned."""
        if self.index.feature_width:
            raise InvalidDataset("The dataset holds precomputed features, and this needs images.")
        name = self.samples[row].file_name
        data = self._unchanged(row, read_file(self.root / name, name))
        return read_image(data, name, self.index.pixels)

    def regions(self, row: int) -> Regions:
        """The features that stand for an image, in a dataset that has a `feature_width`."""
        assert self.index.record_spans is not None
        name, span = self.samples[row].file_name, self.index.record_spans[row].tolist()
        return read_regions(self._unchanged(row, read_record(self.root, name, *span)), name)

    def _unchanged(self, row: int, data: bytes) -> bytes:
        sample = self.samples[row]
        if hashlib.sha256(data).hexdigest() != sample.digest:
            raise InvalidDataset(
                f"{sample.file_name} has changed since the dataset was read. Import it again."
            )
        return data

    def own_masks(self, row: int) -> Masks:
        """The masks that the dataset brings for an image, largest first; maybe none."""
        if self.has_own_masks:
            start, end = self.index.mask_spans[self.index.content[row]].tolist()
            if end:
                return Masks.from_bytes(self.index.masks[start:end].tobytes())
        sample = self.samples[row]
        width, height = grid_of((sample.width, sample.height))
        return Masks(height, width, ())

    def without(self, other: "Dataset | None") -> "Dataset":
        """Less the other's labelled images: the same files, and their near-duplicates."""
        if other is None:
            return self
        if other.columns and not other.questions:
            other = Dataset(other.root, other.index.where((other.index.codes != BLANK).any(1)))
        index = self.index
        shared = index.among(other.index)
        if not (index.feature_width or other.index.feature_width):
            ours, theirs = self._fingerprints(), other._fingerprints()
            shared |= near(ours, theirs)
            names = [Path(s.file_name).name for own in (self, other) for s in own.samples]
            for copies in named_copies(names, ["train"] * len(self) + ["held-out"] * len(other))[0]:
                shared[[row for row in copies if row < len(self)]] |= max(copies) >= len(self)
            # Among a handful of images, or blank ones, only the same pixels tell a copy.
            keys, their_keys = (own.view(f"V{FINGERPRINT_BYTES}")[:, 0] for own in (ours, theirs))
            rows = np.flatnonzero(np.isin(keys, their_keys))
            others = np.flatnonzero(np.isin(their_keys, keys))
            if len(rows := rows[~shared[rows]]):
                pixels = set(map(other._pixel_digest, others.tolist()))
                shared[rows] = [self._pixel_digest(row) in pixels for row in rows.tolist()]
        left_out = [self.samples[row].digest for row in np.flatnonzero(shared).tolist()]
        return Dataset(self.root, index.where(~shared), left_out)

    def _fingerprints(self) -> Fingerprints:
        """A row for each file. An index of format 1 has none, so its images are read."""
        if self.index.fingerprints is None:
            rows = [fingerprint(self.image(row)) for row in range(len(self))]
            return np.array(rows, np.uint8).reshape(-1, FINGERPRINT_BYTES)
        return self.index.fingerprints[:][self.index.content]

    def _pixel_digest(self, row: int) -> bytes:
        return hashlib.sha256(self.image(row).tobytes()).digest()

    def by_content(self, rows: Rows, held_out: bool | None = None) -> list[int]:
        """One of the rows for each distinct image, in order of digest.

        That order says nothing of names or labels. `held_out` keeps one side of the split.
        """
        chosen = np.asarray(rows, np.int64)
        if held_out is not None:
            chosen = chosen[self.index.held_out[chosen] == held_out]
        _, first = np.unique(self.index.content[chosen], return_index=True)
        return chosen[first].tolist()


Data = Dataset | Path | str
"""A dataset, or where one lies."""
