"""What the scripts that store a release's files share with the tests that open them."""

import hashlib
import tarfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from harness import serving

import l3

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/checkpoints.json"))
TOLERANCE = 1e-3
"""Features are cached as float16, so another processor's rounding can show in the third digit."""


def pack(folder, archive):
    """Write a .tar.xz that names no user."""

    def unowned(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, ".", filter=unowned)


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extraction_filter = lambda entry, _: entry  # The archive is the project's own.
        tar.extractall(folder)
    return folder


def outputs(checkpoint, dataset, options):
    """Return what a user can get from the checkpoint for these images, as JSON values."""
    predictor = l3.Predictor(checkpoint, l3.Workspace(device="cpu"))
    found = {"predictions": predictor.predict_dataset(l3.Dataset.scan(dataset), **options)}
    if latents := found["predictions"][0].get("latents"):
        found["spread"] = predictor.latent_spread()
        # A pixel may round either way. A block's mean hides that, and keeps the record short.
        picture = np.asarray(predictor.decode(latents)) / 255
        found["decoded"] = picture.reshape(4, len(picture) // 4, 4, -1, 3).mean((1, 3)).tolist()
    return found


def differences(found, stored, place=""):
    """List where `found` departs from `stored` by more than rounding. It may have more keys."""
    if isinstance(stored, dict) and isinstance(found, dict) and stored.keys() <= found.keys():
        keys = stored.keys()
    elif isinstance(stored, list) and isinstance(found, list | tuple) and len(found) == len(stored):
        keys = range(len(stored))
    else:
        close = isinstance(stored, float) and found == pytest.approx(stored, TOLERANCE, TOLERANCE)
        return [] if close or found == stored else [f"{place} is {found!r}, and was {stored!r}"]
    return [line for key in keys for line in differences(found[key], stored[key], f"{place}/{key}")]


@contextmanager
def serving_to(key, env, *arguments):
    """Call the service with a key that only its database knows. L3_API_KEY would bypass that."""
    with (
        serving(env, *arguments) as server,
        l3.Client(server.url, key, use_proxies=False) as client,
    ):
        server.http.headers["Authorization"] = f"Bearer {key}"
        yield replace(server, client=client)


def answer(server, path):
    """Return the JSON that the service has at this address, or the digest of the file there."""
    response = server.http.get(path).raise_for_status()
    is_file = any(part in path for part in ("/files/", "/thumbnails/", "/download"))
    return hashlib.sha256(response.content).hexdigest() if is_file else response.json()


def rows_of(server, job):
    """Return the predictions that a `predict` job wrote."""
    return server.http.get(f"/v1/jobs/{job.id}/files/predictions.json").raise_for_status().json()
