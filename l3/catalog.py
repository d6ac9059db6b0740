"""The registry of tasks and methods. Free of torch, so requests are checked before they queue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np

from l3 import plugins
from l3.causal.concepts import Concepts, Value
from l3.data.dataset import Dataset
from l3.data.labels import (
    LABEL,
    Labels,
    covering_classes,
    listed,
    not_held_out,
    read_causal_factors,
    read_classes,
    read_factors,
    read_questions,
    shares_labels,
)
from l3.data.values import read_values
from l3.data.wording import check_question
from l3.errors import InvalidDataset, InvalidSettings
from l3.manifest import IMPORTED, Manifest
from l3.methods import settings as of
from l3.plugins import Extended
from l3.settings import MAX_NOISE, Settings, nearest_hint, unknown

BASELINE = "source-only"
HELD_OUT = "held-out"
"""The split of a classifier's target that adaptation did not see."""


@dataclass(frozen=True)
class Method:
    settings: type[Settings]
    model: str
    """`module:Class` of its `Model`, imported only where it runs."""
    adapts: bool = True
    trains_with_target: bool = False
    adapts_with_source: bool = False
    starts_afresh: bool = False
    """Whether adapting forgets the source, and gives latents of another meaning."""
    also_adapts: tuple[str, ...] = ()
    """Other methods whose checkpoints it can take over, since their models are alike."""
    portable: bool = False
    """Whether it can be exported as ONNX, where its settings need no masks."""


@dataclass(frozen=True)
class Task:
    module: str
    """`module:Class` of its `TaskModule`, imported only where it runs."""
    read_labels: Callable[..., Labels]
    """Takes a dataset, `training`, and the settings' `label_options`."""
    methods: Mapping[str, Method]
    default_method: str = "l3"
    training_rows: Callable[[Dataset, Labels], list[int]] = not_held_out
    scores_adapted_images: bool = False
    """Whether adaptation takes every target image, and is scored on them, as in its papers."""
    causal: bool = False
    """Whether it takes interventions, and is scored on all of the source's factors."""
    asks: bool = False
    """Whether it takes questions, precomputed features and noise."""


ALIGNING: dict[str, tuple[type[Settings], type[Settings]]] = {
    "ddc": (of.Aligning, of.AligningRegressor),
    "dan": (of.Aligning, of.AligningRegressor),
    "coral": (of.Coral, of.CoralRegressor),
    "dann": (of.Aligning, of.AligningRegressor),
    "hafn": (of.Hafn, of.HafnRegressor),
}
"""Each one's settings for `classify` and for `regress`."""
LINEAR = (BASELINE, "erm", "dcdan", *ALIGNING, "adda", "shot", "aad", "auto")
"""The classifiers that are one linear layer on a backbone, and that Grad-CAM explains."""

_portable = partial(Method, portable=True)
_aligning = partial(_portable, adapts=False, trains_with_target=True)

