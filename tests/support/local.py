"""A backend in the test's own process, with imports and jobs run by hand."""

from harness import write_shapes

from l3.core.progress import silent
from l3.service.datasets import records
from l3.service.db.tables import DatasetRow
from l3.service.jobs.queue import Queue
from l3.service.settings import ServiceSettings
from l3_api import ingest
from l3_api.importer import Importer


def settings_from(env, **more):
    return ServiceSettings(**{k.removeprefix("L3_").lower(): v for k, v in env.items()}, **more)


def run_import(backend, progress=silent):
    """As the importer does it, less the process of its own, which takes a second to start."""
    queue = Queue(backend, ingest=True)
    job, importer = queue.claim(), Importer(backend)
    with backend.database.read() as session:
        work = importer.work(session, job)
    work.files.output.mkdir(parents=True)
    result = ingest.run(work, progress)
    backend.store.publish(work.files.output)
    queue.succeed(job, result)
    importer.after_attempt(job)
    return job.id


def add_folder(backend, folder, progress=silent):
    records.add(backend, "default", "photos", {}, folder=str(folder))
    return run_import(backend, progress)


def own_folder(tmp_path, name="photos", seed=0):
    return write_shapes(tmp_path / "data" / "default" / name, 4, seed=seed)


def dataset_row(backend, id):
    with backend.database.read() as session:
        return session.get_one(DatasetRow, id)
