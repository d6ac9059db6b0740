"""This finds SAM's weights, at a pinned commit on the model hub or at the user's path."""

import hashlib
from pathlib import Path

from l3.core import bundles, hub, plugins
from l3.core.segmenter_spec import SegmenterSpec
from l3.core.settings import MaskSettings
from l3.errors import WeightsUnavailable

# Commits are pinned, so cached masks are found offline and never mix two sets of weights.
HUB: dict[str, tuple[str, str]] = {
    "sam2.1-tiny": ("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"),
    "sam2.1-small": ("facebook/sam2.1-hiera-small", "ee5bba1d82bb8749febdf90f45e84b687142ba03"),
    "sam2.1-base-plus": (
        "facebook/sam2.1-hiera-base-plus",
        "b7320756a13354e7530a63935656d35b2f91a290",
    ),
    "sam2.1-large": ("facebook/sam2.1-hiera-large", "665f8e2ad61cf5f53d65644ff27c8ee525124610"),
    "sam-vit-b": ("facebook/sam-vit-base", "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f"),
    "sam-vit-l": ("facebook/sam-vit-large", "6851e0441005b0fb96f2cc4dfac472f3d1b14af1"),
    "sam-vit-h": ("facebook/sam-vit-huge", "87aecf0df4ce6b30cd7de76e87673c49644bdf67"),
}


def sam_spec(settings: MaskSettings) -> SegmenterSpec:
    """Return the spec of the SAM that these settings run, or distil a student from."""
    reference = settings.preset == "reference"
    model = settings.segmenter or ("sam-vit-b" if reference else "sam2.1-tiny")
    if model not in HUB:
        package = plugins.offered(plugins.SEGMENTERS)[model].dist
        version = package.version if package else None
        return SegmenterSpec(
            preset="fast", max_masks=settings.max_masks, model=model, revision=version
        )
    path = settings.segmenter_weights
    if path and not bundles.is_bundled(path):
        path = str(Path(path).expanduser().absolute())
    return SegmenterSpec(
        preset="reference" if reference else "fast",
        max_masks=settings.max_masks,
        model=model,
        revision=_file_digest(_weights_in(path)) if path else HUB[model][1],
        weights_path=path or None,
    )


def weights_file(spec: SegmenterSpec) -> Path:
    """Return the file that the spec was made from, and fetch it if necessary."""
    if spec.weights_path:
        file = _weights_in(spec.weights_path)
        if _file_digest(file) != spec.revision:
            raise WeightsUnavailable(f"{file} is not the file that these masks were made with.")
        return file

    assert spec.model
    repository = HUB[spec.model][0]
    try:
        hub.fetch(repository, hub.CONFIG, spec.revision)
        return hub.fetch(repository, hub.WEIGHTS, spec.revision)
    except WeightsUnavailable as error:
        raise type(error)(
            f"SAM's weights could not be fetched. {error} The setting `segmenter_weights` takes a "
            "path to them instead."
        ) from error


def _weights_in(place: str) -> Path:
    path = bundles.folder_of(place) if bundles.is_bundled(place) else Path(place)
    in_folder = sorted(path.glob("model.pth")) or [path / "model.safetensors"]
    file = in_folder[0] if path.is_dir() else path
    if not file.is_file():
        raise WeightsUnavailable(
            f"There are no segmenter weights at {file}. Give their path with "
            "`--set segmenter_weights=PATH`, or to `predict` and `evaluate` with `--weights PATH`."
        )
    return file


def _file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
