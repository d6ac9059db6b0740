import io
import os
import stat
import tarfile
import zipfile
from functools import partial

import numpy as np
import pytest

from l3.data.formats import archive
from l3.errors import InvalidDataset

NOISE = np.random.default_rng(0).bytes(20_000)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in files.items():
            file.writestr(name, data)
    return buffer.getvalue()


def tarred(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as file:
        for name, data in files.items():
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(data)
            file.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def gzipped(files):
    return tarred(files, "w:gz")


@pytest.fixture
def unpack(tmp_path):
    def unpack(data):
        (tmp_path / "upload").write_bytes(data)
        out = tmp_path / "out"
        archive.unpack(tmp_path / "upload", out)
        return {
            p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*") if p.is_file()
        }

    return unpack


@pytest.fixture
def refused(unpack, tmp_path):
    def refused(data, message):
        with pytest.raises(InvalidDataset, match=message):
            unpack(data)
        assert [path.name for path in tmp_path.iterdir()] == ["upload"]

    return refused


@pytest.mark.parametrize("pack", [zipped, tarred, gzipped])
class TestEveryFormat:
    def test_files_come_out_without_junk(self, pack, unpack):
        files = {"./a/café.png": b"1", "a\\b.png": b"2", "__MACOSX/._b": b"3", ".DS_Store": b"4"}
        assert unpack(pack(files)) == {"a/café.png": b"1", "a/b.png": b"2"}

    @pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "{}/x", "C:\\x"])
    def test_names_cannot_leave_the_folder(self, pack, name, refused, tmp_path):
        refused(pack({"good": b"1", name.format(tmp_path): b"2"}), "points outside")

    @pytest.mark.parametrize(
        ("files", "message"),
        [
            ({}, "is empty"),
            ({".DS_Store": b"1"}, "is empty"),
            ({"a": b"1", "./a": b"2"}, "twice"),
            ({"a": b"1", "a/b": b"2"}, "twice"),
            ({"a" * 300: b"1"}, "too long"),
            ({"a/" * 40 + "b": b"1"}, "folders deep"),
        ],
    )
    def test_bad_contents(self, pack, files, message, refused):
        refused(pack(files), message)

    @pytest.mark.parametrize("kept", [0.3, 0.7])
    def test_a_cut_upload(self, pack, kept, refused):
        data = pack({"a": NOISE, "b": NOISE[::-1]})
        refused(data[: int(len(data) * kept)], "cut short")

    def test_limits(self, pack, refused, monkeypatch):
        monkeypatch.setattr(archive, "Limits", partial(archive.Limits, 2, 30_000))
        refused(pack(dict.fromkeys("abc", b"1")), "over 2 entries")
        refused(pack(dict.fromkeys("ab", NOISE)), "unpacks to more than")


@pytest.mark.parametrize("pack", [zipped, gzipped])
def test_expansion_is_limited(pack, refused, monkeypatch):
    monkeypatch.setattr(archive, "FREE_EXPANSION_BYTES", 2**20)
    refused(pack({"a": bytes(2**22)}), "200 times its own size")


@pytest.mark.parametrize("pack", [zipped, gzipped])
def test_a_changed_byte_is_noticed(pack, refused):
    data = bytearray(pack({"a": NOISE}))
    data[len(data) // 2] ^= 1
    refused(data, "damaged")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_tar_links_and_special_files(kind, refused):
    info = tarfile.TarInfo("b")
    info.type, info.linkname = kind, "a"
    refused(tarred({"a": b"1", info: b""}), "'b' is a link or a special file")


def test_zip_links(refused):
    info = zipfile.ZipInfo("b")
    info.external_attr = stat.S_IFLNK << 16
    refused(zipped({info: b"a"}), "'b' is a link")


def test_a_tar_cut_between_two_files(refused):
    refused(tarred({"a": b"1", "b": b"2"})[:1024], "cut short")


def test_a_huge_tar_header(refused):
    refused(gzipped({"a" * 2**21: b"1"}), "header of over")


def test_other_files(refused):
    refused(b"", "is empty")
    refused(NOISE, "not a zip, tar")
    refused(zipped({"cafe": b"1"}).replace(b"cafe", b"caf\x82"), "not UTF-8")


def test_a_tar_that_holds_a_zip_is_read_as_a_tar(unpack):
    assert list(unpack(tarred({"inner.zip": zipped({"a": b"1"})}))) == ["inner.zip"]


def test_a_tree_of_l3_s_own_comes_back_whole(tmp_path):
    tree, out = tmp_path / "tree", tmp_path / "out"
    (tree / "empty").mkdir(parents=True)
    for name in (".hidden", "back\\slash", "a"):
        (tree / name).write_text(name)
    (tree / "linked").hardlink_to(tree / "a")
    os.utime(tree / "a", (5, 5))
    with tarfile.open(tmp_path / "tree.tar", "w") as file:
        file.add(tree, ".")
    archive.extract_tree(tmp_path / "tree.tar", out)
    assert {path.name: path.is_dir() or path.read_text() for path in out.iterdir()} == {
        "empty": True,
        ".hidden": ".hidden",
        "back\\slash": "back\\slash",
        "a": "a",
        "linked": "a",
    }
    assert (out / "a").stat().st_mtime == 5


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../beside", tarfile.REGTYPE),
        ("{}/beside", tarfile.REGTYPE),
        ("../beside", tarfile.DIRTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_a_tree_reaches_nothing_outside_its_folder(name, kind, tmp_path):
    (tmp_path / "secret").write_text("secret")
    info = tarfile.TarInfo(name.format(tmp_path))
    info.type, info.linkname = kind, "../secret"
    (tmp_path / "tree.tar").write_bytes(tarred({info: b""}))
    with pytest.raises(InvalidDataset, match=r"outside|link or a special file"):
        archive.extract_tree(tmp_path / "tree.tar", tmp_path / "out")
    assert {path.name for path in tmp_path.rglob("*")} == {"secret", "tree.tar"}
