"""Reads and writes objects under one prefix of an S3-compatible store."""

import base64
import functools
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from l3.core.atomic import staging_folder
from l3.service.errors import Misconfigured, StoreRefused, Unavailable
from l3.service.settings import ServiceSettings

_DELETE_BATCH = 1000
_TRANSIENT_CODES = re.compile(
    "Timeout|Quota|Full|SlowDown|Throttl|Aborted|Incomplete|BadDigest|Upload$"
)
"""The error codes that are worth a retry, although stores send them with a status below 500."""


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified: float


@dataclass(frozen=True)
class Bucket:
    """A prefix in a bucket, to which all keys are relative. It can be sent to another process."""

    name: str
    prefix: str
    endpoint: str | None
    region: str
    credentials: tuple[str, str] = field(repr=False)

    @classmethod
    def at(cls, url: str, settings: ServiceSettings) -> Self:
        # With no keys given, boto would go looking for some, as far as the instance's metadata.
        if not (settings.s3_access_key and settings.s3_secret_key):
            raise Misconfigured("An S3 store needs L3_S3_ACCESS_KEY and L3_S3_SECRET_KEY.")
        name, _, prefix = url.removeprefix("s3://").strip("/").partition("/")
        credentials = settings.s3_access_key, settings.s3_secret_key
        return cls(
            name, prefix and f"{prefix}/", settings.s3_endpoint, settings.s3_region, credentials
        )

    def put(self, key: str, file: Path) -> None:
        with self.client() as client:
            client.upload_file(str(file), self.name, self.prefix + key)

    def get(self, key: str, file: Path) -> None:
        """Download an object. The file appears only once it is complete."""
        with self.client() as client, staging_folder(file.parent) as scratch:
            client.download_file(self.name, self.prefix + key, str(scratch / file.name))

    def entries(self, start: str = "") -> Iterator[Entry]:
        """Yield the objects whose keys begin with `start`, in order of key."""
        with self.client() as client:
            listing = client.get_paginator("list_objects_v2")
            for page in listing.paginate(Bucket=self.name, Prefix=self.prefix + start):
                for found in page.get("Contents", []):
                    key = found["Key"].removeprefix(self.prefix)
                    yield Entry(key, found["Size"], found["LastModified"].timestamp())

    def delete(self, keys: list[str]) -> None:
        with self.client() as client:
            for start in range(0, len(keys), _DELETE_BATCH):
                batch = [{"Key": self.prefix + key} for key in keys[start:][:_DELETE_BATCH]]
                answer = client.delete_objects(Bucket=self.name, Delete={"Objects": batch})
                for failure in answer.get("Errors", []):
                    raise Unavailable(f"The store cannot delete: {failure.get('Code')}.")

    def check(self) -> None:
        with self.client() as client:
            client.list_objects_v2(Bucket=self.name, Prefix=self.prefix, MaxKeys=1)

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Yield a boto client, and turn its errors into the service's own."""
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield _connect(self.endpoint, self.region, self.credentials)
        except (Boto3Error, BotoCoreError, ClientError) as error:
            # An upload wraps the store's answer in an error that has no code.
            is_wrapped = isinstance(error.__context__, ClientError)
            raise _translated(error.__context__ if is_wrapped else error) from error


def _translated(error: Any) -> Exception:
    """Return the service's error for boto's, whose message would show callers the endpoint."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StoreRefused(
            "The store's certificate is not trusted. Check L3_S3_ENDPOINT, or name its authority's "
            "certificate in AWS_CA_BUNDLE."
        )
    answer = getattr(error, "response", None) or {}
    code = answer.get("Error", {}).get("Code") or type(error).__name__
    if code in ("404", "NoSuchKey"):
        return FileNotFoundError("A file is missing from the store's bucket.")
    status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 503)
    if (status >= 500 and status != 501) or status in (408, 429) or _TRANSIENT_CODES.search(code):
        return Unavailable(f"The store cannot be used: {code}.")
    return StoreRefused(
        f"The store refused {error.operation_name}: {code}. Check the bucket's name and policy, "
        "and the server's L3_S3_… variables."
    )


def _sign_with_md5(request: Any, **event: object) -> None:
    """Replace boto's CRC32 checksum of a delete request with MD5, which every store accepts."""
    del request.headers["x-amz-checksum-crc32"], request.headers["x-amz-sdk-checksum-algorithm"]
    del request.headers["Content-MD5"]  # A request that is sent again is signed again.
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


@functools.cache
def _connect(endpoint: str | None, region: str, credentials: tuple[str, str]) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=5,
        read_timeout=60,
        retries={"mode": "standard", "max_attempts": 3},
        defaults_mode="legacy",  # `auto` would ask the instance's metadata for a region.
        request_checksum_calculation="when_required",
    )
    session = boto3.Session(*credentials, region_name=region)
    client = session.client("s3", endpoint_url=endpoint, config=config)
    client.meta.events.register("before-sign.s3.DeleteObjects", _sign_with_md5)
    return client
