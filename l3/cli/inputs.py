"""Datasets that commands name. Free of torch, so that their faults are told at once."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from l3.cli.output import Bars, say_absent
from l3.data.dataset import Dataset
from l3.data.images import find_images
from l3.data.packed import is_packed
from l3.data.regions import is_table, records_in
from l3.errors import InvalidDataset
from l3.manifest import Manifest


def check_exists(path: Path) -> None:
    if not path.exists():
        raise InvalidDataset(f"There is no file or folder at {path}.")


def dataset_at(path: Path) -> Dataset:
    check_exists(path)
    try:
        with Bars() as bars:
            dataset = Dataset.scan(path, bars)
    except InvalidDataset as error:
        raise InvalidDataset(f"Dataset {str(path)!r}: {error}") from None
    say_absent(path, dataset.index.absent_questions)
    return dataset


def optional_dataset_at(path: Path | None) -> Dataset | None:
    return None if path is None else dataset_at(path)


def unpacked(paths: list[Path], manifest: Manifest) -> list[Path]:
    """Each path as it is, or the folder that its archive, shards or arrays unpack to."""
    return [
        dataset_at(path).root if not manifest.feature_width and is_packed(path) else path
        for path in paths
    ]


def images_at(path: Path) -> list[Path]:
    """A file itself, or a folder's images."""
    check_exists(path)
    if path.is_file() and is_table(path.name):
        return [Path(name) for name, _, _ in records_in(path, str(path))]
    if images := find_images(path) if path.is_dir() else [path]:
        return images
    raise InvalidDataset(f"{path} holds no images.")


def name_of(image: Path, paths: list[Path]) -> str:
    """A lone folder's images are named from inside it, as its metadata names them."""
    return str(image.relative_to(paths[0]) if len(paths) == 1 and paths[0].is_dir() else image)


def picture_names(images: Mapping[str, Path]) -> dict[str, str]:
    """The file that `l3 explain` draws for each image."""
    digits = len(str(len(images)))
    return {
        name: f"{number:0{digits}}-{path.stem[:100]}.png"
        for number, (name, path) in enumerate(images.items(), 1)
    }


def to_predict(manifest: Manifest, paths: list[Path], images: list[Path]) -> list[Dataset]:
    """Checks every file before the first is segmented, which may take hours in all."""
    with Bars() as bars:
        if not (manifest.segmenter and manifest.segmenter.preset == "own"):
            files = {image.parent if is_table(image.parent.name) else image for image in images}
            return [Dataset.of_images(files, bars)]
        datasets = []
        for path in paths:
            if not (path.is_dir() and (dataset := Dataset.scan(path, bars)).has_own_masks):
                raise InvalidDataset(
                    f"This checkpoint predicts from a dataset's own masks, and {path} brings none. "
                    "Give a folder with its masks, or adapt the checkpoint to images without any."
                )
            datasets.append(dataset)
        return datasets


def match_maps(images: Mapping[str, Path], attention: Path) -> dict[str, Path]:
    """Each image's map: the file of its name, with any extension, in folders named as its own."""
    maps, by_stem = images_at(attention), defaultdict(list)
    if attention.is_file() and len(images) == 1:
        return dict.fromkeys(images, attention)
    for path in maps:
        by_stem[path.stem].append(path)
    matched, taken = {}, set()
    for name, image in images.items():
        folders, found = image.resolve().parent.parts[::-1], []
        for path in by_stem[image.stem]:
            own = path.relative_to(attention).parent.parts[::-1]
            found += [path] if own == folders[: len(own)] else []
        if len(found) != 1 or found[0] in taken:
            raise InvalidDataset(
                f"{name} needs one attention map in {attention}, named {image.stem} with "
                "any image extension. Folders there must be named as the images' own."
            )
        matched[name] = found[0]
        taken.add(found[0])
    return matched
