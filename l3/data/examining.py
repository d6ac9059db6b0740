"""Reads and checks every image of a dataset, in a few threads."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from l3.core.cores import usable_cores
from l3.core.pixels import Pixels
from l3.core.progress import Progress
from l3.data.depth import Extent, range_of
from l3.data.duplicates.fingerprints import FINGERPRINT_BYTES
from l3.data.formats.layout import Layout
from l3.data.formats.regions import read_record, read_regions
from l3.data.images import examine, read_file
from l3.data.options import ReadOptions
from l3.errors import InvalidDataset, InvalidImage

_THREADS = min(8, usable_cores())
_BATCH = 16
_NAMED_FAILURES = 5


class ExaminedImages:
    """What a scan found in each image. The arrays' rows are zeros for an unreadable image."""

    def __init__(self, layout: Layout, pixels: Pixels) -> None:
        self._layout, self._pixels, count = layout, pixels, len(layout.images)
        self.digests = np.zeros((count, 32), np.uint8)
        self.sizes = np.zeros((count, 2), np.int32)
        self.fingerprints = np.zeros((count, FINGERPRINT_BYTES), np.uint8)
        self.failures: dict[int, str] = {}
        self.widths: dict[int, str] = {}
        """Each width of precomputed features, with a file that has it."""
        self.deep: dict[int, Extent] = {}
        self.paged: list[int] = []
        self.animated: list[int] = []

    @property
    def is_sound(self) -> NDArray[np.bool_]:
        return np.asarray(self.digests.any(axis=1))

    @property
    def feature_width(self) -> int:
        return max(self.widths, default=0)

    @property
    def pixel_range(self) -> tuple[float, float] | None:
        return range_of(self.deep.values())

    def read(self, row: int) -> None:
        layout, name = self._layout, self._layout.images[row]
        try:
            if layout.records:
                data = read_record(layout.root, name, *layout.records[name])
                regions = read_regions(data, name)
                self.sizes[row], self.widths[regions.features.shape[1]] = regions.size, name
            else:
                data = read_file(layout.root / name, name)
                found = examine(data, name, self._pixels)
                self.sizes[row], self.fingerprints[row] = found.size, found.fingerprint
                if found.extent:
                    self.deep[row] = found.extent
                self.paged.extend([row] * found.has_pages)
                self.animated.extend([row] * found.is_animated)
            self.digests[row] = np.frombuffer(hashlib.sha256(data).digest(), np.uint8)
        except InvalidImage as error:
            self.failures[row] = str(error)


def examine_all(layout: Layout, options: ReadOptions, progress: Progress) -> ExaminedImages:
    found = ExaminedImages(layout, Pixels(range=options.pixel_range, pages=options.pages))
    count, failures, stride = len(layout.images), found.failures, _BATCH * _THREADS

    def read_batch(start: int) -> None:
        for row in range(start, min(start + _BATCH, count)):
            found.read(row)

    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, count, stride):
            progress("Reading images", start, count)
            list(pool.map(read_batch, range(start, min(start + stride, count), _BATCH)))
            if len(failures) >= _NAMED_FAILURES and not options.skip_bad:
                break
    if failures and (len(failures) == count or not options.skip_bad):
        lines = [failures[row] for row in sorted(failures)[:_NAMED_FAILURES]]
        hint = ["To go on without such images, give --skip-bad."] * bool(found.is_sound.any())
        raise InvalidImage("\n".join(lines + hint))
    if len(found.widths) > 1:
        two = sorted(found.widths.items())[:2]
        odd = " and ".join(f"{name} has {width}" for width, name in two)
        raise InvalidDataset(f"Every region needs the same number of values, but {odd}.")
    progress("Reading images", count, count)
    return found
