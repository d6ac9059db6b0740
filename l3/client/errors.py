"""The errors that the client raises."""

from l3.client.views import JobView
from l3.errors import L3Error


class ServiceError(L3Error):
    """The service refused a request, or could not be reached (`status` is None)."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed if it is sent again."""
        return self.status in (None, 429, 502, 503, 504)


class JobFailed(L3Error):
    """A job failed or was cancelled. `job` has the results of any steps that finished."""

    def __init__(self, job: JobView) -> None:
        super().__init__(job.error or f"Job {job.id} was cancelled.")
        self.job = job
