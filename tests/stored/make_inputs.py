"""Draws the datasets, and builds the backbones, that the stored checkpoints are made from."""

import hashlib
import json

import numpy as np
import timm
import torch
import transformers
from harness import write_classes, write_dials, write_regions, write_shapes
from PIL import Image
from safetensors.torch import save_file
from torch import nn

PERIOD = 251
TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}


def write_datasets(root):
    """Each kind has a `source`, a `target` in another look, and three `new` images to predict."""
    for part, count, seed, ground in (
        ("source", 60, 0, 30),
        ("target", 12, 1, 90),
        ("new", 3, 2, 30),
    ):
        write_shapes(root / "shapes" / part, count, seed=seed, ground=ground)
        write_dials(root / "dials" / part, count, seed=seed, ground=ground)
        write_regions(root / "regions" / part, count, seed=seed, shift=ground / 90)
        small = write_dials(root / "small-angles" / part, count, seed=seed, ground=ground)
        _rewrite(small, "yaw", lambda yaw, _: f"{float(yaw) / 60:.3f}")
        caused = write_shapes(root / "effects" / part, count, seed=seed, ground=ground)
        _rewrite(caused, "x,y,sum", lambda _, x, y: f"{x},{y},{int(x) + int(y)}")
        classes = write_shapes(root / "classes" / part, count, seed=seed, ground=ground)
        _rewrite(classes, "label", lambda colour, *_: "rgb"[int(colour)])
        asked = write_shapes(root / "questions" / part, count, seed=seed, ground=ground)
        _rewrite(
            asked,
            "question,answer",
            lambda colour, x, _: (
                f"How many squares are red?,{int(colour == '0')}"
                if x == "0"
                else f"What colour is it?,{'rgb'[int(colour)]}"
            ),
        )
        for file in write_classes(root / "12-bit" / part, count, seed=seed).glob("*.png"):
            grey = np.asarray(Image.open(file).convert("L"), np.uint16)
            Image.fromarray(16 * grey).save(file)


def _rewrite(folder, header, values):
    """Replace a table's columns with those that `values` makes from each row."""
    table = folder / "metadata.csv"
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    lines = [f"{name},{values(*rest)}" for name, *rest in rows]
    table.write_text("\n".join([f"file_name,{header}", *lines]))


@torch.no_grad()
def repeat_weights(parameters):
    """Make each large tensor repeat its first values, so that it compresses to almost nothing.

    The period is a prime, so a matrix's rows still differ, and every weight still counts.
    """
    for parameter in parameters:
        if parameter.numel() > 2 * PERIOD:
            repeated = parameter.flatten()[torch.arange(parameter.numel()) % PERIOD]
            parameter.copy_(repeated.view(parameter.shape))


def share_gradients(parameters):
    """Give all repeats of a weight their mean gradient, so that such a network still learns."""
    for parameter in parameters:
        if parameter.numel() > 2 * PERIOD and parameter.grad is not None:
            places = torch.arange(parameter.numel()) % PERIOD
            sums = torch.zeros(PERIOD).index_add(0, places, parameter.grad.flatten())
            parameter.grad.copy_((sums / places.bincount())[places].view(parameter.shape))


def enlivened(model):
    """Give an untrained network weights and statistics under which images' outputs differ."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
    repeat_weights(model.parameters())
    pixels = nn.functional.interpolate(torch.randn(16, 3, 4, 4), 32)
    torch.optim.swa_utils.update_bn([pixels], model)
    return model.eval()


def write_backbones(hub):
    """Random weights in real architectures, laid out as the hub's cache is."""
    torch.manual_seed(0)
    square = {"height": 32, "width": 32}
    efficientnet = transformers.EfficientNetConfig(
        width_coefficient=0.25,
        depth_coefficient=0.1,
        hidden_dim=16 * 20,
        image_size=64,
        drop_connect_rate=0.0,
    )
    for name, config, processor in (
        (
            "dinov2",
            transformers.Dinov2Config(**TRANSFORMER),
            transformers.BitImageProcessor(size={"shortest_edge": 36}, crop_size=square),
        ),
        (
            "beit",
            transformers.BeitConfig(**TRANSFORMER, intermediate_size=16),
            transformers.BeitImageProcessor(size=square, crop_size=square, do_center_crop=False),
        ),
        (
            "efficientnet",
            efficientnet,
            transformers.EfficientNetImageProcessor(
                size={"height": 64, "width": 64}, crop_size={"height": 48, "width": 48}
            ),
        ),
    ):
        model = enlivened(transformers.AutoModel.from_config(config))
        model.save_pretrained(folder := _snapshot(hub, name))
        processor.save_pretrained(folder)

    options = {"img_size": 32, "patch_size": 8, "embed_dim": 18, "depth": 1}
    model = timm.create_model(architecture := "vit_tiny_patch16_224", num_classes=0, **options)
    save_file(model.state_dict(), (folder := _snapshot(hub, "timm")) / "model.safetensors")
    usual = {"input_size": [3, 32, 32], "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
    config = {"architecture": architecture, "model_args": options, "pretrained_cfg": usual}
    (folder / "config.json").write_text(json.dumps(config | {"num_classes": 0}))


def _snapshot(hub, name):
    repository, commit = hub / f"models--l3-tests--{name}", hashlib.sha1(name.encode()).hexdigest()
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    (folder := repository / "snapshots" / commit).mkdir(parents=True)
    return folder
