"""Classifiers by name from timm, torchvision and transformers. No code comes from the hub."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from torch import nn

from l3.errors import InvalidCheckpoint, InvalidSettings, WeightsUnavailable
from l3.framing import Framing
from l3.imported.frames import framed, normalised
from l3.imported.spec import IMAGENET, Architecture, Pixels
from l3.imported.weights import Weights, first_mismatch, unwrapped
from l3.settings import nearest_hint

Candidate = tuple[Architecture, Pixels | None]
"""With its usual preprocessing, if that is known and is of a kind that l3 can repeat."""

_RESAMPLING = {2: "bilinear", 3: "bicubic"}


def candidates(arch: str, files: bool = True, hub: bool = True) -> list[Candidate]:
    """What a name may mean. A bare one, such as resnet18, can be in both libraries."""
    if found := _by_name(arch):
        return found
    if files and Path(arch).exists():
        config = Path(arch) / "config.json" if Path(arch).is_dir() else Path(arch)
        return [_from_config(config, config.with_name("preprocessor_config.json"))]
    name = re.sub(r"^(transformers|hf[-_]hub|hf):", "", arch)
    if not hub or "/" not in name or name.startswith("torchvision"):
        import timm
        from torchvision import models

        hint = nearest_hint(
            name.rpartition("/")[2], timm.list_models() + models.list_models(models)
        )
        raise InvalidSettings(
            f"Unknown architecture {arch!r}.{hint} Give torchvision/NAME, timm/NAME, "
            + ("a model on the Hugging Face hub" if hub else "a hub model that is allowed here")
            + ", or a folder with a config.json."
        )
    config = _fetched(name, "config.json")
    is_timm = "pretrained_cfg" in _json_in(config)
    return [_from_config(config, None if is_timm else _fetched(name, "preprocessor_config.json"))]


def built(architecture: Architecture, classes: int, weights: Weights) -> tuple[nn.Module, Weights]:
    """The frozen network, and the weights under the names that it took them by."""
    # Building a network draws random numbers, which must not shift a seeded run.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        build = _transformers if architecture.library == "transformers" else _plain
        network, weights, mismatch = build(architecture, classes, weights)
    if mismatch:
        raise InvalidCheckpoint(
            f"The weights do not fit {architecture.library}'s {architecture.name} with {classes} "
            f"classes: {mismatch}. Check the architecture and the list of classes."
        )
    return network.eval().requires_grad_(False), weights


def _by_name(arch: str) -> list[Candidate]:
    import timm
    from torchvision import models

    named = re.fullmatch(r"(?:(timm|torchvision)(?:\.models\.|[:/]))?([\w-]+)(\.[\w.-]+)?", arch)
    if not named:
        return []
    library, name, tag = named.groups("")
    found: list[Candidate] = []
    if library != "timm" and name in models.list_models(models):
        versions = models.get_model_weights(name).__members__
        if chosen := versions.get(tag[1:] or "IMAGENET1K_V1", None if tag else versions["DEFAULT"]):
            usual = chosen.transforms()
            framing = Framing(
                size=(usual.crop_size[0],) * 2,
                resize=usual.resize_size[0],
                interpolation=usual.interpolation.value,
            )
            pixels = Pixels(framing=framing, mean=usual.mean, std=usual.std)
            found.append((Architecture(library="torchvision", name=name), pixels))
    tags = timm.list_pretrained(f"{name}.*") if timm.is_model(name) else []
    if library != "torchvision" and timm.is_model(name) and (not tag or name + tag in tags):
        config = timm.get_pretrained_cfg(name + tag)
        known = _timm_pixels(config.to_dict()) if config else IMAGENET
        found.append((Architecture(library="timm", name=name + tag), known))
    return found


def _timm_pixels(config: dict[str, Any]) -> Pixels | None:
    size, share = tuple(config["input_size"][1:]), config.get("crop_pct") or 0.875
    resize = tuple(int(side / share) for side in size)
    mode = config.get("crop_mode", "center")
    if mode not in ("center", "squash") or config["interpolation"] not in _RESAMPLING.values():
        return None
    if mode == "center" and size[0] != size[1]:
        return None
    framing = Framing(
        size=size,
        resize=resize[0] if mode == "center" else None if resize == size else resize,
        interpolation=config["interpolation"],
    )
    return Pixels(framing=framing, mean=config["mean"], std=config["std"])


def _from_config(file: Path, preprocessor: Path | None) -> Candidate:
    config = _json_in(file)
    if "pretrained_cfg" in config:
        options = config.get("model_args", {})
        architecture = Architecture(library="timm", name=config["architecture"], options=options)
        return architecture, _timm_pixels(config["pretrained_cfg"])
    options = {k: v for k, v in config.items() if k not in ("id2label", "label2id", "num_labels")}
    name = str(options.pop("model_type", ""))
    pixels = _processor_pixels(preprocessor) if preprocessor and preprocessor.is_file() else None
    return Architecture(library="transformers", name=name, options=options), pixels


def _processor_pixels(file: Path) -> Pixels | None:
    """Read from its settings, and then held to what it does to an image."""
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(file.parent, trust_remote_code=False)
        noise = torch.randint(256, (301, 402, 3), generator=torch.Generator()).byte()
        image = Image.fromarray(noise.numpy())
        wanted = processor(images=image, return_tensors="pt")["pixel_values"]
        size, shorter = tuple(wanted.shape[2:]), processor.size.get("shortest_edge")
        resizes = [None, shorter or (processor.size["height"], processor.size["width"])]
        if shorter and (share := getattr(processor, "crop_pct", None)):
            resizes.append(int(shorter / share))
        plain = not getattr(processor, "do_normalize", False)
        mean, std = ((0,) * 3, (1,) * 3) if plain else (processor.image_mean, processor.image_std)
        for resize in resizes:
            interpolation = _RESAMPLING[int(processor.resample)]
            framing = Framing.model_validate(
                {"size": size, "resize": resize, "interpolation": interpolation}
                | {"like": "transformers"}
            )
            pixels = Pixels(framing=framing, mean=mean, std=std)
            if normalised(framed(image, framing)[None], pixels).allclose(wanted, atol=1e-5):
                return pixels
    except (OSError, LookupError, ValueError, TypeError, AttributeError):
        pass
    return None


def _plain(
    architecture: Architecture, classes: int, weights: Weights
) -> tuple[nn.Module, Weights, str | None]:
    if architecture.library == "timm":
        import timm

        # Not `create_model`, which takes paths and hub names among its arguments.
        name, _, tag = architecture.name.partition(".")
        options = {k: v for k, v in architecture.options.items() if "pretrained" not in k}
        if not timm.is_model(name):
            raise InvalidSettings(f"This timm has no architecture {name!r}. Upgrade it.")
        build = timm.models.model_entrypoint(name)
        network = build(pretrained_cfg=tag or None, **options | {"num_classes": classes})
    else:
        from torchvision import models

        options = {}
        if architecture.name in ("googlenet", "inception_v3"):
            # As their pretrained weights set them up. The side heads only serve training.
            options = {"aux_logits": False, "transform_input": True, "init_weights": False}
            weights = {k: v for k, v in weights.items() if not re.search(r"aux\d|AuxLogits", k)}
        network = models.get_model(architecture.name, num_classes=classes, **options)
    weights = unwrapped(weights, network.state_dict())
    if not (mismatch := first_mismatch(weights, network.state_dict())):
        network.load_state_dict(weights, strict=False)
    return network, weights, mismatch


def _transformers(
    architecture: Architecture, classes: int, weights: Weights
) -> tuple[nn.Module, Weights, str | None]:
    from transformers import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, AutoConfig
    from transformers.utils import logging

    # Those names could choose code from the hub, such as a kernel for attention.
    options = {k: v for k, v in architecture.options.items() if "implementation" not in k}
    try:
        if "timm" in architecture.name:  # Those wrappers fetch whatever their settings name.
            raise KeyError(architecture.name)
        config = AutoConfig.for_model(architecture.name, **options, num_labels=classes)
        kind: Any = MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    except (KeyError, ValueError):
        raise InvalidSettings(
            f"transformers has no image classifier of the model_type {architecture.name!r}."
        ) from None
    kind = kind[0] if isinstance(kind, tuple) else kind
    with torch.device("meta"):
        expected = kind(config).state_dict()
    weights = unwrapped(weights, expected)
    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        # Its own loader knows the names that earlier versions saved.
        network, report = kind.from_pretrained(
            None,
            config=config,
            state_dict=dict(weights),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    finally:
        logging.set_verbosity(verbosity)
    taken = {k: v for k, v in expected.items() if k not in report["missing_keys"]}
    taken |= {k: torch.empty(shape, device="meta") for k, shape, _ in report["mismatched_keys"]}
    taken |= {k: torch.empty(0) for k in sorted(report["unexpected_keys"])}
    return network, weights, first_mismatch(taken, expected)


def _fetched(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # The hub's errors share no base with those of its HTTP client.
        cause = str(error).strip().partition("\n")[0]
        raise WeightsUnavailable(
            f"{repository!r} is no architecture of timm or torchvision, and its {file} could not "
            f"be fetched from the hub ({cause}). Check the name, or give a folder that has it."
        ) from None


def _json_in(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InvalidSettings(f"{file} is missing, or is not a model's JSON settings.") from None
