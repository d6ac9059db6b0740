"""Checks what a job reads outside the store, which may have changed since it was submitted."""

from pathlib import Path

from l3.core.manifest import read_manifest
from l3.service.datasets.in_place import check_unchanged
from l3.service.runner.attempt import ProgressReporter
from l3_worker import handlers
from l3_worker.work import Work


def check_and_run(work: Work, reporter: ProgressReporter) -> handlers.Result:
    """Check the job's in-place datasets and model files again, and then run it."""
    spec = work.spec.model_dump()
    for files in work.datasets_read:
        if files.in_place:
            check_unchanged(files, work.allowlist, work.cache, reporter)
    named = [spec.get("arch"), spec.get("settings", {}).get("segmenter_weights")]
    if "checkpoint" in spec:
        manifest = read_manifest(work.checkpoints[spec["checkpoint"]].fetch())
        named.append(manifest.segmenter and manifest.segmenter.weights_path)
    for path in named:
        # An experiment keeps its settings as they were given. Its steps have the checked ones.
        if path and Path(path).is_absolute() and spec["kind"] != "experiment":
            work.allowlist.check_model_files(Path(path))
    return handlers.run(work, reporter)
