"""Refusals that the API and the command line share. All come before any work."""

from collections.abc import Mapping
from typing import Any

from l3 import catalog
from l3.data.dataset import Dataset
from l3.errors import InvalidSettings
from l3.manifest import Manifest
from l3.service.reach import Reach
from l3.service.specs import Domain, ExperimentSpec, Variant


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


def with_local_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with their paths absolute, for the command line, whose user may name any."""
    return Reach.everything().settings(settings)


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
