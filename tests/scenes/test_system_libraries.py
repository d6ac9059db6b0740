import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import l3

# What Debian's smallest system has. Python's own modules bring what they link to.
BASE = ("ld-linux", "libc.", "libm.", "libdl.", "libpthread.", "librt.", "libutil.")
BASE += ("libstdc++.", "libgcc_s.", "libz.")
LOADED = """
import bz2, ctypes, hashlib, json, lzma, pathlib, sqlite3, ssl, sys, uuid, xml.parsers.expat

def loaded():
    lines = pathlib.Path("/proc/self/maps").read_text().splitlines()
    return {line.split(maxsplit=5)[-1] for line in lines if ".so" in line}

before = loaded()
from l3.scenes import write_scenes
for kind in ("arm", "counting"):
    write_scenes(kind, "real", 1, 0, pathlib.Path(sys.argv[1], kind))
print(json.dumps(sorted(loaded() - before)))
"""


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="its libraries are among the system's")
def test_the_demo_s_scenes_load_no_library_that_a_minimal_system_lacks(tmp_path):
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", LOADED, tmp_path]))
    assert any("numpy" in path for path in loaded)
    system = [Path(p).name for p in loaded if "site-packages" not in p and "lib-dynload" not in p]
    assert [name for name in system if not name.startswith(BASE)] == []


def test_traced_scenes_name_the_library_that_cannot_be_loaded(tmp_path):
    (tmp_path / "libatomic.so.1").touch()
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    done = l3("scenes", "sunlight", "--count", 1, "--out", tmp_path / "out", env=env)
    if done.returncode == 0:
        pytest.skip("this release of Mitsuba does not link to libatomic")
    assert done.returncode == 1 and not (tmp_path / "out").exists()
    assert "libatomic.so.1" in done.stderr and "apt install libatomic1" in done.stderr
    assert "L3_DEBUG" not in done.stderr
