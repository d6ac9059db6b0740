"""Classifiers as training scripts save them, and as people change them."""

import argparse
import collections
import enum
import json
import os
import tarfile
import zipfile

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from harness import write_classes
from PIL import Image
from safetensors.torch import save_file
from test_importing import NAMES, PLAIN, as_own_input, assert_same_logits, images, lively
from timm.utils import CheckpointSaver, ModelEmaV3
from torch import nn
from typer.testing import CliRunner

import l3
from l3 import engine
from l3.cli.commands import import_export
from l3.core.framing import Framing
from l3.errors import InvalidCheckpoint, InvalidSettings
from l3.tasks.classify.imported.class_files import read_class_names
from l3.tasks.classify.imported.class_order import output_names
from l3.tasks.classify.imported.weights import read_weights

__all__ = ["images"]

SMALL = "timm/test_resnet"
FOLDERS = [str(number) for number in range(1, 13)]
AS_TEXT = sorted(FOLDERS)
PLANTS = {folder: f"plant {chr(110 - int(folder))}" for folder in FOLDERS}
PLANTS_AS_TEXT = [PLANTS[folder] for folder in AS_TEXT]


def small(classes=3, seed=0, **options):
    torch.manual_seed(seed)
    return lively(timm.create_model("test_resnet", num_classes=classes, **options))


def notes(checkpoint):
    return " ".join(checkpoint.manifest.built_with["imported"]["notes"])


def logits(checkpoint, images, top=None):
    return torch.tensor(
        [row["logits"] for row in l3.Predictor(checkpoint).predict(images, top=top)]
    )


def assert_repeats(checkpoint, model, images, pixels=None, top=None):
    wanted = model.eval()(as_own_input(images) if pixels is None else pixels).detach()
    assert (wanted[0] - wanted[1]).abs().max() > 0.001
    torch.testing.assert_close(logits(checkpoint, images, top), wanted, atol=1e-4, rtol=1e-4)


def under(prefix, model):
    return {prefix + name: tensor for name, tensor in model.state_dict().items()}


class Stage(enum.Enum):
    FIT = "fit"


class AttributeDict(dict):
    pass


def averaged_model(model):
    return torch.optim.swa_utils.AveragedModel(model).state_dict()


@pytest.mark.parametrize(
    "saved",
    [
        lambda raw, ema: {"state_dict": raw.state_dict(), "state_dict_ema": ema.state_dict()},
        lambda raw, ema: {"model": raw.state_dict(), "model_ema": averaged_model(ema)},
        lambda raw, ema: {"state_dict": under("model.", raw) | under("model_ema.module.", ema)},
        lambda raw, ema: {
            "state_dict": under("ema.online_model.", raw)
            | under("ema.ema_model.", ema)
            | {"ema.step": torch.tensor(5)}
        },
        lambda raw, ema: {
            "state_dict": under("net.", ema),
            "current_model_state": under("net.", raw),
            "averaging_state": {"n_averaged": torch.tensor(5)},
        },
        lambda raw, ema: {"model": raw.state_dict(), "emaModel": ema.state_dict()},
        lambda raw, ema: {
            "state_dict": under("net.", raw),
            "callbacks": {"EMACallback": {"state_dict": ema.state_dict()}},
        },
        lambda raw, ema: {
            "model": raw.state_dict(),
            "ema": {"decay": 0.9, "shadow": dict(ema.named_parameters())},
        },
        lambda raw, ema: {"model": raw.state_dict(), "ema": {"shadow_params": [*ema.parameters()]}},
    ],
    ids=[
        *("timm", "torchvision", "beside", "ema-pytorch", "lightning", "camel case", "callback"),
        *("parameters alone", "torch_ema"),
    ],
)
def test_ema_weights_are_taken_unless_they_are_declined(saved, images, tmp_path):
    raw, ema, file = small(), small(seed=1), tmp_path / "w.pth"
    torch.save(saved(raw, ema), file)
    assert_repeats(taken := l3.import_weights(file, SMALL, NAMES, PLAIN), ema, images)
    assert "took the file's EMA weights" in notes(taken)
    assert_repeats(left := l3.import_weights(file, SMALL, NAMES, PLAIN, ema=False), raw, images)
    assert "which l3 left" in notes(left)


