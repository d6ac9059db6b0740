"""Unpacks archives safely: only regular files, inside one folder, and within size limits."""

import errno
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any, cast

from l3.core.progress import Progress, silent
from l3.data.formats.files import is_junk
from l3.errors import InvalidDataset

MAX_ENTRIES = 5_000_000
MAX_UNPACKED_BYTES = 256 * 2**30
MAX_DEPTH = 32
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 * 2**20
"""Up to this size, an archive may expand by any factor."""

_MAX_HEADER_BYTES = 2**20
_DAMAGED = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RecursionError,
    NotImplementedError,
)


@dataclass(frozen=True)
class _Entry:
    name: str
    size: int
    is_folder: bool
    is_file: bool
    open: Callable[[], Any]


@dataclass(frozen=True)
class Limits:
    """The most entries and unpacked bytes that an archive may have."""

    entries: int = MAX_ENTRIES
    unpacked_bytes: int = MAX_UNPACKED_BYTES


def unpack(
    archive: Path, folder: Path, limits: Limits | None = None, progress: Progress = silent
) -> None:
    """Unpack a zip or tar into a new or empty folder. A failure leaves the folder as it was."""
    existed = folder.exists()
    if existed and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _unpack(archive, folder, limits or Limits(), progress)
    except BaseException:
        shutil.rmtree(folder)
        if existed:
            folder.mkdir()
        raise


def extract_tree(archive: Path, folder: Path) -> None:
    """Unpack a tar that l3 wrote, with its hidden files, empty folders and times, and no limits.

    `extractall` has a safe filter only from Python 3.11.4, and Debian 12 has 3.11.2.
    """
    files: set[str] = set()
    with tarfile.open(archive) as tar:
        for info in tar:
            name = PurePosixPath(info.name)
            if name.anchor or ".." in name.parts:
                raise InvalidDataset(f"The archive's {info.name!r} points outside it.")
            path = folder / name
            if info.isdir():
                path.mkdir(parents=True, exist_ok=True)
            # A hard link to an earlier file is read from the archive, and becomes a copy.
            elif info.isreg() or (info.islnk() and info.linkname in files):
                _write(cast(IO[bytes], tar.extractfile(info)), path, info.name)
                os.utime(path, (info.mtime, info.mtime))
                files.add(info.name)
            else:
                raise InvalidDataset(f"The archive's {info.name!r} is a link or a special file.")


def _unpack(archive: Path, folder: Path, limits: Limits, progress: Progress) -> None:
    files = 0
    try:
        for parts, entry in _files(archive, limits):
            with entry.open() as source:
                _write(source, folder.joinpath(*parts), entry.name)
            files += 1
            progress("Unpacking", files, files + 1)
    except UnicodeError:
        raise InvalidDataset(
            "The archive has a file name that is not UTF-8. Pack it with UTF-8 names, or use "
            "only ASCII in them."
        ) from None
    except _DAMAGED as error:
        # gzip and bz2 report bad data as an OSError with no number; a full disk has one.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise InvalidDataset(f"The archive is damaged or cut short: {error}.") from None
    if not files:
        raise InvalidDataset("The archive is empty. Pack a folder of images as a zip or a tar.")


def _files(archive: Path, limits: Limits) -> Iterator[tuple[tuple[str, ...], _Entry]]:
    packed = archive.stat().st_size
    # Tar is tried first: one that ends with a zip file also passes for a zip.
    if tar := _open_tar(archive):
        with tar:
            yield from _checked(_tar_entries(tar), packed, limits)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as file:
            # A zip lists its entries up front, so all are checked before one is written.
            deque(_checked(_zip_entries(file), packed, limits), maxlen=0)
            yield from _checked(_zip_entries(file), packed, limits)
    elif packed:
        raise InvalidDataset(
            "The file is not a zip, tar, Parquet or NumPy file, or it is cut short."
        )


def _checked(
    entries: Iterator[_Entry], packed: int, limits: Limits
) -> Iterator[tuple[tuple[str, ...], _Entry]]:
    allowed = min(limits.unpacked_bytes, max(FREE_EXPANSION_BYTES, packed * MAX_EXPANSION))
    unpacked = 0
    for count, entry in enumerate(entries, 1):
        unpacked += max(entry.size, 0)
        if count > limits.entries:
            raise InvalidDataset(f"The archive has over {limits.entries:,} entries. Split it.")
        if unpacked > allowed:
            raise InvalidDataset(
                f"The archive unpacks to more than {allowed >> 20:,} MiB. The limit is "
                f"{MAX_EXPANSION} times its own size, and {limits.unpacked_bytes / 2**30:.4g} GiB. "
                "Split it, or pack it without compression."
            )
        parts = safe_parts(entry.name)
        if entry.is_folder or not parts or any(map(is_junk, parts)):
            continue
        if not entry.is_file:
            raise InvalidDataset(
                f"The archive's {entry.name!r} is a link or a special file. Pack the files "
                "themselves, as `tar --dereference --hard-dereference` does."
            )
        yield parts, entry


def _zip_entries(file: zipfile.ZipFile) -> Iterator[_Entry]:
    for info in file.infolist():
        if info.flag_bits & 1:
            raise InvalidDataset("The archive is encrypted. Pack it without a password.")
        is_folder = info.filename.endswith(("/", "\\"))
        is_file = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
        yield _Entry(info.filename, info.file_size, is_folder, is_file, partial(file.open, info))


class _BoundedTarInfo(tarfile.TarInfo):
    """A tar header with a size limit, since tarfile reads long names and headers into memory."""

    def _proc_member(self, file: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in b"LKxXg" and not 0 <= self.size <= _MAX_HEADER_BYTES:
            raise InvalidDataset("The archive has a header of over 1 MiB. Pack it again.")
        return super()._proc_member(file)  # type: ignore[misc]


def _open_tar(archive: Path) -> tarfile.TarFile | None:
    try:
        return tarfile.open(archive, tarinfo=_BoundedTarInfo, encoding="utf-8", errors="strict")
    except tarfile.ReadError:
        return None


def _tar_entries(file: tarfile.TarFile) -> Iterator[_Entry]:
    while info := file.next():
        file.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
        opener = partial(file.extractfile, info)
        yield _Entry(info.name, info.size, info.isdir(), info.isreg(), opener)
    # tarfile stops silently at a cut or broken header. Reading on also checks gzip's checksum.
    file.fileobj.seek(file.offset)
    if not file.fileobj.read(_MAX_HEADER_BYTES).startswith(bytes(tarfile.BLOCKSIZE)):
        raise EOFError("it has no end marker")


def safe_parts(name: str) -> tuple[str, ...]:
    path = PureWindowsPath(name)  # This splits at both kinds of slash, and knows drives.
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
