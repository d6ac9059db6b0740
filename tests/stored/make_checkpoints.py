"""Stores a checkpoint of every kind, with its outputs, as the installed l3 makes them."""

import json
import lzma
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch
import torchvision
import transformers
from huggingface_hub import constants
from make_inputs import (
    TRANSFORMER,
    enlivened,
    repeat_weights,
    share_gradients,
    write_backbones,
    write_datasets,
)
from stored import HERE, differences, outputs, pack
from torch import nn
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

import l3
from l3 import catalog
from l3.data.masks import Masks
from l3.engine.validate.settings import adapt_method
from l3.masks.distil.distillation import DistillationPlan
from l3.masks.masker import Masker

OUT = HERE / l3.__version__
SETTINGS = {
    "backbone": "l3-tests/dinov2",
    "steps": 20,
    "learning_rate": 2e-4,
    "adapt_steps": 2,
    "mechanism_steps": 20,
    "batch_size": 8,
    "max_masks": 3,
    "roles": 3,
    "latents": 4,
    "angles": "yaw=degrees",
}
DATA = {"classify": "classes", "regress": "dials", "vqa": "questions"}
OPTIONS = {
    "shapes": {},
    "questions": {"question": "What colour is it?"},
    "regions": {"question": "How many red things are there?"},
}
CLASSES = ["r", "g", "b"]


class Maker:
    def __init__(self, scratch):
        self.scratch, self.data, self.cases = scratch, scratch / "inputs" / "data", {}

    def keep(self, name, checkpoint, data, save=l3.Checkpoint.save):
        """The outputs are those of the saved file, as a user would get them."""
        save(checkpoint, file := self.scratch / "checkpoint.safetensors")
        options = (
            {"do": {"x": 2}} if checkpoint.manifest.task == "causal" else OPTIONS.get(data, {})
        )
        found = outputs(l3.load(file), self.data / data / "new", options)
        first, *others = (row | {"file_name": ""} for row in found["predictions"])
        if checkpoint.manifest.method != "question-only" and not differences(others, [first] * 2):
            print(f"{name} gives every image the same prediction, so it would prove little.")
        self.cases[name] = {
            "task": checkpoint.manifest.task,
            "method": checkpoint.manifest.method,
            "adapted": checkpoint.manifest.parent is not None,
            "adapts_with": _adapts_with(checkpoint.manifest),
            "data": data,
            "options": options,
            "outputs": json.loads(json.dumps(found), parse_float=lambda x: round(float(x), 6)),
        }
        packed = OUT / "checkpoints" / f"{name}.safetensors.xz"
        print(
            name,
            file.stat().st_size,
            packed.write_bytes(lzma.compress(file.read_bytes(), preset=2)),
            flush=True,
        )

    def train(self, task, method, data, **changes):
        entry, folder = catalog.find_method(task, method), self.data / data
        settings = {k: v for k, v in SETTINGS.items() if k in entry.settings.model_fields}
        if task == "disentangle":  # With repeated weights, a VAE soon learns to ignore its input.
            settings |= {"steps": 3, "learning_rate": 1e-5}
        target = folder / "target" if entry.trains_with_target else None
        return l3.train(folder / "source", task, method, settings | changes, target=target)

    def every_method(self):
        for task, entry in catalog.TASKS.items():
            data = DATA.get(task, "shapes")
            for method, how in entry.methods.items():
                self.keep(f"{task}-{method}", trained := self.train(task, method, data), data)
                if how.adapts:
                    source = self.data / data / "source" if how.adapts_with_source else None
                    adapted = l3.adapt(trained, self.data / data / "target", source=source)
                    self.keep(f"{task}-{method}-adapted", adapted, data)

    def other_forms(self):
        """Settings and inputs that change which tensors are stored, or how images are read."""
        for name, (task, method, data, changes) in {
            "fusion-reversed": ("disentangle", "l3-paper", "shapes", {"fusion": "reversed"}),
            "fusion-concatenated": ("causal", "l3-paper", "shapes", {"fusion": "concatenated"}),
            "causal-graph": ("causal", "l3", "effects", {"steps": 300}),
            "no-masks": ("classify", "l3", "classes", {"use_masks": False}),
            "finetuned": (
                "classify",
                "shot",
                "classes",
                {"finetune": True, "backbone_learning_rate": 0.01},
            ),
            "12-bit-images": ("classify", "auto", "12-bit", {}),
            "unstated-degrees": ("regress", "l3", "dials", {"angles": "yaw"}),
            "unstated-radians": ("regress", "l3", "small-angles", {"angles": "yaw"}),
            **{
                f"backbone-{name}": (
                    "classify",
                    "auto",
                    "classes",
                    {"backbone": f"l3-tests/{name}"},
                )
                for name in ("beit", "efficientnet", "timm")
            },
            **{
                f"features-{method}": ("vqa", method, "regions", {})
                for method in ("source-only", "l3-paper", "l3")
            },
        }.items():
            self.keep(name, self.train(task, method, data, **changes), data)
        trained = self.train("classify", "auto", "classes")
        self.keep("bundle", trained, "classes", l3.export_bundle)
        folder = self.data / "classes"
        checked = l3.adapt(
            trained, folder / "target", {"class_shares": "even"}, check=folder / "new"
        )
        self.keep("checked", checked, "classes")

    def imported(self):
        torch.manual_seed(0)
        config = transformers.ViTConfig(**TRANSFORMER, intermediate_size=16, num_labels=3)
        config.save_pretrained(folder := self.scratch / "vit")
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
        small, found = {"size": 32, "resize": 36}, {}
        for name, arch, model, preprocessing in (
            (
                "torchvision",
                "torchvision/shufflenet_v2_x0_5",
                torchvision.models.shufflenet_v2_x0_5(num_classes=3),
                small,
            ),
            (
                "timm",
                "timm/mobilenetv3_small_050",
                timm.create_model("mobilenetv3_small_050", num_classes=3),
                small,
            ),
            ("transformers", str(folder), transformers.ViTForImageClassification(config), {}),
        ):
            torch.save(enlivened(model).state_dict(), file := self.scratch / "weights.pth")
            found[name] = l3.import_weights(file, arch, CLASSES, preprocessing)
        own = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.Tanh(), nn.Flatten(), nn.Linear(32, 3))
        found["module"] = l3.import_module(enlivened(own), "3", CLASSES, small)
        for name, checkpoint in found.items():
            repeat_weights(checkpoint.model.parameters())
            self.keep(f"imported-{name}", checkpoint, "classes")
        adapted = l3.adapt(
            found["module"], self.data / "classes/target", {"adapt_steps": 2}, method="shot"
        )
        self.keep("imported-module-adapted", adapted, "classes")

    def distilled(self):
        """The student is taught by a stand-in for SAM, in a short lesson."""

        def bright(images):
            return [Masks.encode(image.max(2)[None] > 128) for image in images]

        teacher = mock.Mock(batch_size=2, prepare=np.asarray, segment=bright)
        real, plan = Masker._segmenter.func, DistillationPlan.for_dataset
        chosen = property(lambda look: real(look) if look.spec.preset == "distilled" else teacher)
        with (
            mock.patch.object(Masker, "_segmenter", chosen),
            mock.patch.object(
                DistillationPlan, "for_dataset", lambda dataset: replace(plan(dataset), steps=120)
            ),
        ):
            trained = self.train("disentangle", "l3", "shapes", preset="distilled")
        assert trained.student
        self.keep("distilled", trained, "shapes")


