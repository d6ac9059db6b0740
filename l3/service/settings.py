"""The service's configuration, from `L3_…` environment variables."""

from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from l3.service.errors import Misconfigured

DEFAULT_PROJECT = "default"
MEMORY_BROKER = "memory://"


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="L3_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    home: Path = Path("~/.l3")
    url: str | None = None
    api_key: str | None = Field(None, repr=False)
    database_url: str | None = Field(None, repr=False)
    broker_url: str = Field(MEMORY_BROKER, repr=False)
    store_url: str | None = None
    cache_dir: Path | None = None
    allowed_folder: Path | None = None
    """Callers may name weights and datasets on the server under this folder, and nowhere else."""

    max_upload_bytes: int = Field(20 * 2**30, ge=1)
    max_predict_bytes: int = Field(64 * 2**20, ge=1)
    lease_seconds: float = Field(30, ge=1)
    stall_seconds: float = Field(1800, gt=0)
    max_crashes: int = Field(3, ge=1)
    inference_queue: int = Field(16, ge=1, le=32)
    inference_checkpoints: int = Field(4, ge=1)
    inference_seconds: float = Field(600, gt=0)

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            # The value is left out, since URLs and keys hold secrets.
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            raise Misconfigured(f"Bad L3_{str(first['loc'][0]).upper()}: {reason}.") from None

    @field_validator("home", "cache_dir", "allowed_folder")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        if key is not None and not (key and all("!" <= letter <= "~" for letter in key)):
            raise ValueError("use ASCII letters, digits and punctuation, with no spaces")
        return key

    @field_validator("broker_url")
    @classmethod
    def _known_broker(cls, url: str) -> str:
        if url != MEMORY_BROKER and not url.startswith(("redis://", "rediss://")):
            raise ValueError("give redis://HOST:PORT/DB, or leave it unset")
        return url

    @field_validator("store_url")
    @classmethod
    def _local_store(cls, url: str | None) -> str | None:
        if url and "://" in url and not url.startswith("file:///"):
            raise ValueError(
                f"{urlsplit(url).scheme}:// stores are not supported in this release. Give a "
                "folder that the API and every worker can reach, as a path or file:///PATH"
            )
        return url

    @property
    def store_folder(self) -> Path:
        if self.store_url is None:
            return self.home / "store"
        if self.store_url.startswith("file://"):
            return Path(url2pathname(self.store_url.removeprefix("file://")))
        return Path(self.store_url).expanduser().resolve()

    @property
    def cache_folder(self) -> Path:
        return self.cache_dir or self.store_folder / "cache"

    def cache_of(self, project: str) -> Path:
        """Where a project's masks and features are kept. No other project reads them."""
        return self.cache_folder / project
