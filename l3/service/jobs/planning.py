"""Checks a request, and expands it into the steps that workers run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product

from l3 import catalog
from l3.catalog import imported
from l3.core.manifest import Manifest
from l3.core.outcomes import HELD_OUT
from l3.core.segmenter_spec import worthwhile_parts
from l3.core.settings import MaskSettings, Settings
from l3.data.dataset import Dataset
from l3.engine.validate import datasets
from l3.engine.validate.requests import AdaptRequest, EvaluateRequest, PredictRequest, TrainRequest
from l3.engine.validate.settings import stored_settings, train_settings
from l3.errors import InvalidDataset, InvalidSettings
from l3.masks.own import check_masks, takes_own_masks
from l3.service.access.allowlist import Allowlist
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.tables import new_id
from l3.service.jobs import checks, estimates
from l3.service.jobs.specs import (
    AdaptSpec,
    Direction,
    Domain,
    EvaluateSpec,
    ExperimentSpec,
    ExtractSpec,
    ImportSpec,
    JobSpec,
    PredictSpec,
    StepInfo,
    TrainSpec,
    Variant,
)
from l3.service.storage import uploads

MAX_RUNS = 1000
MAX_STEPS = 10_000


@dataclass(frozen=True)
class Step:
    spec: JobSpec
    info: StepInfo
    needs: tuple[str, ...] = ()
    id: str = field(default_factory=new_id)


class Plan:
    """A job, the steps that it waits for, and the datasets that they read."""

    def __init__(self, backend: Backend, project: str, spec: JobSpec) -> None:
        self._backend = backend
        self._project = project
        self._allowlist = Allowlist.of(backend.settings, project)
        self._manifests: dict[str, Manifest] = {}
        self._names: dict[str, str] = {}
        self._trained: dict[tuple[str, str | None, str | None, str, int], str] = {}
        self._extracted: dict[tuple[str, MaskSettings], list[str]] = {}
        self._scored: set[tuple[str, str]] = set()
        """Each source with the datasets, itself among them, whose labels can score its models."""
        self.datasets: dict[str, Dataset] = {}
        self.steps: list[Step] = []
        self._models: dict[str, tuple[str, str, Settings]] = {}
        """Of each checkpoint that is named or will be made: its task, method and settings."""
        info = StepInfo(title=spec.kind)
        if isinstance(spec, AdaptSpec | EvaluateSpec | PredictSpec):
            spec = spec.model_copy(update={"checkpoint": self._resolved(spec.checkpoint)})
        match spec:
            case ExtractSpec():
                spec = self._extract(spec)
            case TrainSpec():
                spec = self._train(spec)
            case AdaptSpec():
                spec = self._adapt(spec)
            case EvaluateSpec():
                info.domain = self._evaluate(spec)
                info.condition = {"noise": spec.noise} if spec.noise else None
            case PredictSpec():
                request = PredictRequest(self._manifests[spec.checkpoint], spec.do, spec.question)
                with self._checking(spec.dataset) as dataset:
                    request.check(dataset)
            case ImportSpec():
                spec = self._import(spec)
            case ExperimentSpec():
                info.pictured = self._experiment(spec)
        self.job = self._step(spec, info, tuple(step.id for step in self.steps))

    def _extract(self, spec: ExtractSpec) -> ExtractSpec:
        settings = MaskSettings.parse(spec.settings)
        spec = spec.model_copy(update={"settings": self._allowlist.settings(spec.settings)})
        with self._checking(spec.dataset) as dataset:
            datasets.check_input(0, dataset.index.feature_width)
            check_masks(settings, dataset)
        if spec.sample is None:
            self._share_extraction(spec.dataset, MaskSettings.parse(spec.settings))
        return spec

    def _share_extraction(self, id: str, settings: Settings) -> list[str]:
        """Steps that let several workers segment a large dataset. A small one needs none."""
        dataset = self.datasets[id]
        parts = worthwhile_parts(len(dataset))
        if parts < 2 or dataset.index.feature_width or takes_own_masks(settings, dataset):
            return []
        if not (isinstance(settings, MaskSettings) and settings.needs_masks):
            return []
        if settings.preset == "distilled" and not settings.DISTILS:
            return []  # These steps would teach a student on a target's test images.
        key = id, settings.for_masks
        if key not in self._extracted:
            spec = ExtractSpec(dataset=id, settings=settings.for_masks.model_dump(mode="json"))
            made = self._extracted[key] = []
            # Machines that share only a bucket have no lock, and would each teach a student.
            one_first = self._backend.settings.in_bucket and key[1].preset in ("auto", "distilled")
            for n in range(parts):
                info = StepInfo(title=f"masks, part {n + 1} of {parts}", part=(n, parts))
                made.append(self._add(spec, info, *made[:one_first]))
        return self._extracted[key]

    def _train(self, spec: TrainSpec) -> TrainSpec:
        allowed = self._allowlist.settings(spec.all_settings)
        request = TrainRequest(
            spec.task,
            spec.method,
            allowed,
            with_target=spec.target is not None,
            hold_out=spec.hold_out,
        )
        self._check(spec.target, request.target_rows)
        self._check(spec.check)
        self._check(spec.dataset, request.source_labels)
        self._share_extraction(spec.dataset, request.settings)
        return spec.model_copy(
            update={"method": request.method, "settings": allowed, "backbone": None}
        )

    def _adapt(self, spec: AdaptSpec) -> AdaptSpec:
        allowed = self._allowlist.settings(spec.settings)
        request = AdaptRequest(
            self._manifests[spec.checkpoint],
            spec.method,
            allowed,
            with_source=spec.source is not None,
            noise=spec.noise,
            hold_out=spec.hold_out,
        )
        self._check(spec.source, request.source_rows)
        self._check(spec.dataset, request.target)
        self._check(spec.check, request.check_set_labels)
        if spec.check is None:  # Or these steps would teach a student on the check set.
            self._share_extraction(spec.dataset, request.settings)
        return spec.model_copy(update={"method": request.method, "settings": allowed})

    def _import(self, spec: ImportSpec) -> ImportSpec:
        with self._backend.database.read() as session:
            uploads.find_complete(session, self._project, spec.upload)
        if spec.arch is None:
            if spec.classes or spec.preprocessing:
                raise InvalidSettings("`classes` and `preprocessing` go with `arch`. Give it too.")
            if chosen := spec.model_dump(
                include=set(imported.Choices.model_fields), exclude_none=True
            ):
                raise InvalidSettings(f"`{next(iter(chosen))}` goes with `arch`. Give it too.")
            return spec
        imported.Preprocessing.parse(spec.preprocessing)
        arch = (
            str(self._allowlist.model_path("arch", spec.arch))
            if spec.arch[0] in "/~."
            else spec.arch
        )
        if spec.classes:  # Their order may depend on the file, which only the worker reads.
            imported.checked_classes(imported.output_names(spec.classes, order="outputs")[0])
        return spec.model_copy(update={"arch": arch})

    def _check(self, id: str | None, check: Callable[[Dataset], object] = len) -> None:
        """Open a dataset, if one is named, and check it."""
        if id is not None:
            with self._checking(id) as dataset:
                check(dataset)

    def _evaluate(self, spec: EvaluateSpec) -> Domain:
        manifest = self._manifests[spec.checkpoint]
        self._check(spec.dataset, EvaluateRequest(manifest, spec.noise).labels)
        self._check(spec.without)
        return checks.domain_of(manifest, self.datasets[spec.dataset])

    def _experiment(self, spec: ExperimentSpec) -> dict[str, tuple[str, str]]:
        variants = [
            variant.model_copy(update={"settings": self._allowlist.settings(variant.settings)})
            for variant in checks.experiment_variants(spec)
        ]
        seeds = list(dict.fromkeys(spec.seeds))
        runs = list(product(spec.all_directions, seeds, variants))
        noise = sorted({0, *spec.noise})
        if len(runs) * len(noise) > MAX_RUNS:
            raise InvalidSettings(
                f"Directions, seeds and methods make {len(runs) * len(noise)} runs, and an "
                f"experiment takes at most {MAX_RUNS}. Split it."
            )
        for direction in spec.all_directions:
            self._check_direction(spec.task, direction, variants)
        pictured: dict[str, tuple[str, str]] = {}
        for direction, seed, variant in runs:
            checkpoints = [self._run(spec.task, direction, seed, variant, step) for step in noise]
            pictured.setdefault(variant.name, checkpoints[0])
            if spec.score_held_out:
                self._run_held_out(spec.task, direction, seed, variant, checkpoints[0][0])
        return pictured

    def _check_direction(self, task: str, direction: Direction, variants: list[Variant]) -> None:
        """Whatever would fail a later step is refused now, before hours of training."""
        settings = [train_settings(task, v.method, v.settings) for v in variants]
        # Few settings change which labels are read, so one variant of each kind will do.
        readers = {str(chosen.label_options(None)): chosen for chosen in settings}.values()
        with self._checking(direction.source) as source:
            for chosen in readers:
                levels = datasets.training_labels(task, source, chosen).levels
                if datasets.is_scored(task, source, levels, chosen):
                    _check_scorable(task, source, levels, chosen)
                    self._scored.add((direction.source, direction.source))
            for chosen in settings:
                chosen.expected_shares(levels)
                check_masks(chosen, source)
        with self._checking(direction.target) as given:
            datasets.check_input(source.index.feature_width, given.index.feature_width)
            target = catalog.find_task(task).as_target(given, source.images_digest)
            if all(datasets.is_scored(task, target, levels, chosen) for chosen in readers):
                self._scored.add((direction.source, direction.target))
            methods = [catalog.find_method(task, variant.method) for variant in variants]
            if any(method.adapts or method.trains_with_target for method in methods):
                datasets.adaptation_rows(task, target)
            for chosen in settings:
                check_masks(chosen, target)
        if direction.check is not None:
            with self._checking(direction.check) as check:
                datasets.check_input(source.index.feature_width, check.index.feature_width)
                for chosen in settings:
                    datasets.check_set_labels(task, check, levels, chosen)
                    if takes_own_masks(chosen, source) or takes_own_masks(chosen, target):
                        check_masks(MaskSettings(preset="own"), check)

    def _run(
        self, task: str, direction: Direction, seed: int, variant: Variant, noise: int
    ) -> tuple[str, str]:
        """One method on one direction with one seed. Gives its trained and final checkpoints."""
        title = f"{variant.name}, seed {seed}"
        source, target = self.datasets[direction.source], self.datasets[direction.target]
        settings = train_settings(task, variant.method, variant.settings)

        def score(checkpoint: str, dataset: str, info: StepInfo, *after: str) -> None:
            on_target = info.domain == "target"
            spec = EvaluateSpec(
                checkpoint=checkpoint,
                dataset=dataset,
                standard_split=True,
                noise=noise if on_target else 0,
                without=direction.check if on_target else None,
            )
            self._add(spec, info, checkpoint, *after)

        # Directions that start from one source share its training.
        method = catalog.find_method(task, variant.method)
        train = _training(task, direction, seed, variant)
        key = (direction.source, train.target, train.check, variant.name, seed)
        if key not in self._trained:
            masks = self._share_extraction(direction.source, settings)
            info = StepInfo(title=f"{title}: train", name=variant.name)
            self._trained[key] = self._add(train, info, *masks)
            # Pairs alone are enough to train on.
            if (direction.source, direction.source) in self._scored:
                info = StepInfo(title=f"{title}: score source", domain="source")
                score(self._trained[key], direction.source, info)
        trained = final = self._trained[key]
        title += f", noise {noise}" if noise else ""
        if method.adapts:
            adapt = _adaptation(method, direction, seed, trained, noise=noise)
            masks = [] if direction.check else self._share_extraction(direction.target, settings)
            final = self._add(adapt, StepInfo(title=f"{title}: adapt"), trained, *masks)
        if (direction.source, direction.target) in self._scored:
            condition = {"noise": noise} if noise else None
            info = StepInfo(title=f"{title}: score target", domain="target", condition=condition)
            score(final, direction.target, info)
            lacks_masks = takes_own_masks(settings, source) and not target.has_own_masks
            if final != trained and not (lacks_masks or noise):
                # After adaptation, which has cached the target's masks.
                unadapted = StepInfo(
                    title=f"{title}: score unadapted",
                    domain="target",
                    condition={"stage": "unadapted"},
                    splits=[None],
                )
                score(trained, direction.target, unadapted, final)
        if direction.check is not None and not noise:
            info = StepInfo(title=f"{title}: score check set", domain="target", splits=[None])
            info.condition = {"split": "check"}
            self._add(EvaluateSpec(checkpoint=final, dataset=direction.check), info, final)
        return trained, final

    def _run_held_out(
        self, task: str, direction: Direction, seed: int, variant: Variant, trained: str
    ) -> None:
        """Where the headline's checkpoint has seen the whole target: one that has not."""
        method, target = catalog.find_method(task, variant.method), self.datasets[direction.target]
        sees_target = method.adapts or method.trains_with_target
        is_scored = (direction.source, direction.target) in self._scored
        if not (sees_target and is_scored and _can_hold_out(task, target)):
            return
        title = f"{variant.name}, seed {seed}, held-out"
        if method.trains_with_target:
            train = _training(task, direction, seed, variant, hold_out=True)
            final = self._add(train, StepInfo(title=f"{title}: train", name=variant.name))
        else:
            adapt = _adaptation(method, direction, seed, trained, hold_out=True)
            final = self._add(adapt, StepInfo(title=f"{title}: adapt"), trained, self.steps[-1].id)
        info = StepInfo(title=f"{title}: score target", domain="target", splits=[HELD_OUT])
        spec = EvaluateSpec(checkpoint=final, dataset=direction.target, without=direction.check)
        self._add(spec, info, final)

    def _add(self, spec: JobSpec, info: StepInfo, *needs: str) -> str:
        if len(self.steps) == MAX_STEPS:
            raise InvalidSettings(f"The job has over {MAX_STEPS:,} steps. Split it.")
        self.steps.append(self._step(spec, info, needs))
        return self.steps[-1].id

    def _step(self, spec: JobSpec, info: StepInfo, needs: tuple[str, ...]) -> Step:
        step, model = Step(spec, info, needs), None
        if isinstance(spec, TrainSpec) and spec.method:
            settings = train_settings(spec.task, spec.method, spec.all_settings)
            model = self._models[step.id] = spec.task, spec.method, settings
        elif isinstance(spec, AdaptSpec | EvaluateSpec | PredictSpec):
            model = self._models[step.id] = self._models[spec.checkpoint]
        images = len(self.datasets[spec.dataset]) if hasattr(spec, "dataset") else 0
        info.work, info.estimate = estimates.single_core_cost(spec, info, model, images)
        return step

    def _resolved(self, id_or_alias: str) -> str:
        with self._backend.database.read() as session:
            row = lookup.checkpoint(session, self._project, id_or_alias)
        manifest = Manifest.model_validate(row.manifest)
        settings = stored_settings(manifest)
        self._manifests[row.id] = manifest
        self._models[row.id] = manifest.task, manifest.method, settings
        return row.id

    @contextmanager
    def _checking(self, id: str) -> Iterator[Dataset]:
        """Opens a dataset, and puts its name on whatever is found wrong with it."""
        if id not in self.datasets:
            with self._backend.database.read() as session:
                row = lookup.ready_dataset(session, self._project, id)
            self._names[id] = row.name
            self.datasets[id] = self._backend.store.dataset(row).without_images()
        try:
            yield self.datasets[id]
        except InvalidDataset as error:
            raise InvalidDataset(f"Dataset {self._names[id]!r}: {error}") from None