def _adapts_with(manifest):
    """Name a method that can adapt the checkpoint, its own if that can."""
    methods = catalog.find_task(manifest.task).methods
    default = adapt_method(manifest, None)
    others = (name for name, entry in methods.items() if manifest.method in entry.also_adapts)
    return default if methods[default].adapts else next(others, None)


def _on_parameters(change):
    return lambda optimiser, *_: change(p for own in optimiser.param_groups for p in own["params"])


def main(scratch):
    (OUT / "checkpoints").mkdir(parents=True)
    constants.HF_HUB_CACHE = str(scratch / "inputs" / "hub")
    constants.HF_ASSETS_CACHE, constants.HF_HUB_OFFLINE = str(scratch / "assets"), True
    write_datasets(scratch / "inputs" / "data")
    write_backbones(scratch / "inputs" / "hub")
    maker = Maker(scratch)
    # Weights repeat during training, so that what a method fits afterwards describes them.
    with (
        register_optimizer_step_pre_hook(_on_parameters(share_gradients)),
        register_optimizer_step_post_hook(_on_parameters(repeat_weights)),
    ):
        maker.imported()
        maker.other_forms()
        maker.every_method()
    maker.distilled()
    pack(scratch / "inputs", OUT / "inputs.tar.xz")
    lines = (
        f"{json.dumps(name)}: {json.dumps(case)}" for name, case in sorted(maker.cases.items())
    )
    (OUT / "checkpoints.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
