from dataclasses import replace

from sqlalchemy import update

from l3.core.cache import ContentCache
from l3.core.eviction import usage
from l3.service.db.tables import JobRow
from l3.service.storage import caches


def test_a_paused_job_keeps_its_entries_until_it_ends(backend):
    backend = replace(backend, settings=backend.settings.model_copy(update={"cache_bytes": 1}))
    cache, before, during = backend.settings.cache_of("default"), "0" * 64, "1" * 64
    ContentCache(cache / "masks" / "sam").update([(before, b"x")])
    with backend.database.write() as session:
        session.add(JobRow(project_id="default", kind="train", spec={}))
    ContentCache(cache / "masks" / "sam").update([(during, b"x")])
    caches.trim_all(backend)
    assert ContentCache(cache / "masks" / "sam").digests() == {during}
    with backend.database.write() as session:
        session.execute(update(JobRow).values(status="succeeded"))
    caches.trim_all(backend)
    assert usage(cache, None).total_bytes == 0
