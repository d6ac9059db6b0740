"""Labelled sets for the classification benchmarks. As a command, it writes Office-Caltech-10.

python -m benchmarks.class_sets DATA OUT

DATA holds office31/{amazon,dslr,webcam}/images and office-caltech/Caltech.
"""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import typer
from PIL import Image
from sklearn.datasets import load_digits

import l3
from l3.core.atomic import staging_folder
from l3.core.csv_files import write_table
from l3.data.images import find_images

RESNET18, RESNET50 = "timm/resnet18.a1_in1k", "timm/resnet50.tv_in1k"
DINOV2 = "facebook/dinov2-small"
Examples = Iterable[tuple[Path | Image.Image, object]]


def written(out: Path, examples: Examples) -> l3.Dataset:
    """A folder that is there already is used again."""
    if not out.exists():
        with staging_folder(out.parent) as scratch:
            (folder := scratch / out.name).mkdir()
            rows = []
            for place, (image, label) in enumerate(examples):
                if isinstance(image, Path):
                    name = shutil.copyfile(image, folder / f"{place}{image.suffix}").name
                else:
                    image.save(folder / (name := f"{place}.png"))
                rows.append([name, label])
            write_table(folder / "metadata.csv", ["file_name", "label"], rows)
    return l3.Dataset.scan(out)


def photographs(data: Path, domain: str, ten: bool = False) -> list[tuple[Path, str]]:
    """With `ten`, only of the classes that Office and Caltech share, as Office spells them."""
    if domain == "caltech":
        files = find_images(data / "office-caltech/Caltech")
        return [(file, file.parent.name.replace("backpack", "back_pack")) for file in files]
    shared = {label for _, label in photographs(data, "caltech")}
    files = find_images(data / "office31" / domain)
    return [(file, file.parent.name) for file in files if not ten or file.parent.name in shared]


def digits() -> Iterator[tuple[Image.Image, int]]:
    """scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak 1998), white on black."""
    found = load_digits()
    for pixels, digit in zip(found.images, found.target, strict=True):
        image = Image.fromarray((15 * pixels).astype(np.uint8))
        yield image.resize((32, 32), Image.Resampling.BICUBIC), int(digit)


def main(data: Path, out: Path) -> None:
    for domain in ("amazon", "caltech", "dslr", "webcam"):
        written(out / domain, photographs(data, domain, ten=True))


if __name__ == "__main__":
    typer.run(main)
