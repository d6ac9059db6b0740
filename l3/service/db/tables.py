"""The database's tables. A change here needs a migration in `l3_migrations`."""

from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    String,
    Table,
    TypeDecorator,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from l3.client.views import UNFINISHED, Status
from l3.service.ids import new_id

INGEST = "ingest"
"""The kind of job that unpacks and checks a dataset. Callers see it as the dataset's status."""
HEARTBEAT_SECONDS = 5
"""The interval at which a worker records that it is alive."""


def utc_now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """Stores times as UTC and restores the zone on reading, because SQLite drops time zones."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: UtcDateTime,
        float: Double,
        Status: String,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
    }


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(primary_key=True)


class Owned(Base):
    """The base of every table whose rows belong to one project."""

    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id, sort_order=-1)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(default=utc_now, sort_order=-1)


def _paged(table: str, *columns: str) -> Index:
    """Return an index for listing a project's rows in order of id, filtered by these columns."""
    return Index("_".join(["ix", table, "by", "project", *columns]), "project_id", *columns, "id")


job_needs = Table(
    "job_needs",
    Base.metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("needs_id", ForeignKey("jobs.id"), primary_key=True),
)

job_datasets = Table(
    "job_datasets",
    Base.metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("dataset_id", ForeignKey("datasets.id"), primary_key=True, index=True),
)


class JobRow(Owned):
    """A job or, if it has a `parent_id`, one of a job's steps."""

    __tablename__ = "jobs"
    __table_args__ = (
        _paged("jobs", "parent_id"),
        _paged("jobs", "parent_id", "status"),
        _paged("jobs", "parent_id", "kind"),
        Index("ix_jobs_idempotency_key", "project_id", "idempotency_key", unique=True),
    )

    kind: Mapped[str]
    spec: Mapped[dict[str, Any]]
    role: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """What planning added to the spec, as a `specs.StepInfo` in JSON."""
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    status: Mapped[Status] = mapped_column(default="queued", index=True)
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    lease_until: Mapped[float | None]
    """When the running attempt's lease expires, in seconds since 1970 on the database's clock."""
    progress: Mapped[dict[str, Any] | None]
    result: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    served: Mapped[float] = mapped_column(server_default="0")
    """The seconds of worker time that the job and its steps have used."""
    deferrals: Mapped[int] = mapped_column(server_default="0")
    not_before: Mapped[float | None]
    """The earliest time of a deferred job's retry, on the database's clock. `error` says why."""
    worker_id: Mapped[str | None]
    upload_id: Mapped[str | None] = mapped_column(index=True)
    idempotency_key: Mapped[str | None]
    request_digest: Mapped[str | None]


class LogRow(Base):
    __tablename__ = "job_logs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    attempt: Mapped[int]
    message: Mapped[str]


class UploadRow(Owned):
    __tablename__ = "uploads"

    size: Mapped[int] = mapped_column(BigInteger)
    received: Mapped[int] = mapped_column(BigInteger, default=0)
    parts: Mapped[list[str]] = mapped_column(default=list)
    """The file names of the upload's parts in the store, in order."""
    touched_at: Mapped[datetime] = mapped_column(default=utc_now)


class KeyRow(Owned):
    __tablename__ = "api_keys"

    name: Mapped[str]
    digest: Mapped[str] = mapped_column(index=True, unique=True)
    """The key's SHA-256. A key has 256 random bits, so a slow hash would add nothing."""
    revoked_at: Mapped[datetime | None]


class WorkerRow(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    device: Mapped[str]
    description: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    seen: Mapped[float]
    """The time of the last heartbeat, on the database's clock."""


class DatasetRow(Owned):
    """A dataset, which shares its id with its ingest job.

    Deleting a dataset keeps its row, because metrics refer to it.
    """

    __tablename__ = "datasets"
    __table_args__ = (_paged("datasets"),)

    id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True, sort_order=-2)
    name: Mapped[str]
    folder: Mapped[str | None]
    """The server folder of a dataset that is read in place. The service never changes it."""
    deleted_at: Mapped[datetime | None]
    forgotten: Mapped[bool] = mapped_column(server_default=false(), index=True)
    """Whether deleting the dataset also removes its cached masks and features at once."""

    job: Mapped[JobRow] = relationship(lazy="selectin")

    @property
    def status(self) -> Literal["importing", "ready", "failed"]:
        if self.job.status in UNFINISHED:
            return "importing"
        return "ready" if self.job.status == "succeeded" else "failed"


class CheckpointRow(Owned):
    """A checkpoint. It has the id of the job that made it, so a plan can name it in advance."""

    __tablename__ = "checkpoints"
    __table_args__ = (_paged("checkpoints"),)

    id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True, sort_order=-2)
    method: Mapped[str]
    """The method's name, or its variant's in an experiment."""
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("checkpoints.id"), index=True)
    source_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"))
    target_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"))
    manifest: Mapped[dict[str, Any]]
    size: Mapped[int] = mapped_column(BigInteger)

    job: Mapped[JobRow] = relationship(lazy="selectin")


class AliasRow(Base):
    __tablename__ = "aliases"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    checkpoint_id: Mapped[str] = mapped_column(ForeignKey("checkpoints.id"))
    updated_at: Mapped[datetime] = mapped_column(default=utc_now)


class MetricRow(Owned):
    __tablename__ = "metrics"
    __table_args__ = (_paged("metrics"),)

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)
    checkpoint_id: Mapped[str] = mapped_column(ForeignKey("checkpoints.id"), index=True)
    source_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"))
    target_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"))
    task: Mapped[str]
    method: Mapped[str]
    domain: Mapped[str]
    name: Mapped[str]
    value: Mapped[float | None]
    interval_low: Mapped[float | None]
    interval_high: Mapped[float | None]
    seed: Mapped[int] = mapped_column(BigInteger)
    samples: Mapped[int]
    condition: Mapped[dict[str, Any] | None]
