"""Add keys, uploads, aliases, logs and workers, the queue's fairness, and scores' intervals."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # Give up on a lock quickly, since every request would queue behind this wait.
        op.execute("SET LOCAL lock_timeout = '5s'")
    op.create_table(
        "workers",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("device", sa.String(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("seen", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_api_keys_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
    )
    op.create_index("ix_api_keys_digest", "api_keys", ["digest"], unique=True)

    op.create_table(
        "uploads",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("received", sa.BigInteger(), nullable=False),
        sa.Column("parts", sa.JSON(), nullable=False),
        sa.Column("touched_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_uploads_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_uploads"),
    )
    op.create_table(
        "job_logs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("job_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_job_logs_job_id"),
        sa.PrimaryKeyConstraint("id", name="pk_job_logs"),
    )
    op.create_index("ix_job_logs_job_id", "job_logs", ["job_id"])

    op.create_table(
        "aliases",
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("checkpoint_id", sa.String(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["checkpoint_id"], ["checkpoints.id"], name="fk_aliases_checkpoint_id"
        ),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_aliases_project_id"),
        sa.PrimaryKeyConstraint("project_id", "name", name="pk_aliases"),
    )
    op.drop_index("ix_checkpoints_project_id")
    op.create_index("ix_checkpoints_by_project", "checkpoints", ["project_id", "id"])
    op.create_index("ix_checkpoints_parent_id", "checkpoints", ["parent_id"])

    op.add_column(
        "datasets", sa.Column("forgotten", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.drop_index("ix_datasets_project_id")
    op.create_index("ix_datasets_by_project", "datasets", ["project_id", "id"])
    op.create_index("ix_datasets_forgotten", "datasets", ["forgotten"])

    op.add_column("jobs", sa.Column("served", sa.Double(), server_default="0", nullable=False))
    op.add_column("jobs", sa.Column("deferrals", sa.Integer(), server_default="0", nullable=False))
    op.add_column("jobs", sa.Column("not_before", sa.Double(), nullable=True))
    op.add_column("jobs", sa.Column("worker_id", sa.String(), nullable=True))
    op.add_column("jobs", sa.Column("upload_id", sa.String(), nullable=True))
    op.add_column("jobs", sa.Column("idempotency_key", sa.String(), nullable=True))
    op.add_column("jobs", sa.Column("request_digest", sa.String(), nullable=True))
    op.drop_index("ix_jobs_project_id")
    op.create_index("ix_jobs_by_project_parent_id", "jobs", ["project_id", "parent_id", "id"])
    op.create_index(
        "ix_jobs_by_project_parent_id_kind", "jobs", ["project_id", "parent_id", "kind", "id"]
    )
    op.create_index(
        "ix_jobs_by_project_parent_id_status", "jobs", ["project_id", "parent_id", "status", "id"]
    )
    op.create_index(
        "ix_jobs_idempotency_key", "jobs", ["project_id", "idempotency_key"], unique=True
    )
    op.create_index("ix_jobs_upload_id", "jobs", ["upload_id"])

    op.add_column("metrics", sa.Column("interval_low", sa.Double(), nullable=True))
    op.add_column("metrics", sa.Column("interval_high", sa.Double(), nullable=True))
    op.drop_index("ix_metrics_project_id")
    op.create_index("ix_metrics_by_project", "metrics", ["project_id", "id"])
