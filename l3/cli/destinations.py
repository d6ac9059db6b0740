"""Output files and folders, which never replace an input or a file that l3 did not write.

A conflict is reported before the work starts. If a conflicting file appears during the work, it is
kept, and the result is written beside it under an unused name.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from l3.cli.output import say
from l3.cli.ownership import Written, digest_of, is_own_model, read_record, write_record
from l3.core.atomic import check_empty
from l3.core.scratch import remove_abandoned, scratch_folder
from l3.data.formats.files import is_junk
from l3.errors import InvalidSettings

Identity = tuple[int, int]
"""A file's device and inode, which are the same for every path that leads to it."""


class OutFile:
    """A checkpoint or an export to write. It may replace an earlier one."""

    def __init__(self, path: Path, *inputs: Path | None) -> None:
        self.path = path = _resolve_dot_dot(path)
        self._found = self._state_of(path)
        if path.is_dir():
            raise InvalidSettings(f"--out {path} is a folder. Give a file's name.")
        _check_writable(path.parent, path)
        if _identities([path]) & _identities(inputs):
            raise InvalidSettings(
                f"--out {path} is an input, and would be lost. Give another path."
            )
        if self._found and not is_own_model(path):
            kind = "a link" if path.is_symlink() else "a file that l3 did not write"
            raise InvalidSettings(f"--out {path} is {kind}. Move it, or give another --out.")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a temporary path to write to, and move the file into place on success."""
        with _scratch_in(self.path.parent) as scratch:
            yield scratch / self.path.name
            with _locked(self.path.parent):
                is_free = self._state_of(self.path) in (None, self._found)
                place = self.path if is_free else _unused_name(self.path)
                (scratch / self.path.name).replace(place)
        if not is_free:  # A script must not go on to use the other file as the result.
            raise InvalidSettings(_conflict_message(self.path, place))

    @staticmethod
    def _state_of(path: Path) -> tuple[int, ...] | None:
        with suppress(OSError):
            stat = path.lstat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns
        return None


class OutFolder:
    """An output folder. It may also hold the user's own files, such as the datasets."""

    def __init__(
        self,
        path: Path,
        command: str,
        datasets: Sequence[Path | None] = (),
        inputs: Sequence[Path | None] = (),
    ) -> None:
        self.path, self._command = _resolve_dot_dot(path), command
        self._datasets = {dataset: _reachable_from(dataset) for dataset in datasets if dataset}
        self._inputs = _identities(inputs).union(*self._datasets.values())
        self.written: dict[str, str] = {}
        """A map from each file's intended name to the name that it was written under."""
        self.check_folder()

    def check_folder(self, name: str = "") -> None:
        """Check that the folder, or a subfolder, can be written, before hours of work are spent."""
        folder = self.path / name
        if folder.exists() and not folder.is_dir():
            advice = "Move it, or give another --out" if name else "Give a folder"
            raise InvalidSettings(f"{folder} is a file. {advice}.")
        _check_writable(folder, self.path)
        around = _identities([folder.resolve(), *folder.resolve().parents])
        for dataset, reached in self._datasets.items():
            if around & reached:
                raise InvalidSettings(
                    f"{folder} is inside the dataset {dataset}, and what l3 writes there would "
                    "become part of it. Give an --out outside the dataset."
                )

    def check(self, names: Iterable[str]) -> None:
        """Raise an error if writing any of these names would replace a file that must be kept."""
        record = read_record(self.path)
        taken = [self.path / name for name in names if not self._is_free(name, record)]
        for file in taken:
            if self._is_input(file):
                raise InvalidSettings(f"{file} is an input, and would be lost. Give another --out.")
        if taken:
            more = f" and {len(taken) - 10:,} more" * (len(taken) > 10)
            it = "them" if taken[1:] else "it"
            raise InvalidSettings(
                f"This command would replace {', '.join(map(str, taken[:10]))}{more}. l3 has no "
                f"record of writing {it}, or you have changed {it}. Move {it}, or give another "
                "--out."
            )

    @contextmanager
    def staging(self, subfolder: str = "") -> Iterator[Path]:
        """Yield a scratch folder, and move its files into place if the block succeeds."""
        with _scratch_in(self.path / subfolder) as scratch:
            yield scratch
            files = {
                file: Written(Path(subfolder, file.name).as_posix(), digest, self._command)
                for file in sorted(scratch.iterdir())
                if (digest := digest_of(file))
            }
            with _locked(self.path):
                record = read_record(self.path)
                # Both versions are on record while files move, so that a kill orphans neither.
                write_record(self.path, record | set(files.values()))
                placed = {self._place(file, entry, record) for file, entry in files.items()}
                names = {entry.name for entry in placed}
                write_record(self.path, placed | {e for e in record if e.name not in names})

    def path_of(self, name: str) -> Path:
        """Return the path that the file with this intended name was written to."""
        return self.path / self.written[name]

    def remove_stale(self) -> None:
        """Remove what the same command wrote here before and has not written again."""
        with _locked(self.path):
            record = read_record(self.path)
            stale = {
                entry
                for entry in record
                if entry.command == self._command
                and entry.name not in self.written.values()
                and not self._is_input(self.path / entry.name)
            }
            for entry in stale:
                if digest_of(self.path / entry.name) == entry.sha256:
                    (self.path / entry.name).unlink()
            write_record(self.path, record - stale)

    def _place(self, file: Path, entry: Written, record: set[Written]) -> Written:
        place = wanted = self.path / entry.name
        if not self._is_free(entry.name, record):
            place = _unused_name(wanted)
        file.replace(place)
        if place != wanted:
            say(_conflict_message(wanted, place))
        self.written[entry.name] = place.relative_to(self.path).as_posix()
        return entry._replace(name=self.written[entry.name])

    def _is_free(self, name: str, record: set[Written]) -> bool:
        if not os.path.lexists(file := self.path / name):
            return True
        digest = digest_of(file)
        return not self._is_input(file) and any(e[:2] == (name, digest) for e in record)

    def _is_input(self, file: Path) -> bool:
        return bool(_identities([file]) & self._inputs)


