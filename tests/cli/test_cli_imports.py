"""A short command's time goes into imports, so this names the libraries that it must avoid."""

import os
import subprocess
import sys

from harness import write_classes
from stored import RELEASES, unpack

SLOW = {
    "httpx",
    "huggingface_hub.file_download",
    "matplotlib",
    "onnx",
    "onnxruntime",
    "pyarrow",
    "scipy",
    "segment_anything",
    "sklearn",
    "sqlalchemy",
    "sympy",
    "timm",
    "torch._dynamo",
    "torchvision",
    "transformers",
}


def test_the_default_classifier_imports_no_slow_library_that_it_does_not_use(tmp_path):
    hub = unpack(RELEASES[-1] / "inputs.tar.xz", tmp_path / "inputs") / "hub"
    env = os.environ | {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}

    def slow_imports(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "l3.cli", *arguments]
        home = {"L3_HOME": str(tmp_path / arguments[0])}  # No features are found in the cache.
        ran = subprocess.run(command, env=env | home, capture_output=True, text=True, check=True)
        modules = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
        assert "torch" in modules
        return modules & SLOW

    source, model = write_classes(tmp_path / "source", 12, seed=1), tmp_path / "model"
    options = ["--task", "classify", "--backbone", "l3-tests/dinov2", "--set", "steps=2"]
    # Training asks the hub for a revision, and searches the dataset for near-duplicates.
    needed = {"httpx", "huggingface_hub.file_download", "scipy"}
    assert slow_imports("train", source, *options, "--out", model) <= needed
    assert slow_imports("predict", model, source / "000.png") == set()
