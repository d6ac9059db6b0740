"""From a job's row to its work, and from its result back to rows."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from l3.manifest import read_manifest
from l3.service.specs import JOB_SPEC, AdaptSpec, EvaluateSpec, ExperimentSpec, Role, TrainSpec
from l3.service.store import CHECKPOINT_FILE
from l3.service.supervisor import Supervisor
from l3.service.tables import CheckpointRow, DatasetRow, JobRow, MetricRow, Owned, job_datasets
from l3_worker.scores import runs_of
from l3_worker.work import Work


class EngineJobs(Supervisor):
    FUNCTION = "l3_worker.runs:run"

    def work(self, session: Session, job: JobRow) -> Work:
        store, role = self.backend.store, Role.model_validate(job.role)
        datasets = session.scalars(
            select(DatasetRow)
            .join(job_datasets, job_datasets.c.dataset_id == DatasetRow.id)
            .where(job_datasets.c.job_id == (job.parent_id or job.id))
        ).all()
        spec = JOB_SPEC.validate_python(job.spec)
        checkpoints = [id for pair in role.pictured.values() for id in pair]
        if "checkpoint" in job.spec:
            checkpoints.append(job.spec["checkpoint"])
        return Work(
            spec=spec,
            role=role,
            datasets={row.id: store.dataset(row) for row in datasets},
            checkpoints={
                id: store.checkpoint(session.get_one(CheckpointRow, id)) for id in checkpoints
            },
            cache=self.backend.settings.cache_of(job.project_id),
            out=store.output(job),
            is_step=job.parent_id is not None,
            runs=runs_of(session, job, spec, datasets) if isinstance(spec, ExperimentSpec) else [],
        )

    def rows(self, session: Session, job: JobRow, result: dict[str, Any]) -> list[Owned]:
        role = Role.model_validate(job.role)
        match spec := JOB_SPEC.validate_python(job.spec):
            case TrainSpec():
                lineage = {"source_id": spec.dataset, "target_id": spec.target}
                return [self._checkpoint(job, role.name or str(spec.method), **lineage)]
            case AdaptSpec():
                parent = session.get_one(CheckpointRow, spec.checkpoint)
                lineage = {"parent_id": parent.id, "source_id": parent.source_id}
                same = spec.method in (None, parent.manifest["method"])
                method = parent.method if same else str(spec.method)
                return [self._checkpoint(job, method, target_id=spec.dataset, **lineage)]
            case EvaluateSpec():
                checkpoint = session.get_one(CheckpointRow, spec.checkpoint)
                return [
                    MetricRow(
                        project_id=job.project_id,
                        job_id=job.id,
                        checkpoint_id=checkpoint.id,
                        source_id=checkpoint.source_id,
                        target_id=spec.dataset if role.domain == "target" else checkpoint.target_id,
                        task=checkpoint.manifest["task"],
                        method=checkpoint.method,
                        seed=checkpoint.manifest["seed"],
                        domain=role.domain,
                        condition={"split": score["split"]} if score["split"] else role.condition,
                        name=score["name"],
                        value=score["value"],
                        samples=score["samples"],
                    )
                    for score in result["scores"]
                ]
        return []

    def _checkpoint(self, job: JobRow, method: str, **lineage: str | None) -> CheckpointRow:
        path = self.backend.store.output(job) / CHECKPOINT_FILE
        return CheckpointRow(
            id=job.id,
            project_id=job.project_id,
            method=method,
            manifest=read_manifest(path).model_dump(mode="json"),
            size=path.stat().st_size,
            **lineage,
        )
