"""Speed, quality and memory of each mask preset against `reference`, as Markdown tables.

python -m benchmarks.masks DATA SCRATCH

DATA holds coco/, mpi3d-frames/ and office31/. Rendered scenes are kept in SCRATCH. Linux only.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import typer

from l3.scenes import write_scenes

LOOKS = ("toy", "realistic", "real")
MEMORY_CAP = 8 * 2**30
Result = dict[str, Any]


def main(
    data: Path,
    scratch: Path,
    photographs: int = 25,
    slow_photographs: int = 8,
    pipeline_photographs: int = 2,
    scenes: int = 200,
    slow_scenes: int = 2,
    distilled_scenes: int = 10_000,
) -> None:
    """The slow generators get few images. Qualities are compared only on the same images."""
    print("| data | generator | images | s an image | speed | quality | of reference's ", end="")
    print("| masks | peak GB |\n" + "| --- " * 9 + "|")
    coco = data / "coco"
    reference = measured("generator", "coco", coco, slow_photographs, "reference", 100)
    fast = measured("generator", "coco", coco, photographs, "fast", 100)
    row("COCO", "reference", reference, reference)
    row("COCO", "fast", first(fast, slow_photographs), reference)
    row("COCO", "fast", fast, reference)
    row(
        "COCO",
        "fast, 16 masks",
        measured("generator", "coco", coco, photographs, "fast", 16),
        reference,
    )
    pipeline = measured("generator", "coco", coco, pipeline_photographs, "transformers", 100)
    row("COCO", "transformers", pipeline, reference)

    audits = {}
    for seed, look in enumerate(LOOKS):
        folder = scratch / f"{look}-{distilled_scenes}"
        if not folder.exists():
            write_scenes("arm", look, distilled_scenes, seed, folder)
        reference = measured("generator", "arm", folder, slow_scenes, "reference", 16)
        row(look, "reference", reference, reference)
        row(look, "fast", measured("generator", "arm", folder, scenes, "fast", 16), reference)
        if look == "real":
            pipeline = measured("generator", "arm", folder, 1, "transformers", 16)
            row(look, "transformers", pipeline, reference)
        student = audits[f"arm {look}"] = measured("distilled", folder)
        row(look, student["segmenter"].preset, student, reference)

    print(
        "\n| data | taught on | audited on | agreement | preset | peak GB |\n" + "| --- " * 6 + "|"
    )
    for name in [*(f"mpi3d-frames/{look}" for look in LOOKS), "office31/webcam"]:
        audits[name] = measured("audit", data / name)
    for name, result in audits.items():
        spec = result["segmenter"]
        audit = f"{spec.audit.taught_on} | {spec.audit.audited_on} | {spec.audit.agreement:.3f}"
        print(f"| {name} | {audit} | {spec.preset} | {result['peak']:.1f} |")
    stored = fmean(audits[f"arm {look}"]["bytes"] for look in LOOKS)
    print(f"\nThe store holds {stored:.0f} bytes a scene.")
    large = measured("large_photograph", coco)
    print(f"A 24-megapixel photograph: {large['seconds']:.0f} s, {large['peak']:.1f} GB at peak.")


def measured(case: str, *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_capped, case, *arguments).result()


def _capped(case: str, *arguments: object) -> Result:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    from benchmarks import mask_cases

    result = getattr(mask_cases, case)(*arguments)
    # Unlike getrusage's, this peak is not inherited from the parent.
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return result | {"peak": int(kilobytes) * 1024 / 1e9}


def first(result: Result, count: int) -> Result:
    return result | {name: result[name][:count] for name in ("seconds", "overlaps", "masks")}


def quality(result: Result) -> float:
    return fmean(chain.from_iterable(result["overlaps"]))


def row(data: str, name: str, result: Result, reference: Result) -> None:
    reference = first(reference, len(result["seconds"]))
    comparable = len(result["seconds"]) == len(reference["seconds"]) and quality(reference) > 0
    seconds = fmean(result["seconds"])
    cells = [
        data,
        name,
        len(result["seconds"]),
        f"{seconds:.3g}",
        f"{fmean(reference['seconds']) / seconds:.1f}",
        f"{quality(result):.3f}",
        f"{quality(result) / quality(reference):.2f}" if comparable else "",
        f"{fmean(result['masks']):.1f}",
        f"{result['peak']:.1f}",
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
