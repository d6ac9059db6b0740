"""One image's masks, held as COCO run-length codes."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco


@dataclass(frozen=True)
class Masks:
    """The masks of one image.

    They may overlap, there may be none, and their grid may be coarser than the image's.
    """

    height: int
    width: int
    codes: tuple[bytes, ...]

    @classmethod
    def encode(cls, masks: NDArray[np.bool_]) -> Self:
        """Encode an (N, H, W) array. Empty masks are dropped and the rest sorted, largest first."""
        _, height, width = masks.shape
        runs = coco.encode(np.asfortranarray(masks.transpose(1, 2, 0)).view(np.uint8))
        return cls.from_runs(height, width, runs)

    @classmethod
    def from_runs(cls, height: int, width: int, runs: list[dict[str, Any]]) -> Self:
        ranked = sorted(((int(coco.area(run)), run["counts"]) for run in runs), reverse=True)
        return cls(height, width, tuple(code for area, code in ranked if area))

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        height, width, *codes = zlib.decompress(record).split(b" ")
        return cls(int(height), int(width), tuple(codes))

    def to_bytes(self) -> bytes:
        return zlib.compress(b" ".join([b"%d %d" % (self.height, self.width), *self.codes]))

    def __len__(self) -> int:
        return len(self.codes)

    def largest(self, count: int) -> Self:
        return replace(self, codes=self.codes[:count])

    def runs(self) -> list[dict[str, Any]]:
        return [{"size": [self.height, self.width], "counts": code} for code in self.codes]

    def coverage(self, height: int, width: int) -> NDArray[np.float32]:
        """Return the fraction of each grid cell that each mask covers, as (N, height, width)."""
        grid = np.zeros((len(self), height, width), np.float32)
        for index, plane in enumerate(self._resized(height, width, Image.Resampling.BOX)):
            grid[index] = plane / np.float32(255)
        return grid

    def as_coco(self, height: int, width: int) -> list[dict[str, Any]]:
        """Return COCO records at the given size. One mask is resized at a time, to save memory."""
        records = []
        for plane in self._resized(height, width, Image.Resampling.BILINEAR):
            run = coco.encode(np.asfortranarray(plane > 127).view(np.uint8))
            records.append(
                {
                    "segmentation": {"size": [height, width], "counts": run["counts"].decode()},
                    "area": int(coco.area(run)),
                    "bbox": coco.toBbox(run).astype(int).tolist(),
                }
            )
        return records

    def _resized(
        self, height: int, width: int, resample: Image.Resampling
    ) -> Iterator[NDArray[np.uint8]]:
        for run in self.runs():
            plane = coco.decode(run) * np.uint8(255)
            if plane.shape != (height, width):
                plane = np.asarray(Image.fromarray(plane).resize((width, height), resample))
            yield plane
