"""Upload a file or a folder in parts, and resume after a broken connection."""

import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from l3.client.errors import ServiceError
from l3.client.transport import CHUNK_BYTES, Transport
from l3.core.progress import Progress
from l3.data.formats.files import list_files
from l3.errors import InvalidDataset

PART_BYTES = 64 * 2**20


def send(transport: Transport, path: Path, stage: str, progress: Progress) -> str:
    """Upload a file, or a folder as a tar archive, and return the upload's id."""
    with _as_file(path, progress) as file:
        if not (size := os.fstat(file.fileno()).st_size):
            raise InvalidDataset(f"{path} is empty.")
        id = transport.json("POST", "/v1/uploads", json={"size": size})["id"]

        def chunks(start: int, end: int) -> Iterator[bytes]:
            file.seek(start)
            while chunk := file.read(min(CHUNK_BYTES, end - file.tell())):
                progress(stage, file.tell(), size)
                yield chunk

        def next_part() -> int:
            start = transport.json_once("GET", f"/v1/uploads/{id}")["received"]
            end = min(start + PART_BYTES, size)
            part = {"content": chunks(start, end), "headers": {"Content-Length": str(end - start)}}
            try:
                transport.json_once("PATCH", f"/v1/uploads/{id}", params={"offset": start}, **part)
            except ServiceError as error:
                # A 409 means that more bytes of an interrupted attempt arrived after the offset was
                # read. Clearing the status makes the error transient, so the offset is read again.
                error.status = None if error.status == 409 else error.status
                raise
            return end

        while transport.with_retries(next_part) < size:
            pass
    return id


@contextmanager
def _as_file(path: Path, progress: Progress) -> Iterator[IO[bytes]]:
    if not path.is_dir():
        with path.open("rb") as file:
            yield file
        return
    names = list_files(path)
    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            for done, name in enumerate(names, 1):
                archive.add(path / name, name)
                progress("Packing", done, len(names))
        packed.flush()
        yield packed