TASKS: dict[str, Task] = {
    "disentangle": Task(
        "l3.tasks.disentangle:Disentangle",
        read_factors,
        {
            BASELINE: Method(of.PixelVae, "l3.methods.pixel_vae:PixelVae", adapts=False),
            "l3-paper": Method(of.PaperVae, "l3.methods.paper:PaperVae"),
            "l3": Method(of.TokenVae, "l3.methods.token_vae:TokenVae"),
            "beta-vae": Method(of.BetaVae, "l3.methods.comparisons:BetaVae", starts_afresh=True),
            "dann": Method(
                of.Dann, "l3.methods.comparisons:Dann", adapts=False, trains_with_target=True
            ),
            "adda": Method(
                of.Adda,
                "l3.methods.comparisons:Adda",
                adapts_with_source=True,
                also_adapts=(BASELINE,),
            ),
        },
    ),
    "causal": Task(
        "l3.tasks.causal:Causal",
        read_causal_factors,
        {
            BASELINE: Method(of.PixelCausalVae, "l3.methods.pixel_vae:PixelVae", adapts=False),
            "l3-paper": Method(of.PaperCausalVae, "l3.methods.paper:PaperVae"),
            "l3": Method(of.TokenCausalVae, "l3.methods.token_vae:TokenVae"),
        },
        causal=True,
    ),
    "classify": Task(
        "l3.tasks.classify:Classify",
        read_classes,
        {
            BASELINE: _portable(
                of.LinearClassifier, "l3.methods.linear_classifier:LinearClassifier", adapts=False
            ),
            "erm": _portable(of.LinearClassifier, "l3.methods.linear_classifier:Erm", adapts=False),
            "dcdan": _portable(of.Dcdan, "l3.methods.dcdan:Dcdan", adapts=False),
            **{
                name: _aligning(settings, f"l3.methods.aligning:{name.title()}")
                for name, (settings, _) in ALIGNING.items()
            },
            "adda": _portable(
                of.AddaClassifier,
                "l3.methods.adapting:Adda",
                adapts_with_source=True,
                also_adapts=LINEAR,
            ),
            "shot": _portable(of.SourceFree, "l3.methods.adapting:Shot", also_adapts=LINEAR),
            "aad": _portable(of.SourceFree, "l3.methods.adapting:Aad", also_adapts=LINEAR),
            "auto": _portable(of.SourceFree, "l3.methods.auto:Auto", also_adapts=LINEAR),
            "l3-paper": Method(of.PaperClassifier, "l3.methods.paper:PaperClassifier"),
            "l3": _portable(of.TokenClassifier, "l3.methods.token_classifier:TokenClassifier"),
        },
        default_method="auto",
        training_rows=covering_classes,
        scores_adapted_images=True,
    ),
    "regress": Task(
        "l3.tasks.regress:Regress",
        read_values,
        {
            BASELINE: _portable(
                of.PixelRegressor, "l3.methods.pixel_regressor:PixelRegressor", adapts=False
            ),
            "l3-paper": Method(of.PaperRegressor, "l3.methods.paper:PaperVae"),
            "l3": Method(of.TokenRegressor, "l3.methods.token_regressor:TokenRegressor"),
            **{
                name: _aligning(settings, f"l3.methods.pixel_regressor:{name.title()}")
                for name, (_, settings) in ALIGNING.items()
            },
            "adda": _portable(
                of.AddaRegressor,
                "l3.methods.pixel_regressor:Adda",
                adapts_with_source=True,
                also_adapts=(BASELINE,),
            ),
        },
    ),
    "vqa": Task(
        "l3.tasks.vqa:Vqa",
        read_questions,
        {
            BASELINE: Method(
                of.Answering, "l3.methods.region_answerer:RegionAnswerer", adapts=False
            ),
            "l3-paper": Method(of.PaperAnswering, "l3.methods.paper_answerer:PaperAnswerer"),
            "l3": Method(of.TokenAnswering, "l3.methods.token_answerer:TokenAnswerer"),
            "question-only": Method(
                of.Answering, "l3.methods.region_answerer:QuestionAnswerer", adapts=False
            ),
            "masks-only": Method(
                of.TokenAnswering, "l3.methods.token_answerer:MaskAnswerer", adapts=False
            ),
        },
        asks=True,
    ),
}


def task_names() -> list[str]:
    return list(Extended(TASKS, plugins.TASKS, Task))


def find_task(task: str) -> Task:
    """With the methods that plug-ins add to it."""
    if task not in task_names():
        raise unknown("task", task, task_names())
    found = Extended(TASKS, plugins.TASKS, Task)[task]
    return replace(found, methods=Extended(found.methods, plugins.METHODS, Method, f"{task}."))


def find_method(task: str, method: str) -> Method:
    methods = find_task(task).methods
    if method not in methods:
        raise unknown(f"{task} method", method, list(methods))
    return methods[method]


