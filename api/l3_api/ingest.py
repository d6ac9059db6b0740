"""Unpacks and checks a dataset in a child process, so that a bad file cannot crash the API."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from l3.core.progress import Progress
from l3.data.formats.archive import Limits, safe_parts
from l3.data.formats.packed import as_folder
from l3.data.options import ReadOptions
from l3.data.report import example_rows, report_on
from l3.errors import InvalidDataset
from l3.service.access.allowlist import Allowlist
from l3.service.datasets.in_place import confined, read_dataset
from l3.service.storage.bucket import Bucket
from l3.service.storage.store import DatasetFiles, StoredFile, concatenate

THUMBNAIL = 256


@dataclass(frozen=True)
class Ingest:
    """Everything that the child process needs to import one dataset."""

    files: DatasetFiles
    upload: list[StoredFile]
    bucket: Bucket | None
    limits: Limits
    allowlist: Allowlist
    options: ReadOptions


def run(work: Ingest, progress: Progress) -> dict[str, Any]:
    """Import the dataset, and return the fields that describe it in the API."""
    if not work.files.in_place:
        return _ingest(work, progress)
    with confined(work.files.root, work.allowlist, progress) as found:
        return _ingest(work, progress) | {"stamp": found.files}


def _ingest(work: Ingest, progress: Progress) -> dict[str, Any]:
    output = work.files.output
    given = Path(work.files.in_place) if work.files.in_place else output / "upload"
    if work.bucket:
        _copy_from(work.bucket, given, work.limits, progress)
    elif len(work.upload) == 1 and not work.files.store.bucket:
        given.symlink_to(work.upload[0].path)
    elif work.upload:
        concatenate(work.upload, given)
    root, options = as_folder(given, output / "files", work.limits, progress, work.options)
    if root == output / "upload":
        root = root.rename(output / "files")
    work.files.store.remove_local(output / "upload")
    dataset = read_dataset(root, options, progress)
    dataset.save_index(work.files.index)
    for number, row in enumerate(example_rows(dataset)):
        (image := dataset.image(row)).thumbnail((THUMBNAIL, THUMBNAIL))
        image.save(work.files.thumbnail(number), quality=90)
    return {
        "samples": len(dataset),
        "digest": dataset.digest,
        "columns": dataset.columns,
        "labelled": dataset.labelled,
        "has_own_masks": dataset.has_own_masks,
        "feature_width": dataset.index.feature_width,
        "questions": len(dataset.questions or ()),
        "absent_questions": dataset.index.absent_questions,
        "report": report_on(dataset).model_dump(),
        "unpacked": root != given,
    }


def _copy_from(bucket: Bucket, out: Path, limits: Limits, progress: Progress) -> None:
    """Download every object under the prefix or, if the prefix names one object, that archive."""
    named = replace(bucket, prefix=bucket.prefix.rstrip("/"))
    first = next(named.entries(), None)
    is_archive = first is not None and not first.key
    size = count = 0
    for count, entry in enumerate([first] if first and is_archive else bucket.entries(), 1):
        size += entry.size
        if count > limits.entries or size > limits.unpacked_bytes:
            raise InvalidDataset(
                "The dataset is over L3_MAX_FILES or L3_MAX_UNPACKED_BYTES. Split it."
            )
        progress("Copying", count - 1, count)
        if is_archive:
            named.get("", out)
        elif entry.key and not entry.key.endswith("/"):
            bucket.get(entry.key, out.joinpath(*safe_parts(entry.key)))
    if not count:
        raise InvalidDataset("The bucket holds nothing of that name.")