def test_ema_weights_that_cannot_be_matched_are_named(tmp_path):
    model = small()
    saved = {"model": model.state_dict(), "ema": {"shadow_params": [*model.fc.parameters()]}}
    torch.save(saved, tmp_path / "w.pth")
    assert "'ema' has EMA weights" in notes(l3.import_weights(tmp_path / "w.pth", SMALL, NAMES))


def test_several_state_dicts_are_named(tmp_path):
    torch.save({"best": small().state_dict(), "last": small().state_dict()}, tmp_path / "w.pth")
    with pytest.raises(InvalidCheckpoint, match="several state dicts: 'best', 'last'"):
        read_weights([tmp_path / "w.pth"])


def test_timms_saver_tells_the_network_and_its_preprocessing(images, tmp_path):
    model = small(global_pool="max")
    args = argparse.Namespace(
        model="test_resnet", gp="max", img_size=48, crop_pct=0.75, mean=[0.1], interpolation=""
    )
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    saver = CheckpointSaver(model, optimiser, args, ModelEmaV3(model), checkpoint_dir=str(tmp_path))
    saver.save_checkpoint(0, 90.0)
    imported = l3.import_weights(tmp_path / "model_best.pth.tar", classes=NAMES)
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(vars(args), model=model))
    assert_repeats(imported, model, images, torch.stack([*map(prepare, images)]))


def test_torchvisions_script_tells_the_network_and_its_crop(tmp_path):
    args = argparse.Namespace(
        model="shufflenet_v2_x0_5", val_crop_size=32, val_resize_size=40, interpolation="bicubic"
    )
    model = torchvision.models.get_model(args.model, num_classes=3)
    torch.save({"model": model.state_dict(), "args": args, "epoch": 1}, tmp_path / "w.pth")
    spec = l3.import_weights(tmp_path / "w.pth", classes=NAMES).model.body.spec
    assert spec.pixels.framing == Framing(size=(32, 32), resize=40, interpolation="bicubic")


@pytest.mark.parametrize(
    "how", [{}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}]
)
def test_what_lies_beside_the_weights_is_passed_over(how, images, tmp_path):
    model = small()
    state = under("model._orig_mod.", model) | {"criterion.weight": torch.ones(3)}
    state |= {"ce.weight": torch.ones(3), "val_acc.tp": torch.zeros(1)}
    saved = {
        "state_dict": state,
        "callbacks": {Stage: {"best": np.float32(0.5), "dirpath": tmp_path}, Stage.FIT: {1, 2}},
        "history": collections.defaultdict(
            list, loss=[np.mean([1, 2])], seen=collections.deque("a")
        ),
        "hyper_parameters": AttributeDict(
            classes=np.array(NAMES), loss=nn.CrossEntropyLoss(), model_name="test_resnet"
        ),
    }
    torch.save(saved, tmp_path / "last.ckpt", **how)
    imported = l3.import_weights(tmp_path / "last.ckpt", preprocessing=PLAIN)
    assert imported.manifest.labels["label"] == NAMES
    assert notes(imported) == "The file names its architecture, and l3 took timm/test_resnet."
    assert_repeats(imported, model, images)


def test_a_part_that_could_change_the_logits_is_not_passed_over(tmp_path):
    torch.save(under("model.", small()) | {"temperature": torch.ones(1)}, tmp_path / "w.pth")
    with pytest.raises(InvalidCheckpoint, match=r"has no 'temperature'.*import_module"):
        l3.import_weights(tmp_path / "w.pth", SMALL, NAMES)