def train_settings(task: str, method: str, given: Mapping[str, Any]) -> Settings:
    return find_method(task, method).settings.parse(given)


def adapt_method(manifest: Manifest, method: str | None) -> str:
    """The one given, else the checkpoint's, or the task's default for one that cannot adapt."""
    default = find_task(manifest.task).default_method
    adapts = find_method(manifest.task, manifest.method).adapts
    taken_over = not adapts and manifest.method in find_method(manifest.task, default).also_adapts
    return method or (default if taken_over else manifest.method)


def adapt_settings(manifest: Manifest, method: str | None, given: Mapping[str, Any]) -> Settings:
    """The checkpoint's settings, with the changes that adaptation allows."""
    method = adapt_method(manifest, method)
    entry = find_method(manifest.task, method)
    if not entry.adapts:
        others = [name for name, other in find_task(manifest.task).methods.items() if other.adapts]
        how = ": it reads the target while it trains" if entry.trains_with_target else ""
        raise InvalidSettings(f"{method!r} does not adapt{how}. These do: {', '.join(others)}.")
    if manifest.method not in (method, *entry.also_adapts):
        raise InvalidSettings(
            f"This checkpoint was trained with {manifest.method!r} and cannot be adapted with "
            f"{method!r}. Train with {method!r} first."
        )
    # The shares of one target's classes say nothing of the next one's.
    kept = {
        k: v for k, v in manifest.settings.items() if k != "class_shares" or not manifest.parent
    }
    if issubclass(entry.settings, of.Decoding):
        kept["keep_decoder"] = manifest.keeps_decoder
    if method != manifest.method:
        # How another method adapted is nothing to this one.
        shared = entry.settings.model_fields
        kept = {k: v for k, v in kept.items() if k in shared and not k.startswith("adapt_")}
    settings = entry.settings.parse({**kept, **given})
    values = settings.model_dump(mode="json")
    for name in given:
        if values[name] != manifest.settings.get(name) and name not in settings.ADAPTABLE:
            raise InvalidSettings(
                f"Setting {name!r} was fixed by training. Adaptation can change: "
                f"{', '.join(sorted(settings.ADAPTABLE))}."
            )
    class_shares(manifest.labels, settings)
    return settings


def class_shares(levels: dict[str, list[str]], settings: Settings) -> list[float] | None:
    """Those that the user expects in the target, in the order of the model's classes."""
    if not isinstance(settings, of.SourceFree) or settings.class_shares is None:
        return None
    names, given = levels[LABEL], settings.class_shares
    if given == "even":
        return [1 / len(names)] * len(names)
    given = {normalize("NFC", name.strip()): share for name, share in given.items()}
    for name in given.keys() - set(names):
        raise InvalidSettings(f"The model has no class {name!r}.{nearest_hint(name, names)}")
    if lacking := [name for name in names if name not in given]:
        raise InvalidSettings(
            f"`class_shares` lacks {listed(lacking)}. Give every class a share, 0 if it is absent."
        )
    if not (total := sum(given.values())):
        raise InvalidSettings("Every one of `class_shares` is 0. Give some class a share.")
    return [given[name] / total for name in names]


def check_target_given(task: str, method: str, given: bool) -> None:
    """Training. An option that the method would ignore is refused too."""
    if find_method(task, method).trains_with_target != given:
        raise InvalidSettings(
            f"{method!r} reads no target images while it trains. Leave `target` out."
            if given
            else f"{method!r} reads the target's images while it trains. Give `target`."
        )


def check_source_given(task: str, method: str, given: bool) -> None:
    """The same for adaptation."""
    if find_method(task, method).adapts_with_source != given:
        raise InvalidSettings(
            f"{method!r} reads no source images while it adapts. Leave `source` out."
            if given
            else f"{method!r} reads the source's images while it adapts. Give `source`."
        )


