"""A masker gives a dataset's masks from the cache, and loads its segmenter only on a miss."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from PIL import Image
from torch import Tensor

from l3.core.cache import ContentCache, ReadOnlyCache
from l3.core.segmenter_spec import SegmenterSpec
from l3.core.settings import MaskSettings
from l3.data.dataset import Dataset
from l3.data.masks import Masks
from l3.errors import InvalidDataset
from l3.masks.batches import Segmenter, segment_all
from l3.masks.distil.student import Student, StudentSegmenter
from l3.masks.own import check_masks
from l3.masks.plugin import PluginSegmenter
from l3.masks.sam.fast import FastSegmenter
from l3.masks.sam.weights import HUB, weights_file
from l3.workspace import Workspace

SAVE_EVERY = 2.0
"""Masks are saved at this interval in seconds, which is the most work that a kill can lose."""
FOREIGN = b""
"""A student caches this for an image from another domain, which it leaves to SAM."""


class Masker:
    def __init__(
        self, spec: SegmenterSpec, workspace: Workspace, student: dict[str, Tensor] | None = None
    ) -> None:
        self.spec, self.student_weights, self._workspace = spec, student or {}, workspace
        self._caches: dict[str, ContentCache] = {}
        self.computed = 0
        """This counts the images that were segmented, and not found in the cache."""

    def extract(self, dataset: Dataset, rows: Sequence[int]) -> Callable[[int], Masks]:
        """Segment the rows that the cache lacks, and return a function from a row to its masks."""
        if self.spec.preset == "own":
            check_masks(MaskSettings(preset="own"), dataset)
            return lambda row: dataset.own_masks(row).largest(self.spec.max_masks)

        def digest(row: int) -> str:
            return dataset.samples[row].digest

        cache = self._cache_for(dataset)
        if absent := [row for row in dataset.by_content(rows) if digest(row) not in cache]:
            self._fill(dataset, absent, cache)
        from_sam = None
        if self.spec.preset == "distilled":
            foreign = [row for row in rows if cache[digest(row)] == FOREIGN]
            from_sam = self.teacher.extract(dataset, foreign)

        def masks_of(row: int) -> Masks:
            record = cache[digest(row)]
            return from_sam(row) if from_sam and record == FOREIGN else Masks.from_bytes(record)

        return masks_of

    def segment(self, images: Sequence[Image.Image]) -> list[Masks]:
        """Return the masks of images that belong to no dataset. Nothing is cached."""
        if self.spec.preset == "own":
            raise InvalidDataset(
                "This checkpoint predicts from the masks that a dataset brings, and a lone image "
                "has none. Give a dataset with masks, or adapt with preset=fast."
            )
        return [
            self.teacher.segment([images[index]])[0] if masks is None else masks
            for index, masks in self._run(range(len(images)), images.__getitem__)
        ]

    @cached_property
    def teacher(self) -> "Masker":
        return Masker(self.spec.teacher, self._workspace)

    def _fill(self, dataset: Dataset, rows: list[int], cache: ContentCache) -> None:
        stage = "Student's masks" if self.spec.preset == "distilled" else "SAM's masks"
        self._workspace.progress(stage, 0, len(rows))
        # The cache is checked again lazily, since another worker may be on the same images.
        absent = (row for row in rows if dataset.samples[row].digest not in cache)
        unsaved: dict[str, bytes] = {}
        saved_at = time.monotonic()
        try:
            for done, (row, masks) in enumerate(self._run(absent, dataset.image), 1):
                record = FOREIGN if masks is None else masks.to_bytes()
                unsaved[dataset.samples[row].digest] = record
                self.computed += 1
                if time.monotonic() - saved_at > SAVE_EVERY:
                    cache.update(unsaved.items())
                    unsaved, saved_at = {}, time.monotonic()
                    self._workspace.pause_if_asked()
                self._workspace.progress(stage, done, len(rows))
        finally:
            cache.update(unsaved.items())

    def _run(
        self, keys: Sequence[int] | Iterator[int], read: Callable[[int], Image.Image]
    ) -> Iterator[tuple[int, Masks | None]]:
        return segment_all(self._segmenter, keys, read, self._workspace.device)

    def _cache_for(self, dataset: Dataset) -> ContentCache:
        root, name = self._workspace.cache, self.spec.key + dataset.cache_suffix
        folder = root / "masks" / name if root else None
        if not self._workspace.fills_cache:
            return ReadOnlyCache(folder)
        if name not in self._caches:
            self._caches[name] = ContentCache(folder)
        return self._caches[name]

    @cached_property
    def _segmenter(self) -> Segmenter:
        spec, device = self.spec, self._workspace.device
        if spec.preset == "distilled":
            return StudentSegmenter(Student.rebuild(self.student_weights), device)
        assert spec.model
        if spec.model not in HUB:
            return PluginSegmenter(spec.model, spec.max_masks, device)
        weights = weights_file(spec)
        # Each SAM's library takes seconds to import, so only the one that runs is imported.
        if spec.preset == "reference":
            from l3.masks.sam.reference import ReferenceSegmenter
            from l3.masks.sam.sam1 import load_sam

            return ReferenceSegmenter(load_sam(spec.model, weights, device), spec.max_masks)
        if spec.model.startswith("sam-vit"):
            from l3.masks.sam.sam1 import Sam1

            return FastSegmenter(Sam1(spec.model, weights, device), spec.max_masks, device)

        from l3.masks.sam.sam2 import Sam2

        return FastSegmenter(Sam2(weights, device), spec.max_masks, device)