class OutTable:
    """A single file whose format cannot say that l3 wrote it, so its folder's record does."""

    def __init__(
        self, path: Path, command: str, datasets: Sequence[Path], inputs: Sequence[Path | None]
    ) -> None:
        self.path = path = _resolve_dot_dot(path)
        if path.is_dir():
            raise InvalidSettings(f"--out {path} is a folder. Give a file's name.")
        _check_writable(path.parent, path)
        self._folder = OutFolder(path.parent, command, datasets, inputs)
        self._folder.check([path.name])

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a temporary path to write to, and move the file into place on success."""
        with self._folder.staging() as scratch:
            yield scratch / self.path.name
        # A script must not go on to use another program's file as the result.
        if self._folder.written[self.path.name] != self.path.name:
            raise InvalidSettings(f"{self.path} is not the result.")


@contextmanager
def new_dataset(out: Path) -> Iterator[Path]:
    """Yield a scratch folder, and on success move its entries into the new or empty `out`."""
    out = OutFolder(out, "").path
    remove_abandoned(out)
    check_empty(out)
    with _scratch_in(out) as scratch:
        yield scratch
        entries = list(scratch.iterdir())
        for taken in (out / entry.name for entry in entries):
            if os.path.lexists(taken):  # Its files name each other, so they stay together.
                place = scratch.rename(_unused_name(out / "dataset"))
                raise InvalidSettings(_conflict_message(taken, place))
        for entry in entries:
            entry.rename(out / entry.name)


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder in `folder`. On failure, remove any parents that this created."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with scratch_folder(folder) as scratch:
            yield scratch
    except BaseException:
        with suppress(OSError):
            for path in made:
                path.rmdir()
        raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a folder, so that commands that share it take turns to move their files in."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _resolve_dot_dot(path: Path) -> Path:
    """Resolve `new/../file`, which would seem not to exist until the folder `new` is created."""
    if ".." not in path.parts or os.path.lexists(path):
        return path
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


def _check_writable(folder: Path, out: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InvalidSettings(f"--out {out} cannot be written: {nearest} is not a writable folder.")


def _identities(paths: Iterable[Path | None]) -> set[Identity]:
    found = set()
    for path in filter(None, paths):
        with suppress(OSError, ValueError):
            stat = path.stat()
            found.add((stat.st_dev, stat.st_ino))
    return found


def _reachable_from(dataset: Path) -> set[Identity]:
    """Return the identities of a dataset's folders, and of everything that its links point to."""
    found, waiting = _identities([dataset]), [dataset]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(OSError):  # Reading the dataset will name it.
                    if (entry.is_symlink() or entry.is_dir()) and not is_junk(entry.name):
                        identity = entry.stat().st_dev, entry.stat().st_ino
                        if entry.is_dir() and identity not in found:
                            waiting.append(Path(entry))
                        found.add(identity)
    return found


def _unused_name(path: Path) -> Path:
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(other for other in others if not os.path.lexists(other))


def _conflict_message(wanted: Path, place: Path) -> str:
    return (
        f"{wanted} appeared or changed while l3 was working, so it was kept. "
        f"The result is in {place}."
    )
