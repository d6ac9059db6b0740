"""Refusals that the API and the command line share. All come before any work."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from l3 import catalog
from l3.data.dataset import Dataset
from l3.errors import InvalidSettings
from l3.manifest import Manifest
from l3.service.errors import Forbidden
from l3.service.specs import Domain, ExperimentSpec, Variant

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)?", re.ASCII)


def read_interventions(manifest: Manifest, pairs: list[str]) -> dict[str, str]:
    do: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InvalidSettings(f"`do` takes FACTOR=VALUE, such as size=2, and not {pair!r}.")
        if do.setdefault(name, value) != value:
            raise InvalidSettings(f"The factor {name!r} is set twice. Give one value.")
    catalog.check_interventions(manifest, do)
    return do


def paths_in(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings that name something on this machine's disk."""
    paths = {}
    if isinstance(weights := settings.get("segmenter_weights"), str):
        paths["segmenter_weights"] = weights
    backbone = settings.get("backbone")
    if isinstance(backbone, str) and (
        not _HUB_NAME.fullmatch(backbone) or len(backbone) > 200 or Path(backbone).exists()
    ):
        paths["backbone"] = backbone
    return paths


def allowed_path(what: str, given: str, allowed: Path | None) -> Path:
    """An existing path under `allowed`. Outside it, the answer does not tell what exists."""
    try:
        path = Path(given).expanduser().resolve()
    except (OSError, ValueError, RuntimeError):
        raise InvalidSettings(f"{what} {given!r} is not a usable path.") from None
    if allowed is None or not path.is_relative_to(allowed):
        raise Forbidden(
            f"{what} {given!r} is a path on the server, outside the folder that its operator "
            "opens with L3_ALLOWED_FOLDER."
        )
    try:
        path.stat()
    except OSError as error:
        raise InvalidSettings(f"{what} {given!r} cannot be read: {error.strerror}.") from None
    return path


def with_allowed_paths(settings: Mapping[str, Any], allowed: Path | None) -> dict[str, Any]:
    """The settings with their paths checked and absolute, so that every process reads the same."""
    paths = paths_in(settings).items()
    return {**settings, **{name: str(allowed_path(name, path, allowed)) for name, path in paths}}


def with_local_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same for the command line, whose user may name any path."""
    return with_allowed_paths(settings, Path("/"))


def experiment_variants(spec: ExperimentSpec) -> list[Variant]:
    """Everything that an experiment compares, baseline first, each with all its settings."""
    catalog.check_noise(spec.task, max(spec.noise, default=0))
    default = [] if spec.variants else [catalog.find_task(spec.task).default_method]
    methods = list(dict.fromkeys([catalog.BASELINE, *(spec.methods or default)]))
    every_method = methods + [variant.method for variant in spec.variants]
    shares = catalog.share_settings(spec.task, every_method, spec.all_settings)
    variants = [Variant(name=method, method=method, settings=shares[method]) for method in methods]
    for variant in spec.variants:
        if variant.name in [*catalog.find_task(spec.task).methods, *(v.name for v in variants)]:
            raise InvalidSettings(f"The name {variant.name!r} is taken. Give the variant another.")
        settings = shares[variant.method] | variant.settings
        catalog.train_settings(spec.task, variant.method, settings)
        variants.append(variant.model_copy(update={"settings": settings}))
    return variants


def domain_of(manifest: Manifest, dataset: Dataset) -> Domain:
    return "source" if dataset.images_digest == manifest.source_digest else "target"
