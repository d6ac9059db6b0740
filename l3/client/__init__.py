"""A client for the REST API. It needs only httpx and pydantic."""

from l3.client.calls import Client
from l3.client.errors import JobFailed, ServiceError

__all__ = ["Client", "JobFailed", "ServiceError"]
