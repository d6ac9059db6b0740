"""A dataset's report, in words."""

from l3.outcomes import DatasetReport, Overlap


def summary_of(report: DatasetReport) -> str:
    sizes = [f"{size.width}x{size.height}" for size in report.sizes]
    kinds = len(sizes) + report.other_sizes
    parts = [
        f"{report.images:,} images",
        f"{report.labelled:,} labelled",
        f"{len(report.classes)} classes" if report.classes else "",
        f"{report.duplicates:,} duplicates",
        f"all {sizes[0]}" if kinds == 1 else f"{kinds:,} sizes, most often {sizes[0]}",
    ]
    return ", ".join(filter(None, parts)) + "."


def overlap_lines(overlap: Overlap) -> list[str]:
    lines = []
    if overlap.images:
        names = ", ".join(overlap.file_names)
        lines.append(f"{overlap.images:,} of the target's images are in the source too: {names}")
    for side, classes in (("source", overlap.only_in_source), ("target", overlap.only_in_target)):
        if classes:
            more = f" and {len(classes) - 10} more" * (len(classes) > 10)
            lines.append(f"Only the {side} has the classes {', '.join(classes[:10])}{more}.")
    return lines
