"""Counting questions about photographs, derived from COCO's panoptic labels.

python -m benchmarks.coco_questions COCO OUT

COCO holds `images/` and `panoptic.json`. Every other photograph goes to OUT/source, and the rest
to OUT/target.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

import typer

from l3.core.atomic import check_empty, staging_folder
from l3.core.csv_files import write_table


def write_questions(coco: Path, out: Path, photographs: int | None = None) -> None:
    panoptic = json.loads((coco / "panoptic.json").read_bytes())
    things = {kind["id"]: kind["name"] for kind in panoptic["categories"] if kind["isthing"]}
    files = {image["id"]: image["file_name"] for image in panoptic["images"]}
    check_empty(out)
    for first, domain in enumerate(("source", "target")):
        with staging_folder(out / domain) as folder:
            rows = []
            for place, annotation in enumerate(panoptic["annotations"][first:photographs:2]):
                file = files[annotation["image_id"]]
                shutil.copyfile(coco / "images" / file, folder / file)
                segments = [s for s in annotation["segments_info"] if s["category_id"] in things]
                counts = Counter(things[segment["category_id"]] for segment in segments)
                absent = [name for name in things.values() if name not in counts]
                # A crowd is one segment for many things.
                crowds = {things[s["category_id"]] for s in segments if s["iscrowd"]}
                for name in sorted({*counts, absent[place % len(absent)]} - crowds):
                    rows.append([file, f"How many {_plural(name)} are there?", counts[name]])
            write_table(folder / "metadata.csv", ["file_name", "question", "answer"], rows)


def _plural(name: str) -> str:
    odd = {"person": "people", "knife": "knives", "mouse": "mice"}
    same = name in ("sheep", "skis", "scissors")
    return odd.get(name) or name + (
        "" if same else "es" if name.endswith(("s", "ch", "sh")) else "s"
    )


if __name__ == "__main__":
    typer.run(write_questions)
