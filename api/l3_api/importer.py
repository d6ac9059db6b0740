"""The API imports datasets itself, so that an upload never waits behind training."""

from sqlalchemy.orm import Session

from l3.data.formats.archive import Limits
from l3.data.options import ReadOptions
from l3.service.access.allowlist import Allowlist
from l3.service.db.tables import DatasetRow, JobRow
from l3.service.runner.supervisor import Supervisor
from l3.service.storage import uploads
from l3.service.storage.bucket import Bucket
from l3_api.ingest import Ingest


class Importer(Supervisor):
    """The supervisor of ingest jobs, which unpack and check new datasets."""

    FUNCTION = "l3_api.ingest:run"
    INGEST = True

    def work(self, session: Session, job: JobRow) -> Ingest:
        store, settings, url = self.backend.store, self.backend.settings, job.spec.get("url")
        return Ingest(
            files=store.dataset(session.get_one(DatasetRow, job.id), job),
            upload=uploads.parts_for(session, store, job),
            bucket=Bucket.at(url, settings) if url else None,
            limits=Limits(settings.max_files, settings.max_unpacked_bytes),
            allowlist=Allowlist.of(settings, job.project_id),
            options=ReadOptions(**job.spec.get("options", {})),
        )

    def after_attempt(self, job: JobRow) -> None:
        if job.upload_id:
            uploads.discard(self.backend, job.project_id, job.upload_id)
