"""Checkpoints that a release wrote still load whole, predict the same, and adapt."""

import json
import lzma

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from stored import RELEASES, differences, outputs, unpack

import l3
from l3 import catalog

CASES = {
    (release, name): case
    for release in RELEASES
    for name, case in json.loads((release / "checkpoints.json").read_bytes()).items()
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Each release's datasets and backbones."""
    root = tmp_path_factory.mktemp("inputs")
    return {release: unpack(release / "inputs.tar.xz", root / release.name) for release in RELEASES}


def test_no_stored_method_is_gone_and_a_release_stores_them_all():
    """To store a release's checkpoints, see README.md here."""
    stored = {(case["task"], case["method"], case["adapted"]) for case in CASES.values()}
    needed = {
        (task, name, adapted)
        for task, entry in catalog.TASKS.items()
        for name, method in entry.methods.items()
        for adapted in {False, method.adapts}
    }
    assert stored - needed == set()
    assert needed - stored == set() or ".dev" in l3.__version__


@pytest.mark.parametrize(("release", "name"), CASES, ids=lambda part: getattr(part, "name", part))
def test_a_stored_checkpoint_is_whole_predicts_the_same_and_adapts(
    release, name, inputs, tmp_path, monkeypatch
):
    case, file = CASES[release, name], tmp_path / "checkpoint.safetensors"
    data = inputs[release] / "data" / case["data"]
    hub = tmp_path if name == "bundle" else inputs[release] / "hub"
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    file.write_bytes(
        lzma.decompress((release / "checkpoints" / f"{name}.safetensors.xz").read_bytes())
    )

    checkpoint = l3.load(file)
    assert differences(outputs(checkpoint, data / "new", case["options"]), case["outputs"]) == []

    stored = load_file(file)
    checkpoint.save(file)
    kept = load_file(file)
    assert [
        key for key in stored if key not in kept or not torch.equal(kept[key], stored[key])
    ] == []

    if (method := case["adapts_with"]) and not case["adapted"]:
        entry = catalog.find_method(case["task"], method)
        quick = {"adapt_steps": 2, "preset": "own"} if checkpoint.student else {"adapt_steps": 2}
        adapted = l3.adapt(
            checkpoint,
            data / "target",
            {key: value for key, value in quick.items() if key in entry.settings.ADAPTABLE},
            method=method,
            source=data / "source" if entry.adapts_with_source else None,
        )
        adapted.save(file)
        assert (
            len(adapted.adapted_on) > len(checkpoint.adapted_on)
            or checkpoint.manifest.target_digest
        )
        assert len(l3.predict(l3.load(file), data / "new", **case["options"])) == 3
    file.unlink()  # Together they would take hundreds of megabytes.
