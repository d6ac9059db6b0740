"""This route gives those findings of `l3 doctor` that the API can make without torch."""

from fastapi import APIRouter

import l3
from l3.core.diagnosis import CheckResult, Diagnosis, found
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.health import PARTS, check_part
from l3_api.dependencies import BackendDep

router = APIRouter(prefix="/v1/doctor", tags=["workers"])


@router.get("")
def doctor(backend: BackendDep) -> Diagnosis:
    """Check the database, store, broker and workers. The status is 200 even if one is broken."""
    findings = {part: check_part(part, backend.settings) for part in PARTS}
    if findings["database"].status == "ok":
        findings["workers"] = _workers(backend)
    return Diagnosis(version=l3.__version__, findings=list(findings.values()))


def _workers(backend: Backend) -> CheckResult:
    with backend.database.read() as session:
        rows = session.scalars(lookup.live_workers(backend.database))
        devices = sorted(f"{row.device} ({row.description})" for row in rows)
    if not devices:
        return found("workers", "warning", "No worker is live, so jobs wait.", "Run `l3 worker`.")
    return found("workers", "ok", f"Jobs run on {', '.join(devices)}.")