def test_nothing_beside_the_weights_is_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": small().state_dict(), "args": Maker()}, tmp_path / "w.pth")
    assert "fc.weight" in read_weights([tmp_path / "w.pth"]).weights
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_file_that_is_no_state_dict_is_refused(tmp_path):
    torch.jit.script(nn.Linear(2, 2)).save(tmp_path / "script.pt")
    torch.save(nn.Linear(2, 2), tmp_path / "module.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "module.pt").read_bytes()[:300])
    (tmp_path / "page.pt").write_text("<html>Not found</html>")
    with tarfile.open(tmp_path / "archive.pt", "w") as archive:
        archive.add(tmp_path / "page.pt", "storages")
    for name in ("script", "module", "cut", "page", "archive"):
        with pytest.raises(InvalidCheckpoint, match=r"model\.state_dict\(\)"):
            l3.import_weights(tmp_path / f"{name}.pt", SMALL, NAMES)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_not_loaded_whatever_zipfile_lists(tmp_path, monkeypatch):
    torch.jit.script(nn.Linear(2, 2)).save(tmp_path / "script.pt")
    file = tmp_path / "w.pt"
    with zipfile.ZipFile(tmp_path / "script.pt") as script, zipfile.ZipFile(file, "w") as copy:
        for name in script.namelist():
            copy.writestr(name, script.read(name))
    # Of two directories, zipfile reads the last, and torch the one that the archive's end names.
    content = file.read_bytes()
    body, end = content[:-22], content[-22:]
    file.write_bytes(body + body[copy.start_dir :].replace(b"constants", b"something") + end)
    loaded = []
    monkeypatch.setattr(torch.jit, "load", lambda *arguments, **_: loaded.append(arguments))
    with pytest.raises(InvalidCheckpoint):
        read_weights([file])
    assert not loaded


def test_weights_are_read_where_torch_is_held_to_weights_only(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    torch.save(small().state_dict(), tmp_path / "w.pth")
    assert "fc.weight" in read_weights([tmp_path / "w.pth"]).weights


def named(**layers):
    return nn.Sequential(collections.OrderedDict(layers))


HEADS = {
    "dropout": lambda n: nn.Sequential(nn.Dropout(), nn.Linear(n, 3)),
    "no bias": lambda n: nn.Linear(n, 3, bias=False),
    "mlp": lambda n: nn.Sequential(nn.Linear(n, 9), nn.ReLU(), nn.Dropout(), nn.Linear(9, 3)),
    "no activation": lambda n: nn.Sequential(nn.Linear(n, 9), nn.Linear(9, 3)),
    "norm first": lambda n: nn.Sequential(
        nn.Linear(n, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Linear(9, 3)
    ),
    "norm last": lambda n: nn.Sequential(
        nn.LayerNorm(n), nn.Linear(n, 9), nn.ReLU(), nn.BatchNorm1d(9), nn.Linear(9, 3)
    ),
    "named": lambda n: named(hidden=nn.Linear(n, 9), relu=nn.ReLU(), final=nn.Linear(9, 3)),
}


@pytest.mark.parametrize("kind", HEADS)
def test_a_changed_head(kind, images, tmp_path):
    model = small()
    model.fc = HEADS[kind](model.fc.in_features)
    model.train()(as_own_input(images))
    save_file(lively(model).state_dict(), tmp_path / "w.safetensors")
    imported = l3.import_weights(tmp_path / "w.safetensors", SMALL, NAMES, PLAIN)
    assert_same_logits(imported, images, model(as_own_input(images)), tmp_path)
    assert ("took ReLU" in notes(imported)) == ("ReLU" in str(model.fc))
    assert ("before or after its normalisation" in notes(imported)) == kind.startswith("norm")


@pytest.mark.parametrize("place", ["classifier", "classifier.3"])
def test_a_head_in_place_of_a_sequential_or_of_its_last_layer(place, images, tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v3_small()
    width = 576 if place == "classifier" else 1024
    model.set_submodule(place, nn.Sequential(nn.Linear(width, 9), nn.GELU(), nn.Linear(9, 3)))
    torch.optim.swa_utils.update_bn([as_own_input(images)], model)
    torch.save(lively(model).state_dict(), file := tmp_path / "w.pth")
    imported = l3.import_weights(file, "mobilenet_v3_small", NAMES, PLAIN, activation="gelu")
    assert_repeats(imported, model, images)
    assert not notes(imported)


def test_a_head_beside_a_backbone_that_has_none(images, tmp_path):
    trunk = nn.Sequential(*list(small().children())[:-1])
    model = lively(named(feature_extractor=trunk, classifier=HEADS["dropout"](96)))
    torch.save({"state_dict": model.state_dict()}, tmp_path / "w.ckpt")
    assert_repeats(l3.import_weights(tmp_path / "w.ckpt", SMALL, NAMES, PLAIN), model, images)


def as_grey_input(images):
    frames = [image.resize((32, 32), Image.Resampling.BILINEAR).convert("L") for image in images]
    return torch.from_numpy(np.stack(frames))[:, None] / 255


def with_zeros(logit):
    return torch.cat([torch.zeros_like(logit), logit], 1)


def test_one_channel_and_one_logit_adapt_export_and_bundle(images, tmp_path):
    model = small()
    model.conv1[0] = nn.Conv2d(1, model.conv1[0].out_channels, 3, 2, 1)
    model.fc = nn.Sequential(nn.Linear(96, 9), nn.ReLU(), nn.Linear(9, 1))
    torch.optim.swa_utils.update_bn([as_grey_input(images)], model)
    torch.save(lively(model).state_dict(), tmp_path / "w.pth")
    imported = l3.import_weights(tmp_path / "w.pth", SMALL, ["green", "red"], PLAIN)
    wanted = with_zeros(model(as_grey_input(images)))
    assert_same_logits(imported, images, wanted, tmp_path, exported=True)
    assert "for 'red', against 'green'" in notes(imported)
    target = write_classes(tmp_path / "target", 40, seed=1, names={"red": "red", "green": "green"})
    adapted = l3.adapt(imported, l3.Dataset.scan(target))
    l3.export_bundle(adapted, tmp_path / "bundle.safetensors")
    bundle = engine.load(tmp_path / "bundle.safetensors")
    torch.testing.assert_close(logits(bundle, images), logits(adapted, images))


def test_one_name_is_that_of_the_one_logit(images, tmp_path):
    torch.save((model := small(1)).state_dict(), tmp_path / "w.pth")
    imported = l3.import_weights(tmp_path / "w.pth", SMALL, ["cracked"], PLAIN)
    assert imported.manifest.labels["label"] == ["not cracked", "cracked"]
    wanted = model(as_own_input(images)).sigmoid()[:, 0].detach()
    torch.testing.assert_close(logits(imported, images).softmax(1)[:, 1], wanted)
    torch.save(small(2).state_dict(), tmp_path / "w.pth")
    with pytest.raises(InvalidSettings, match="2 outputs, for one name"):
        l3.import_weights(tmp_path / "w.pth", SMALL, ["cracked"], PLAIN)


def test_a_module_with_one_channel_and_one_sigmoid(images, tmp_path):
    torch.manual_seed(0)
    trunk = [nn.Conv2d(1, 4, 8, 8), nn.Flatten(), nn.Linear(64, 1)]
    model = lively(nn.Sequential(*trunk, nn.Flatten(0), nn.Sigmoid()))
    imported = l3.import_module(model, "2", ["cracked"], PLAIN)
    assert_same_logits(imported, images, with_zeros(model[:3](as_grey_input(images))), tmp_path)


@pytest.fixture
def folder(tmp_path):
    """A transformers model, its processor, and the folder that they are saved in."""
    torch.manual_seed(0)
    config = transformers.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1])
    config.id2label = {0: "crane", 1: "mug", 2: "crane"}
    model = lively(transformers.ResNetForImageClassification(config))
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    model.save_pretrained(tmp_path / "saved", max_shard_size="20KB")
    processor.save_pretrained(tmp_path / "saved")
    return model, processor, tmp_path / "saved"


def run_import(*arguments):
    return CliRunner().invoke(
        import_export.app, ["import", *map(str, arguments)], catch_exceptions=False
    )


def test_a_transformers_folder_needs_no_options(folder, images, tmp_path):
    model, processor, saved = folder
    run_import(saved, "--out", tmp_path / "m.safetensors")
    imported = engine.load(tmp_path / "m.safetensors")
    assert imported.manifest.labels["label"] == ["crane (0)", "mug", "crane (2)"]
    wanted = model(**processor(images=images, return_tensors="pt")).logits
    assert_same_logits(imported, images, wanted, tmp_path)
    for file in saved.iterdir():
        with pytest.raises(InvalidSettings, match="--out"):
            run_import(saved, "--out", file)


def test_a_model_of_several_labels_is_said_to_give_one(folder):
    model, _, saved = folder
    model.config.problem_type = "multi_label_classification"
    model.config.save_pretrained(saved)
    assert "only the likeliest" in notes(l3.import_weights(saved))


def test_a_transformers_model_with_a_changed_head(folder, images, tmp_path):
    model, processor, saved = folder
    model.classifier[1] = HEADS["mlp"](16)
    torch.save(under("model.", lively(model)), tmp_path / "w.ckpt")
    imported = l3.import_weights(tmp_path / "w.ckpt", str(saved), NAMES)
    wanted = model(**processor(images=images, return_tensors="pt")).logits
    assert_same_logits(imported, images, wanted, tmp_path)


def test_a_timm_folder_needs_no_options(images, tmp_path):
    config = {"label_names": NAMES}
    timm.models.save_for_hf(model := small(), tmp_path, config, safe_serialization=True)
    imported = l3.import_weights(tmp_path, preprocessing=PLAIN)
    assert imported.manifest.labels["label"] == NAMES
    assert_repeats(imported, model, images)


def test_a_model_on_the_hub_needs_only_its_name(images):
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    imported = l3.import_weights("timm/resnet18.a1_in1k", preprocessing=PLAIN)
    assert imported.manifest.labels["label"][1].startswith("goldfish")
    assert_repeats(imported, model, images, top=1000)


def test_the_command_takes_the_files_order_and_each_choice(images, tmp_path):
    model = small(12)
    model.fc = nn.Sequential(nn.Linear(96, 9), nn.Tanh(), nn.Linear(9, 12))
    saved = {"model": model.state_dict(), "ema": small(12).state_dict()}
    saved["class_to_idx"] = {np.str_(name): np.int64(at) for at, name in enumerate(AS_TEXT)}
    torch.save(saved, tmp_path / "w.pth")
    (tmp_path / "names.json").write_text(json.dumps(PLANTS))
    said = run_import(
        *(tmp_path / "w.pth", "--arch", SMALL, "--classes", tmp_path / "names.json", "--no-ema"),
        *["--activation", "tanh", "--size", 32, "--mean", 0, "--std", 1, "--interpolation"],
        *("bilinear", "--out", tmp_path / "m.safetensors"),
    )
    imported = engine.load(tmp_path / "m.safetensors")
    assert imported.manifest.labels["label"] == PLANTS_AS_TEXT
    assert "EMA weights" in said.output
    assert_repeats(imported, model, images)


@pytest.mark.parametrize(
    "facts",
    [
        {"idx_to_class": dict(enumerate(AS_TEXT))},
        {"classes": AS_TEXT},
        {"class_counts": dict.fromkeys(range(12), 5), "idx_to_label": dict(enumerate(AS_TEXT))},
        {"metadata": {"class_to_index": {name: at for at, name in enumerate(AS_TEXT)}}},
        {"cfg": {"data": {"class_names": AS_TEXT}}},
        {"meta": {"CLASSES": tuple(AS_TEXT)}},
        {"class_to_idx": {int(name): at for at, name in enumerate(AS_TEXT)}},
        {"args": argparse.Namespace(classes=12, class_names=np.array(AS_TEXT, object))},
    ],
)
def test_a_file_names_its_classes_in_several_ways(facts, tmp_path):
    torch.save({"state_dict": {"fc.weight": torch.ones(12, 2)}} | facts, tmp_path / "w.pth")
    assert read_weights([tmp_path / "w.pth"]).classes() == AS_TEXT


@pytest.mark.parametrize(
    ("given", "own", "order", "wanted"),
    [
        (PLANTS, AS_TEXT, None, PLANTS_AS_TEXT),
        (FOLDERS, AS_TEXT, None, AS_TEXT),
        ([f"plant_{n}" for n in FOLDERS], AS_TEXT, None, [f"plant_{n}" for n in AS_TEXT]),
        ({name: int(n) for n, name in PLANTS.items()}, AS_TEXT, None, PLANTS_AS_TEXT),
        (dict(zip(map(str, range(12)), AS_TEXT, strict=True)), AS_TEXT, None, AS_TEXT),
        ({name: at for at, name in enumerate(PLANTS_AS_TEXT)}, AS_TEXT, None, PLANTS_AS_TEXT),
        (PLANTS, [f"{int(n):03}" for n in FOLDERS], None, [*PLANTS.values()]),
        ([*PLANTS.values()], AS_TEXT, "folders", PLANTS_AS_TEXT),
        (PLANTS_AS_TEXT, AS_TEXT, "outputs", PLANTS_AS_TEXT),
        (["Sea lion", "Cat"], ["cat", "sea_lion"], None, ["Cat", "Sea lion"]),
        ({"n02": "dog", "n01": "cat", "n03": "eel"}, ["n02", "n01"], None, ["dog", "cat"]),
        (["Katze", "Hund"], ["cat", "dog"], None, ["Katze", "Hund"]),
        (AS_TEXT, None, None, AS_TEXT),
        (FOLDERS[:9], None, None, FOLDERS[:9]),
        (FOLDERS, None, "outputs", FOLDERS),
        (FOLDERS, None, "folders", AS_TEXT),
        (PLANTS, None, "folders", PLANTS_AS_TEXT),
        ({name: at for at, name in enumerate(FOLDERS)}, None, None, FOLDERS),
    ],
)
def test_the_order_of_classes(given, own, order, wanted):
    assert output_names(given, own, order)[0] == wanted


@pytest.mark.parametrize(
    ("given", "own"),
    [
        (FOLDERS, None),
        ([f"class_{n}" for n in FOLDERS], None),
        (PLANTS, None),
        (PLANTS, [f"LABEL_{at}" for at in range(12)]),
        ([*PLANTS.values()], AS_TEXT),
    ],
)
def test_classes_that_could_be_in_either_order_are_refused(given, own):
    with pytest.raises(InvalidSettings, match=r"two orders.*--class-order"):
        output_names(given, own)


def test_a_list_does_not_tell_the_numbers_of_folders():
    with pytest.raises(InvalidSettings, match="which number each class's folder has"):
        output_names([*PLANTS.values()], order="folders")


def test_classes_that_contradict_the_file_are_refused():
    with pytest.raises(InvalidSettings, match="have 'dog' where the weights' file has 'cat'"):
        output_names(["dog", "kitten"], ["cat", "dog"])


def test_numbers_from_0_are_the_outputs_and_l3_says_so():
    names, said = output_names({str(at): name for at, name in enumerate(PLANTS.values())})
    assert names == [*PLANTS.values()]
    assert "--class-order folders" in said[0]


def test_a_numbered_list_is_mapped_through_the_files_classes(tmp_path):
    (tmp_path / "c.txt").write_text("".join(f"{n} {name}\n" for n, name in PLANTS.items()))
    assert read_class_names(tmp_path / "c.txt", AS_TEXT) == PLANTS_AS_TEXT
