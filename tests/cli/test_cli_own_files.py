"""One messy folder, through import, masks and both kinds of inference; and the example plug-in."""

import io
import json
import re

import numpy as np
import pillow_heif
import pytest
from harness import l3, l3_json, plug_in_example, serving, write_dials
from PIL import Image

from l3 import load, predict, train
from l3.data.dataset import Dataset


@pytest.fixture(scope="module")
def plugged(tmp_path_factory):
    return plug_in_example(tmp_path_factory.mktemp("plugged"))


def test_a_plug_ins_task_method_and_segmenter_run(plugged, tmp_path):
    source = write_dials(tmp_path / "source", 200, seed=0)
    target = write_dials(tmp_path / "target", 100, seed=1, ground=90)
    both = [
        "--source",
        source,
        "--target",
        target,
        "--column",
        "reach_mm",
        "--out",
        tmp_path / "out",
    ]
    rows = l3_json(
        "run", "--task", "rank", *both, "--set", "source-only.steps=2", "grid=8", env=plugged
    )["metrics"]
    scores = {
        r["domain"]: r["value"]
        for r in rows
        if (r["method"], r["name"]) == ("mean-colour", "spearman")
    }
    assert scores["source"] > 0.9

    settings = ["--set", "segmenter=threshold", "preset=fast", "steps=800"]
    rows = l3_json(
        "run", "--task", "regress", "--method", "l3", "mean-colour", *both, *settings, env=plugged
    )["metrics"]
    errors = {
        r["method"]: r["value"] for r in rows if (r["name"], r["domain"]) == ("nmae", "source")
    }
    assert max(errors["l3"], errors["mean-colour"]) < 0.12
    done = l3("run", "--task", "regress", "--method", "broken", *both, env=plugged)
    assert "The plug-in 'regress.broken' cannot be loaded" in done.stderr


def forms_of(picture):
    """The same grey picture, as cameras and programs save it."""

    def saved(image, kind, **options):
        image.save(buffer := io.BytesIO(), kind, **options)
        return buffer.getvalue()

    (exif := Image.Exif())[0x0112] = 6
    turned, heic = picture.rotate(90, expand=True).convert("RGB"), io.BytesIO()
    pillow_heif.from_pillow(turned).save(heic, quality=-1, exif=exif.tobytes())
    return {
        "clean.png": saved(picture.convert("RGB"), "PNG"),
        "grey.BMP": saved(picture, "BMP"),
        "palette.png": saved(picture.convert("P"), "PNG"),
        "with alpha.PNG": saved(picture.convert("RGBA"), "PNG"),
        "печать.tif": saved(picture.convert("CMYK"), "TIFF"),
        "deep.tiff": saved(Image.fromarray(np.array(picture, np.uint16) * 257), "TIFF"),
        "turned.JPG": saved(turned, "JPEG", quality=100, exif=exif),
        "写真.webp": saved(picture.convert("RGB"), "WEBP", lossless=True),
        "IMG_0001.HEIC": heic.getvalue(),
        "large.png": saved(picture.resize((6000, 4000), Image.Resampling.NEAREST), "PNG"),
    }


def test_every_form_gives_what_the_clean_file_does(plugged, tmp_path):
    picture = Image.new("L", (96, 64), 60)
    picture.paste(200, (16, 8, 40, 32))
    folder, forms = tmp_path / "My photos", forms_of(picture)
    for part in ("train/a b", "__MACOSX/train", ".ipynb_checkpoints"):
        (folder / part).mkdir(parents=True)
    for name, content in forms.items():
        (folder / "train/a b" / name).write_bytes(content)
    for junk in (
        ".DS_Store",
        "train/Thumbs.db",
        "__MACOSX/train/._x.png",
        ".ipynb_checkpoints/y.png",
    ):
        (folder / junk).write_bytes(b"junk")

    (report,) = l3_json("inspect", folder)["datasets"].values()
    assert [(s["width"], s["images"]) for s in report["sizes"]] == [(96, 9), (6000, 1)]

    l3_json("masks", folder, "--segmenter", "threshold", "--out", tmp_path / "masks", env=plugged)
    lines = [json.loads(line) for line in (tmp_path / "masks/masks.jsonl").read_text().splitlines()]
    boxes = {str(line["masks"][-1]["bbox"]) for line in lines}
    assert (len(lines), boxes) == (10, {"[16, 8, 24, 24]", "[1000, 500, 1500, 1500]"})

    dials = Dataset.scan(write_dials(tmp_path / "dials", 40, seed=0))
    train(dials, "regress", "source-only", {"steps": 40, "columns": "reach_mm"}).save(
        tmp_path / "c"
    )
    np.save(tmp_path / "array.npy", np.array(picture))
    files = [*(folder / "train/a b").iterdir(), tmp_path / "array.npy"]
    local = l3_json("predict", tmp_path / "c", folder, files[-1])["predictions"]
    with serving({"L3_HOME": str(tmp_path)}) as server:
        assert server.client.upload(folder).report.model_dump() == report
        served = server.client.predict(server.client.upload_checkpoint(tmp_path / "c").id, files)
        cut = server.http.post(
            f"/v1/checkpoints/{server.listed('checkpoints')[0]['id']}/predict?file_name=cut.heic",
            content=forms["IMG_0001.HEIC"][:-20],
        )
    (clean, other) = (
        predict(load(tmp_path / "c"), image)[0] for image in (picture, picture.rotate(180))
    )
    assert abs(clean["values"]["reach_mm"] - other["values"]["reach_mm"]) > 2
    values = [row["values"]["reach_mm"] for row in local + served]
    assert values == pytest.approx([clean["values"]["reach_mm"]] * 22, abs=0.5)
    assert re.match(r"cut\.heic .*(damaged|cut short)", cut.json()["detail"])
