"""`coral` and `dann` beside skada's, on the same cached features. Needs `pip install skada[deep]`.

python -m benchmarks.against_skada OFFICE31 SCRATCH [--seeds 3]

skada's deep methods get l3's network, batch size, optimiser and number of steps.
"""

import math
import time
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from statistics import fmean

import numpy as np
import skada
import skada.deep
import torch
import typer
from sklearn.linear_model import LogisticRegression
from torch import nn

import l3
from benchmarks.class_sets import RESNET50
from l3.data.labels import LABEL
from l3.engine.loading import model_class
from l3.engine.validate.settings import train_settings
from l3.masks.inputs import inputs_of
from l3.nets.backbone import Backbone
from l3.tasks.classify.labels import read_classes
from l3.tasks.classify.nets.network import BOTTLENECK, Network


class Module(nn.Module):
    def __init__(self, features: torch.Tensor, classes: int) -> None:
        super().__init__()
        self.network, self.embedded = Network(features.shape[1], classes), nn.Identity()
        self.network.standardise(features)

    def forward(self, features: torch.Tensor, sample_weight: object = None) -> torch.Tensor:
        return self.network.head(self.embedded(self.network.embed(features)))


def with_skada(name: str, source: torch.Tensor, labels: np.ndarray, target: torch.Tensor):
    features = torch.cat([source, target]).numpy()
    known, domains = (np.r_[v, np.full(len(target), -1)] for v in (labels, np.ones_like(labels)))
    if name == "CORAL":
        estimator = skada.make_da_pipeline(
            skada.CORALAdapter(), LogisticRegression(C=100, max_iter=1000)
        )
    else:
        settings = train_settings("classify", "dann", {})
        options = {
            "max_epochs": round(settings.steps / math.ceil(len(source) / settings.batch_size)),
            "batch_size": settings.batch_size,
            "optimizer": torch.optim.AdamW,
            "lr": settings.learning_rate,
            "base_criterion": nn.CrossEntropyLoss(label_smoothing=0.1),
            "train_split": None,
            "verbose": 0,
        } | ({"num_features": BOTTLENECK} if name == "DANN" else {})
        module = Module(source, labels.max() + 1)
        estimator = getattr(skada.deep, name)(module, "embedded", **options)
    estimator.fit(features, known, sample_domain=domains)
    return estimator.predict(target.numpy(), sample_domain=np.full(len(target), -1))


def main(office: Path, scratch: Path, seeds: int = 3) -> None:
    workspace = l3.Workspace(scratch / "cache", torch.device("cpu"))
    built_with, domains = {"backbone": Backbone.fetch(RESNET50).model_dump()}, []

    def new(method: str):
        settings = train_settings("classify", method, {"backbone": RESNET50})
        return model_class("classify", method)(settings, 31, built_with)

    for name in ("amazon", "dslr", "webcam"):
        dataset = l3.Dataset.scan(office / name)
        labels = read_classes(dataset, training=True)
        rows = dataset.by_content(labels.rows)
        inputs, classes = inputs_of(dataset, rows, None), labels.renumbered(rows).column(LABEL)
        domains.append((inputs, new("erm").features(inputs, workspace), classes.astype(np.int64)))

    results = defaultdict(list)
    for (source, ours, labels), (target, theirs, truth) in permutations(domains, 2):
        for name in ("coral", "DeepCoral", "CORAL", "dann", "DANN"):
            for seed in range(1 if name == "CORAL" else seeds):
                torch.manual_seed(seed)
                start = time.perf_counter()
                if name.islower():
                    model = new(name)
                    model.fit_beside(source, torch.from_numpy(labels), target, workspace)
                    guesses = model.predict(target, workspace).argmax(1).numpy()
                else:
                    guesses = with_skada(name, ours, labels, theirs)
                results[name].append((100 * (guesses == truth).mean(), time.perf_counter() - start))
    for name, runs in results.items():
        accuracy, seconds = map(fmean, zip(*runs, strict=True))
        print(f"{'l3' if name.islower() else 'skada'} {name}: {accuracy:.1f}%, {seconds:.1f} s")


if __name__ == "__main__":
    typer.run(main)
