"""The API takes datasets in by itself, so that an upload never waits behind training."""

from sqlalchemy.orm import Session

from l3.service.supervisor import Supervisor
from l3.service.tables import DatasetRow, JobRow
from l3_api.ingest import Ingest


class Importer(Supervisor):
    FUNCTION = "l3_api.ingest:run"
    INGEST = True

    def work(self, session: Session, job: JobRow) -> Ingest:
        store = self.backend.store
        row = session.get_one(DatasetRow, job.id)
        files = store.dataset(row, job)
        return Ingest(None if row.folder else store.upload(job), files.root, files.index)
