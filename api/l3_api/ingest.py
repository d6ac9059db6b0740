"""Unpacks and checks a dataset, in a process of its own, which a bad file cannot take us with."""

from dataclasses import dataclass, replace
from typing import Any

from l3.data.archive import Limits, safe_parts, unpack
from l3.data.dataset import Dataset
from l3.errors import InvalidDataset
from l3.progress import Progress
from l3.service import uploads
from l3.service.bucket import Bucket
from l3.service.store import DatasetFiles, StoredFile


@dataclass(frozen=True)
class Ingest:
    files: DatasetFiles
    upload: list[StoredFile]
    bucket: Bucket | None
    limits: Limits


def run(work: Ingest, progress: Progress) -> dict[str, Any]:
    root, archive = work.files.root, work.files.output / "archive"
    if work.bucket:
        _copy_from(work.bucket, work, progress)
    elif len(work.upload) == 1 and not work.files.store.bucket:
        unpack(work.upload[0].path, root, work.limits, progress)
    elif work.upload:
        uploads.joined(work.upload, archive)
    if archive.exists():
        unpack(archive, root, work.limits, progress)
        archive.unlink()
    dataset = Dataset.scan(root, progress)
    dataset.save_index(work.files.index)
    return {
        "samples": len(dataset),
        "digest": dataset.digest,
        "columns": dataset.columns,
        "labelled": dataset.labelled,
        "has_own_masks": dataset.has_own_masks,
        "feature_width": dataset.index.feature_width,
        "questions": len(dataset.questions or ()),
        "absent_questions": dataset.index.absent_questions,
    }


def _copy_from(bucket: Bucket, work: Ingest, progress: Progress) -> None:
    """All under the prefix; or, if it is the name of an object, that archive."""
    named = replace(bucket, prefix=bucket.prefix.rstrip("/"))
    first = next(named.entries(), None)
    is_archive = first is not None and not first.key
    size = count = 0
    for count, entry in enumerate([first] if first and is_archive else bucket.entries(), 1):
        size += entry.size
        if count > work.limits.entries or size > work.limits.unpacked_bytes:
            raise InvalidDataset("It is over L3_MAX_FILES or L3_MAX_UNPACKED_BYTES. Split it.")
        progress("Copying", count - 1, count)
        if is_archive:
            named.get("", work.files.output / "archive")
        elif entry.key and not entry.key.endswith("/"):
            bucket.get(entry.key, work.files.root.joinpath(*safe_parts(entry.key)))
    if not count:
        raise InvalidDataset("The bucket holds nothing of that name.")