def check_interventions(manifest: Manifest, do: Mapping[str, Value]) -> None:
    if not do:
        return
    if not find_task(manifest.task).causal:
        raise InvalidSettings(
            f"Only a `causal` checkpoint takes interventions, and this one's task is "
            f"{manifest.task!r}. Leave `do` out."
        )
    Concepts(manifest.labels).settings(do)


def check_asked(manifest: Manifest, question: str | None) -> None:
    if find_task(manifest.task).asks != (question is not None):
        raise InvalidSettings(
            "A `vqa` checkpoint answers a question. Give `question`."
            if question is None
            else f"Only a `vqa` checkpoint answers questions, and this one's task is "
            f"{manifest.task!r}. Leave `question` out."
        )
    if question is not None:
        check_question(question)


def check_decodes(manifest: Manifest) -> None:
    if not manifest.keeps_decoder:
        raise InvalidSettings(
            "This checkpoint keeps no decoder, because a decoder can draw the source's images. "
            "To decode latents, train with the setting `keep_decoder=true`."
        )


def has_grad_cam(manifest: Manifest) -> bool:
    is_linear = manifest.task == "classify" and manifest.method in LINEAR
    return is_linear and IMPORTED not in manifest.built_with


def check_explained(manifest: Manifest, label: str | None) -> None:
    if not has_grad_cam(manifest):
        kind = "imported" if IMPORTED in manifest.built_with else repr(manifest.method)
        raise InvalidSettings(
            f"Grad-CAM explains these methods of `classify`: {', '.join(LINEAR)}. This checkpoint "
            f"is {kind}, of {manifest.task!r}."
        )
    if label is not None and label not in manifest.labels[LABEL]:
        raise unknown("class", label, manifest.labels[LABEL])


def check_portable(manifest: Manifest) -> None:
    if manifest.segmenter or not find_method(manifest.task, manifest.method).portable:
        raise InvalidSettings(
            f"ONNX is for classifiers and regressors that read no masks, and this checkpoint is "
            f"{manifest.method!r}, of {manifest.task!r}. Export it as a bundle: --format bundle."
        )


def check_noise(task: str, step: int) -> None:
    if step and not find_task(task).asks:
        raise InvalidSettings(f"Only `vqa` takes `noise`, and the task is {task!r}. Leave it out.")
    if not 0 <= step <= MAX_NOISE:
        raise InvalidSettings(f"`noise` is a step from 0 to {MAX_NOISE}, and not {step}.")


def check_input(trained_on: int, given: int) -> None:
    """Each is the width of precomputed features, or 0 for images."""
    if trained_on != given:
        old, new = (f"features of {n} values" if n else "images" for n in (trained_on, given))
        raise InvalidDataset(f"The model learns from {old}, and cannot read {new}. Give the same.")


