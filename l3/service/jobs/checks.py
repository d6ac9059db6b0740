"""Interprets requests in the same way for the API and for the command line."""

from collections.abc import Mapping
from typing import Any

from l3 import catalog
from l3.core.manifest import Manifest
from l3.data.dataset import Dataset
from l3.engine.validate.requests import check_noise
from l3.engine.validate.settings import share_settings, train_settings
from l3.errors import InvalidSettings
from l3.service.access.allowlist import Allowlist
from l3.service.jobs.specs import Domain, ExperimentSpec, Variant


def with_local_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with absolute paths. A local command's user may name any path."""
    return Allowlist.everything().settings(settings)


def experiment_variants(spec: ExperimentSpec) -> list[Variant]:
    """Return the variants that an experiment compares, baseline first, with all their settings."""
    check_noise(spec.task, max(spec.noise, default=0))
    default = [] if spec.variants else [catalog.find_task(spec.task).default_method]
    methods = list(dict.fromkeys([catalog.BASELINE, *(spec.methods or default)]))
    every_method = methods + [variant.method for variant in spec.variants]
    shares = share_settings(spec.task, every_method, spec.all_settings)
    variants = [Variant(name=method, method=method, settings=shares[method]) for method in methods]
    for variant in spec.variants:
        if variant.name in [*catalog.find_task(spec.task).methods, *(v.name for v in variants)]:
            raise InvalidSettings(f"The name {variant.name!r} is taken. Give the variant another.")
        settings = shares[variant.method] | variant.settings
        train_settings(spec.task, variant.method, settings)
        variants.append(variant.model_copy(update={"settings": settings}))
    return variants


def domain_of(manifest: Manifest, dataset: Dataset) -> Domain:
    """Say whether a dataset is the one that a checkpoint was trained on, or a target."""
    return "source" if dataset.images_digest == manifest.source_digest else "target"
