"""Objects under one prefix of an S3-compatible store."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from l3.folders import filling
from l3.service.errors import Misconfigured, Unavailable
from l3.service.settings import ServiceSettings

_DELETED_AT_ONCE = 1000


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified: float


@dataclass(frozen=True)
class Bucket:
    """Keys are relative to the prefix. It can be sent to another process."""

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
        """Whole or not at all."""
        with self.client() as client, filling(file.parent) as scratch:
            client.download_file(self.name, self.prefix + key, str(scratch / file.name))

    def entries(self, start: str = "") -> Iterator[Entry]:
        """In order of key."""
        with self.client() as client:
            listing = client.get_paginator("list_objects_v2")
            for page in listing.paginate(Bucket=self.name, Prefix=self.prefix + start):
                for found in page.get("Contents", []):
                    key = found["Key"].removeprefix(self.prefix)
                    yield Entry(key, found["Size"], found["LastModified"].timestamp())

    def delete(self, keys: list[str]) -> None:
        with self.client() as client:
            for start in range(0, len(keys), _DELETED_AT_ONCE):
                some = [{"Key": self.prefix + key} for key in keys[start:][:_DELETED_AT_ONCE]]
                answer = client.delete_objects(Bucket=self.name, Delete={"Objects": some})
                for failure in answer.get("Errors", []):
                    raise Unavailable(f"The store cannot delete: {failure.get('Code')}.")

    def check(self) -> None:
        with self.client() as client:
            client.list_objects_v2(Bucket=self.name, Prefix=self.prefix, MaxKeys=1)

    @contextmanager
    def client(self) -> Iterator[Any]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield _connect(self.endpoint, self.region, self.credentials)
        except (Boto3Error, BotoCoreError, ClientError) as error:
            code = getattr(error, "response", None) and error.response["Error"].get("Code")
            if code in ("404", "NoSuchKey"):
                raise FileNotFoundError("A file is missing from the store's bucket.") from error
            # Its own message names the endpoint, and callers see this one.
            raise Unavailable(
                f"The store cannot be used: {code or type(error).__name__}."
            ) from error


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
    return session.client("s3", endpoint_url=endpoint, config=config)
