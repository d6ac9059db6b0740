"""Whether `dcdan` looks at objects more than its twin, with COCO's masks for human attention.

python -m benchmarks.attention COCO SCRATCH [--backbone NAME]

Each large thing is cropped with its surroundings, off centre. Half of the photographs train, and
Grad-CAM explains the true class of the other half's crops; then the halves change places.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import typer
from PIL import Image

import l3
from benchmarks.class_sets import RESNET50, written
from l3.metrics.attention import CENTRE, rank_correlation

LEAST_AREA = 1500


def crops(coco: Path, half: int) -> Iterator[tuple[Image.Image, str, np.ndarray]]:
    """Each with its class, and the mask of all things of that class."""
    panoptic, rng = json.loads((coco / "panoptic.json").read_bytes()), np.random.default_rng(0)
    things = {kind["id"]: kind["name"] for kind in panoptic["categories"] if kind["isthing"]}
    files = {image["id"]: image["file_name"] for image in panoptic["images"]}
    for annotation in panoptic["annotations"][half::2]:
        image = Image.open(coco / "images" / files[annotation["image_id"]]).convert("RGB")
        ids = np.asarray(Image.open(coco / "panoptic" / annotation["file_name"])) @ [1, 256, 256**2]
        segments = [s for s in annotation["segments_info"] if s["category_id"] in things]
        for segment in (s for s in segments if s["area"] >= LEAST_AREA and not s["iscrowd"]):
            corner, size = np.reshape(segment["bbox"], (2, 2))
            start = corner - rng.random(2) * size
            left, top, right, bottom = (
                np.clip([start, start + 2 * size], 0, image.size).astype(int).flat
            )
            alike = [s["id"] for s in segments if s["category_id"] == segment["category_id"]]
            mask = np.isin(ids[top:bottom, left:right], alike)
            yield image.crop((left, top, right, bottom)), things[segment["category_id"]], mask


def main(coco: Path, scratch: Path, backbone: str = RESNET50) -> None:
    workspace, halves = l3.Workspace(scratch / "cache"), [list(crops(coco, h)) for h in (0, 1)]
    scores, centre = defaultdict(lambda: defaultdict(list)), []
    for half, examples in enumerate(halves):
        source = written(scratch / f"crops-{half}", (example[:2] for example in examples))
        unseen = [crop for crop in halves[1 - half] if crop[1] in {e[1] for e in examples}]
        centre += [rank_correlation(CENTRE, mask) for *_, mask in unseen]
        for method, seed in ((method, seed) for method in ("erm", "dcdan") for seed in range(3)):
            trained = l3.train(
                source, "classify", method, {"backbone": backbone}, seed=seed, workspace=workspace
            )
            predictor = l3.Predictor(trained, workspace)
            for image, label, mask in unseen:
                heat = predictor.explain([image], label)[0]["grad_cam"]
                scores[method][seed].append(rank_correlation(heat, mask))
    print(f"{len(centre)} crops. A centred Gaussian: {fmean(centre):.3f}")
    for method, seeds in scores.items():
        means = [*map(fmean, seeds.values())]
        print(f"{method}: {fmean(means):.3f} ± {stdev(means):.3f}")


if __name__ == "__main__":
    typer.run(main)