def share_settings(
    task: str, methods: list[str], given: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Give each method the settings that it knows, and over those, its own: `l3.steps`."""
    known = {method: find_method(task, method).settings.model_fields for method in methods}
    own = {method: {f"{method}.{name}": name for name in known[method]} for method in known}
    for name in given:
        choices = sorted(set().union(*(own if "." in name else known).values()))
        if name not in choices:
            raise unknown("setting", name, choices)
    shares = {
        method: {name: value for name, value in given.items() if name in fields}
        | {own[method][name]: value for name, value in given.items() if name in own[method]}
        for method, fields in known.items()
    }
    for method, share in shares.items():
        train_settings(task, method, share)
    return shares


def training_labels(task: str, dataset: Dataset, settings: Settings | None = None) -> Labels:
    """The dataset's labels for training; `InvalidDataset` if the task cannot use them."""
    if dataset.index.held_out.all():
        raise InvalidDataset("Its held_out column holds out every image, so none is left to learn.")
    return _labels(task, dataset, settings, None)


def scoring_labels(
    task: str, dataset: Dataset, source: dict[str, list[str]], settings: Settings | None = None
) -> Labels:
    """The dataset's labels; `InvalidDataset` if they cannot score a model of `source` levels."""
    labels = _labels(task, dataset, settings, source)
    labels.check_comparable(source)
    if find_task(task).causal:
        labels.check_has(source)
    return labels


def checkpoint_labels(manifest: Manifest, dataset: Dataset) -> Labels:
    """The same for a checkpoint."""
    check_input(manifest.feature_width, dataset.index.feature_width)
    settings = train_settings(manifest.task, manifest.method, manifest.settings)
    return scoring_labels(manifest.task, dataset, manifest.labels, settings)


def check_labels(manifest: Manifest, check: Dataset) -> Labels:
    """The same for its check set."""
    check_input(manifest.feature_width, check.index.feature_width)
    settings = train_settings(manifest.task, manifest.method, manifest.settings)
    return check_set_labels(manifest.task, check, manifest.labels, settings)


def check_set_labels(
    task: str, check: Dataset, source: dict[str, list[str]], settings: Settings
) -> Labels:
    try:
        labels = scoring_labels(task, check, source, settings)
        if not source:
            raise InvalidDataset("The source had no factors, so the model has none to read out.")
        if task == "disentangle":
            labels.check_has(source)
        if task == "classify" and (unknown := sorted({*labels.levels[LABEL]} - {*source[LABEL]})):
            raise InvalidDataset(
                f"The model has no class {listed(unknown)}. Its own are {listed(source[LABEL])}."
            )
    except InvalidDataset as error:
        raise InvalidDataset(f"The check set cannot be scored. {error}") from None
    return labels


def _labels(
    task: str, dataset: Dataset, settings: Settings | None, source: dict[str, list[str]] | None
) -> Labels:
    if not find_task(task).asks:
        check_input(0, dataset.index.feature_width)
    options = settings.label_options(source) if settings else {}
    read = find_task(task).read_labels
    if source and read in (read_factors, read_causal_factors):
        options |= {"learnt": source}
    return read(dataset, training=source is None, **options)


def as_target(task: str, dataset: Dataset, source_digest: str | None) -> Dataset:
    """`vqa` adapts on a fifth of a target and tests on the rest, as the L3 paper does."""
    index = dataset.index
    if not find_task(task).asks or index.has_own_split or index.images_digest == source_digest:
        return dataset
    adapted = index.held_out
    if len(np.unique(index.content[adapted])) < 2:
        adapted = adapted | (index.content < 2)
    return Dataset(dataset.root, replace(index, held_out=~adapted), dataset.left_out)


def can_score(manifest: Manifest, dataset: Dataset) -> bool:
    """False also for a target whose check set took all its labels."""
    try:
        return len(checkpoint_labels(manifest, dataset)) > 0
    except InvalidDataset:
        return False


def is_scored(
    task: str, dataset: Dataset, source: dict[str, list[str]], settings: Settings | None = None
) -> bool:
    """Whether its labels score a model of `source` levels. Faulty ones that are meant to, raise.

    Folders and columns that have nothing in common with the source's are not meant to.
    """
    try:
        scoring_labels(task, dataset, source, settings)
    except InvalidDataset:
        has_questions = dataset.questions or dataset.index.question_fault
        if has_questions if find_task(task).asks else shares_labels(dataset, source):
            raise
        return False
    return True


def adapts_on_all(task: str, dataset: Dataset) -> bool:
    """Whether adaptation takes this target's held-out images too, unless it is told not to."""
    return find_task(task).scores_adapted_images and not dataset.index.has_own_split


def adaptation_rows(task: str, dataset: Dataset, hold_out: bool = False) -> list[int]:
    """The target images to adapt on; `InvalidDataset` if there are too few."""
    held_out = None if adapts_on_all(task, dataset) and not hold_out else False
    rows = dataset.by_content(range(len(dataset)), held_out=held_out)
    if len(rows) < 2:
        raise InvalidDataset(
            f"The target has {len(rows)} distinct images to adapt on, and needs at least 2."
        )
    return rows
