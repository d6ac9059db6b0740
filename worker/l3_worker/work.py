"""Describes a job to the child process that runs it, which has no database connection."""

from dataclasses import dataclass
from pathlib import Path

from l3.data.dataset import Dataset
from l3.report.summary import Run
from l3.service.access.allowlist import Allowlist
from l3.service.jobs.specs import JobSpec, StepInfo
from l3.service.storage.store import DatasetFiles, Store, StoredFile
from l3_worker.devices import Device


@dataclass(frozen=True)
class Work:
    """A job's spec, with the files behind the ids that it names."""

    spec: JobSpec
    info: StepInfo
    datasets: dict[str, DatasetFiles]
    checkpoints: dict[str, StoredFile]
    upload: list[StoredFile]
    allowlist: Allowlist
    store: Store
    project: str
    device: Device
    save_seconds: float
    cache: Path
    state: Path
    out: Path
    is_step: bool
    """Whether this is a step of a larger job. A step leaves pictures and reports to that job."""
    runs: list[Run]
    """For an experiment, the scores of its steps."""

    @property
    def datasets_read(self) -> list[DatasetFiles]:
        """The datasets that this job reads. A step reads only those that its own spec names."""
        named = self.spec.model_dump().values()
        return [files for id, files in self.datasets.items() if id in named or not self.is_step]

    def dataset(self, id: str | None) -> Dataset | None:
        return None if id is None else self.datasets[id].open()
