"""Times one piece of work after its imports, and prints its wall and processor seconds.

`benchmarks.speed against` runs this file in a new process, under either checkout. Each probe
therefore imports what it needs itself, and returns the work to time.
"""

import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from os import times
from pathlib import Path
from time import perf_counter

Work = Callable[[], object]


def frames(folder: str, side: str, inputs_module: str) -> Work:
    import l3
    from l3.methods import rows

    dataset, workspace = l3.Dataset.scan(Path(folder)), l3.Workspace(device="cpu")
    inputs = pkgutil.resolve_name(inputs_module).inputs_of(dataset, range(len(dataset)), None)
    return lambda: list(rows.frames(inputs, int(side), workspace))


def features(folder: str, backbone: str) -> Work:
    import l3
    from l3.masks.inputs import inputs_of
    from l3.nets.backbone import Backbone

    def work() -> object:
        dataset, workspace = l3.Dataset.scan(Path(folder)), l3.Workspace(device="cpu")
        inputs = inputs_of(dataset, range(len(dataset)), None)
        return list(Backbone.fetch(backbone).pooled(inputs, workspace))

    return work


def transformers_features(folder: str, backbone: str, workers: str) -> Work:
    import torch
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder
    from transformers import AutoImageProcessor, AutoModel

    @torch.no_grad()
    def work() -> object:
        process = partial(AutoImageProcessor.from_pretrained(backbone), return_tensors="pt")
        model = AutoModel.from_pretrained(backbone).eval()
        images = ImageFolder(folder, lambda image: process(images=image).pixel_values[0])
        batches = DataLoader(images, batch_size=32, num_workers=int(workers))
        return [model(pixel_values=pixels).pooler_output.clone() for pixels, _ in batches]

    return work


if __name__ == "__main__":
    work = globals()[sys.argv[1]](*sys.argv[2:])
    wall, processor = perf_counter(), sum(times()[:4])
    work()
    print(perf_counter() - wall, sum(times()[:4]) - processor)
