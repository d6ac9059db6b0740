"""The manual's examples run as they are written, on a few small images."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import torchvision
import typer
from harness import l3, serving, write_classes, write_dials
from PIL import Image

from l3.cli.main import app
from l3.cli.options import spread_lists

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, kinds):
    return re.findall(rf"^```({kinds})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    for seed, (name, count) in enumerate({"studio": 6, "field": 4, "checked": 2}.items()):
        for colour, label in (("red", "mug"), ("blue", "mouse")):
            own = write_classes(tmp_path / name / label, count, seed=seed, names={colour: label})
            (own / "metadata.csv").unlink()
        shutil.make_archive(tmp_path / name, "zip", tmp_path / name)
    Image.open(tmp_path / "studio/mug/000.png").save(tmp_path / "mug.jpg")
    return tmp_path


def run_block(kind, code, folder, env, fresh):
    """Yield each finished process. Lines of `l3` and plain words need no shell, and are forked."""
    if not fresh and re.fullmatch(r"(l3 [\w ./=-]+\n)+", code):
        for line in code.splitlines():
            yield l3(*line.split()[1:], cwd=folder, env=env)
        return
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-eo", "pipefail", "-c"] if kind == "sh" else [sys.executable, "-c"]
    env = os.environ | env | {"PATH": path}
    yield subprocess.run([*command, code], cwd=folder, env=env, capture_output=True, text=True)


def run_examples(folder, *pages, fresh=False, edit=lambda code: code, **env):
    """Run the pages' examples in order, and return what the last command printed."""
    for page in pages:
        found = blocks(ROOT / page, "sh|python")
        assert found
        for kind, code in found:
            for done in run_block(kind, edit(code), folder, env | {"no_proxy": "127.0.0.1"}, fresh):
                assert done.returncode == 0, f"{page}:\n{code}\n{done.stderr}"
    return done.stdout


def test_the_readme_the_tutorial_and_exporting(folder):
    run_examples(folder, "README.md", fresh=True)
    pages = "docs/getting-started/tutorial.md", "docs/guides/exporting.md"
    assert run_examples(folder, *pages) == "mug\n"


def test_importing(folder):
    torch.save(torchvision.models.resnet18(num_classes=2).state_dict(), folder / "weights.pth")
    (folder / "classes.txt").write_text("mouse\nmug\n")
    run_examples(folder, "docs/guides/importing.md")
    assert {"mine-adapted", "module"} <= {file.stem for file in folder.glob("*.safetensors")}


def test_regression(tmp_path):
    write_dials(tmp_path / "renders", 30, seed=0)
    write_dials(tmp_path / "camera", 10, seed=1, ground=120)
    # The default steps take a minute, and tests/tasks/regress checks what training learns.
    shorten = partial(re.sub, r"(?m)^l3 run .*", r"\g<0> --set steps=50")
    assert run_examples(tmp_path, "docs/guides/regress.md", edit=shorten).count('"reach_mm"') == 10


def test_rest_and_python(folder):
    with serving({"L3_HOME": str(folder)}) as server:
        pages = "docs/reference/rest.md", "docs/reference/python.md"
        said = run_examples(folder, *pages, L3_URL=server.url)
    assert said.endswith(" mug\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_link_exists(page):
    for _, code in blocks(page, "sh|text"):
        for line in re.findall(r"^l3 .*", code.replace("\\\n", ""), re.MULTILINE):
            command, words = (
                typer.main.get_command(app),
                spread_lists(shlex.split(line, comments=True)[1:]),
            )
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("l3", words)
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles}
