"""Unpacking an upload: plain files only, inside one folder, within limits."""

import errno
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from l3.data.images import is_junk
from l3.errors import InvalidDataset

MAX_ENTRIES = 5_000_000
MAX_UNPACKED_BYTES = 256 * 2**30
MAX_DEPTH = 32
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 * 2**20
"""Up to this size, an archive may expand by any factor."""

_DAMAGED = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    UnicodeError,
)


@dataclass(frozen=True)
class _Entry:
    name: str
    size: int
    is_folder: bool
    is_file: bool
    open: Callable[[], Any]


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip or tar into a new or empty folder. A failure leaves the folder as it was."""
    existed = folder.exists()
    if existed and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _unpack(archive, folder)
    except BaseException:
        shutil.rmtree(folder)
        if existed:
            folder.mkdir()
        raise


def _unpack(archive: Path, folder: Path) -> None:
    packed = archive.stat().st_size
    allowed = min(MAX_UNPACKED_BYTES, max(FREE_EXPANSION_BYTES, packed * MAX_EXPANSION))
    unpacked = files = 0
    try:
        for count, entry in enumerate(_entries(archive) if packed else (), 1):
            unpacked += entry.size
            if count > MAX_ENTRIES:
                raise InvalidDataset(f"The archive has over {MAX_ENTRIES:,} entries. Split it.")
            if unpacked > allowed:
                raise InvalidDataset(
                    f"The archive unpacks to more than {allowed >> 20:,} MiB. The limit is "
                    f"{MAX_EXPANSION} times its own size, and {MAX_UNPACKED_BYTES >> 30} GiB. "
                    "Split it, or pack it without compression."
                )
            parts = _safe_parts(entry.name)
            if entry.is_folder or not parts or any(map(is_junk, parts)):
                continue
            if not entry.is_file:
                raise InvalidDataset(
                    f"The archive's {entry.name!r} is a link or a special file. Pack the files "
                    "themselves, as `tar --dereference --hard-dereference` does."
                )
            with entry.open() as source:
                _write(source, folder.joinpath(*parts), entry.name)
            files += 1
    except (*_DAMAGED, OSError) as error:
        # gzip and bz2 report bad data as an OSError with no number; a full disk has one.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise InvalidDataset(f"The archive is damaged or cut short: {error}.") from None
    if not files:
        raise InvalidDataset("The archive is empty. Pack a folder of images as a zip or a tar.")


def _entries(archive: Path) -> Iterator[_Entry]:
    # Tar is tried first: one that ends with a zip file also passes for a zip.
    if tarfile.is_tarfile(archive):
        return _tar_entries(archive)
    if zipfile.is_zipfile(archive):
        return _zip_entries(archive)
    raise InvalidDataset("The file is not a zip or tar archive, or it is cut short.")


def _zip_entries(archive: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as file:
        for info in file.infolist():
            if info.flag_bits & 1:
                raise InvalidDataset("The archive is encrypted. Pack it without a password.")
            is_folder = info.filename.endswith(("/", "\\"))
            is_file = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
            yield _Entry(
                info.filename, info.file_size, is_folder, is_file, partial(file.open, info)
            )


def _tar_entries(archive: Path) -> Iterator[_Entry]:
    with tarfile.open(archive) as file:
        for info in file:
            opener = partial(file.extractfile, info)
            yield _Entry(info.name, info.size, info.isdir(), info.isreg(), opener)
        # tarfile stops silently at a cut or broken header, so look for the end marker.
        file.fileobj.seek(file.offset)
        if file.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end marker")


def _safe_parts(name: str) -> tuple[str, ...]:
    path = PureWindowsPath(name)  # splits at both kinds of slash, and knows drives
    if path.anchor or ".." in path.parts or "\0" in name:
        raise InvalidDataset(
            f"The archive's {name!r} points outside it. Pack the folder with relative names."
        )
    if len(path.parts) > MAX_DEPTH:
        raise InvalidDataset(f"The archive's {name[:200]!r} is over {MAX_DEPTH} folders deep.")
    return path.parts


def _write(source: IO[bytes], path: Path, name: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target:
            shutil.copyfileobj(source, target)
    except (FileExistsError, NotADirectoryError):
        raise InvalidDataset(f"The archive uses the name {name!r} twice. Pack it again.") from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise InvalidDataset(f"The archive's name {name[:200]!r} is too long.") from None
        raise