def _training(
    task: str, direction: Direction, seed: int, variant: Variant, hold_out: bool = False
) -> TrainSpec:
    with_target = catalog.find_method(task, variant.method).trains_with_target
    return TrainSpec(
        task=task,
        method=variant.method,
        dataset=direction.source,
        target=direction.target if with_target else None,
        check=direction.check if with_target else None,
        settings=variant.settings,
        seed=seed,
        hold_out=hold_out,
    )


def _adaptation(
    method: catalog.Method,
    direction: Direction,
    seed: int,
    trained: str,
    noise: int = 0,
    hold_out: bool = False,
) -> AdaptSpec:
    return AdaptSpec(
        checkpoint=trained,
        dataset=direction.target,
        source=direction.source if method.adapts_with_source else None,
        check=direction.check,
        seed=seed,
        noise=noise,
        hold_out=hold_out,
    )


def _can_hold_out(task: str, target: Dataset) -> bool:
    if not datasets.adapts_on_all(task, target):
        return False
    labelled = catalog.find_task(task).read_labels(target, training=False).rows
    kept = target.by_content(range(len(target)), held_out=False)
    return len(kept) >= 2 and bool(target.by_content(labelled, held_out=True))


def _check_scorable(
    task: str,
    dataset: Dataset,
    levels: dict[str, list[str]],
    settings: Settings,
) -> None:
    labels = datasets.scoring_labels(task, dataset, levels, settings)
    if not dataset.by_content(labels.rows, held_out=True):
        raise InvalidDataset("None of its labelled images is held out for scoring. Give more.")
