"""Download files from the Hugging Face hub, and explain failures. This does not import torch."""

import re
import ssl
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from l3.errors import HubUnreachable, WeightsUnavailable

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
PREPROCESSOR = "preprocessor_config.json"
PROCESSORS = (PREPROCESSOR, "processor_config.json")
"""transformers keeps an image processor's settings in either of these files."""

# These are matched by name, since releases of huggingface_hub use different HTTP clients.
_CONNECTION_ERRORS = {"NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError"}


class NoSuchFile(WeightsUnavailable):
    """The model exists on the hub, but does not have the requested file."""


def fetch(repository: str, file: str, revision: str | None = None) -> Path:
    """Download a file, and return its path in the hub's cache, in a folder named by its commit."""
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        # A commit's files never change, and the hub's own look-up imports a whole HTTP client.
        folder = f"models--{repository.replace('/', '--')}"
        if (cached := Path(constants.HF_HUB_CACHE, folder, "snapshots", revision, file)).is_file():
            return cached
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # The hub's errors share no base with those of its HTTP client.
        raise _explain(error, repository, file, revision) from error


def fetch_any(repository: str, files: tuple[str, ...], revision: str | None) -> Path:
    """Download the first of these files that the model has."""
    failures = []
    for file in files:
        try:
            return fetch(repository, file, revision)
        except HubUnreachable:
            raise
        except WeightsUnavailable as failure:
            failures.append(failure)
    raise failures[0]


def check_reachable(repository: str) -> None:
    """Raise what `fetch` would if the hub cannot serve this model. Nothing is downloaded."""
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, CONFIG))
    except Exception as error:
        raise _explain(error, repository, CONFIG, None) from error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then each exception in the chain that caused it."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _explain(error: Exception, name: str, file: str, revision: str | None) -> WeightsUnavailable:
    from huggingface_hub import errors  # This imports an HTTP client too.

    no_model = WeightsUnavailable(
        f"The Hugging Face hub has no model {name!r}. Check the name, or set HF_TOKEN if the model "
        "is private."
    )
    no_file = NoSuchFile(f"{name} has no {file} on the hub.")
    for cause in causes(error):
        match cause:
            case errors.GatedRepoError():
                return WeightsUnavailable(
                    f"{name} is gated. Accept its terms on its page of the Hugging Face hub, and "
                    "set HF_TOKEN to a token of that account."
                )
            case errors.RepositoryNotFoundError() | errors.HFValidationError():
                return no_model
            case errors.RevisionNotFoundError():
                return WeightsUnavailable(f"{name} has no revision {revision} on the hub.")
            case errors.RemoteEntryNotFoundError():
                return no_file
            case errors.HfHubHTTPError():
                status = cause.response.status_code
                if status == 404:  # A mirror may not say what it lacks.
                    return no_model if file == CONFIG else no_file
                if status >= 500 or status in (408, 429):
                    return HubUnreachable(
                        f"The hub answered with status {status} for {name}. Try again later."
                    )
                return WeightsUnavailable(
                    f"The hub refused {file} of {name} with status {status}. Check the name, "
                    "HF_TOKEN and any proxy."
                )
            case ssl.SSLCertVerificationError():
                return WeightsUnavailable(
                    f"The hub's certificate is not trusted ({first_line(cause)}). Behind a proxy, "
                    "name its certificate in SSL_CERT_FILE."
                )
    if constants.HF_HUB_OFFLINE:
        return WeightsUnavailable(
            f"HF_HUB_OFFLINE is set, and {file} of {name} is not in the hub's cache. Unset it, or "
            "use a bundle."
        )
    for cause in causes(error):
        kinds = {kind.__name__ for kind in type(cause).__mro__}
        if kinds & _CONNECTION_ERRORS or isinstance(cause, ConnectionError | TimeoutError):
            return HubUnreachable(
                f"The hub could not be reached for {name} ({first_line(cause)}). Check the "
                "connection, or try again later."
            )
    return WeightsUnavailable(f"{file} of {name} could not be fetched: {first_line(error)}.")
