"""An experiment's checkpoints, scores and pictures, fetched into a folder."""

import re
from pathlib import Path
from typing import Any

from l3.cli.output import say_check, say_shift, say_verdict
from l3.client import Client
from l3.folders import write_whole
from l3.service.jsontext import to_json
from l3.service.views import DatasetView, JobView

_TABLES = ("table.json", "table.csv", "table.md")
_FILES = (
    *_TABLES,
    "results.png",
    "scores.png",
    "traversals.png",
    "graph.png",
    "answers.png",
    "noise.png",
    "values.png",
    "classes.csv",
    "confusion.csv",
    "confusion.png",
    "weights.csv",
    "weights.png",
)


def save(
    client: Client, job: JobView, datasets: dict[str, DatasetView], out: Path
) -> dict[str, Any]:
    names: dict[str | None, str] = {dataset.id: name for name, dataset in datasets.items()}
    files: dict[str, Path] = {}
    verdicts, checks = [], []
    for checkpoint in map(client.checkpoint, job.checkpoints):
        stage = "adapted" if checkpoint.parent else "trained"
        name = f"{checkpoint.method}-seed{checkpoint.manifest['seed']}-{stage}"
        if noise := checkpoint.manifest.get("noise"):
            name += f"-noise{noise}"
        if hold_out := checkpoint.manifest.get("hold_out"):
            name += "-held-out"
        if len(job.spec["directions"]) > 1:
            domains = [names[id][-60:] for id in (checkpoint.source, checkpoint.target) if id]
            name = f"{'-to-'.join(domains)}-{name}"
        name = re.sub(r"[^\w.-]+", "_", name).lstrip(".")
        if any(file.stem == name for file in files.values()):
            name += f"-{checkpoint.id}"
        files[checkpoint.id] = out / "checkpoints" / f"{name}.safetensors"
        client.download_checkpoint(checkpoint.id, files[checkpoint.id])
        say_shift(name, checkpoint.manifest.get("shift"))
        run = {"method": checkpoint.method, "seed": checkpoint.manifest["seed"]}
        run |= {"source": names.get(checkpoint.source), "target": names.get(checkpoint.target)}
        run |= {"checkpoint": str(files[checkpoint.id])}
        if (verdict := checkpoint.manifest.get("verdict")) and not hold_out:
            say_verdict(name, verdict)
            verdicts.append(run | verdict)
        if (check := checkpoint.manifest.get("check")) and not hold_out:
            say_check(name, check)
            checks.append(run | check)
    for name in _FILES:
        if name in job.files:
            client.download_file(job.id, name, out / name)
        else:
            (out / name).unlink(missing_ok=True)  # An earlier run's would mislead.
    fields = {"method", "domain", "name", "value", "interval", "seed", "samples"}
    document = {
        "metrics": [
            metric.model_dump(include=fields | {"condition"} if metric.condition else fields)
            | {"source": names.get(metric.source), "target": names.get(metric.target)}
            | {"checkpoint": str(files[metric.checkpoint])}
            for metric in job.metrics
        ],
        "verdicts": verdicts,
        "checks": checks,
        "warnings": job.warnings,
        "datasets": {name: dataset.report for name, dataset in datasets.items()},
        "overlaps": [
            {side: names[way[side]] for side in ("source", "target")}
            | client.overlap(way["source"], way["target"]).model_dump()
            for way in job.spec["directions"]
        ],
        "task": job.spec["task"],
        "settings": job.spec["settings"],
        "checkpoints": [str(file) for file in files.values()],
        "files": [str(out / name) for name in _FILES if name in job.files],
    }
    write_whole(out / "metrics.json", to_json(document, indent=2) + b"\n")
    return document
