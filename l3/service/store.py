"""Where files live. Every attempt has a folder of its own, so a stale one overwrites nothing."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from l3.data.dataset import Dataset
from l3.service.tables import CheckpointRow, DatasetRow, JobRow

CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass(frozen=True)
class DatasetFiles:
    root: Path
    index: Path

    def open(self) -> Dataset:
        return Dataset.open(self.root, self.index)


class Store:
    def __init__(self, root: Path) -> None:
        self._root = root

    def upload(self, job: JobRow) -> Path:
        return self._folder(job) / "upload"

    def output(self, job: JobRow) -> Path:
        """The folder of the row's attempt: for a job that succeeded, the attempt that counted."""
        return self._folder(job) / str(job.attempt)

    def dataset(self, row: DatasetRow, attempt: JobRow | None = None) -> DatasetFiles:
        output = self.output(attempt or row.job)
        return DatasetFiles(Path(row.folder) if row.folder else output / "files", output / "index")

    def checkpoint(self, row: CheckpointRow) -> Path:
        return self.output(row.job) / CHECKPOINT_FILE

    def discard_attempt(self, job: JobRow) -> None:
        shutil.rmtree(self.output(job), ignore_errors=True)

    def discard(self, job: JobRow) -> None:
        shutil.rmtree(self._folder(job), ignore_errors=True)

    def _folder(self, job: JobRow) -> Path:
        return self._root / "projects" / job.project_id / job.id
